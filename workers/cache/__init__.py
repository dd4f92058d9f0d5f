"""Decoded counts, kept as tiles."""
