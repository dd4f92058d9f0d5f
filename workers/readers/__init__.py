"""One reader for each file format, behind the interface in `interface`."""
