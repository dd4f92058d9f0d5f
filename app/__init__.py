"""The front end and the command line. Internal: its routes and flags are the interface."""
