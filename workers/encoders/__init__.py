"""Windows in formats other than a dense array."""
