"""Measures mnist-sweep against its peers and against itself: `python -m benchmarks --help`."""
