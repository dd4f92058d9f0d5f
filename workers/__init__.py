"""The worker processes, and the pool that runs them. Internal: nothing here is public."""
