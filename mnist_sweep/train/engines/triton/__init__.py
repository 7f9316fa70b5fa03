"""The GPU engine for MLPs: Triton kernels that train many trials in each launch."""
