"""Juicer .hic files."""
