"""Carrying out a plan, and getting the result to the client."""
