"""A worker process. Internal: nothing here is public."""
