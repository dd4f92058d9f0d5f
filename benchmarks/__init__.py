"""Benchmarks and the soak test. Run them with `make bench` and `make soak`."""
