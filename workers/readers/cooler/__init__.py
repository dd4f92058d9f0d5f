"""Coolers in HDF5 files: .cool, .mcool and .scool."""
