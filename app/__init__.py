"""The front end. Internal: its routes and flags are the interface."""
