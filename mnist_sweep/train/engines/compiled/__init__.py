"""The compiled engine: lowers a built-in network to a list of kernel calls for the CPU."""
