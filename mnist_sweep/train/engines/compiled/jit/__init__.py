"""Compiles kernels with Numba, caches their machine code, and loads it without Numba."""
