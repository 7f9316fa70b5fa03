"""One module for each data format. `base.py` has the interface, `registry.py` the list."""
