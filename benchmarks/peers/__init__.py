"""The same sweeps as people write them without mnist-sweep. Nothing here imports it."""
