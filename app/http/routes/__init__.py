"""The HTTP routes. They parse, and hand over."""
