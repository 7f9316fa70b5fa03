"""The GPU engine for any model: the torch engine's steps, replayed as CUDA graphs."""
