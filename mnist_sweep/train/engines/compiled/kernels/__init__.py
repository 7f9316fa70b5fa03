"""The inner loops, in Numba. Only the compiler imports them; layers name them in `bind_kernel`.

A kernel receives each array as a pointer, so it checks no bounds. Sizes are run-time arguments,
and a `width` is a multiple of `LANES`. Only the sizes of register tiles are compile-time constants.
"""
