"""The client: connections, retries, shared segments, and launching a server."""
