"""The torch engine's optimizers. `base` has the interface; `spec/optimizer.py`, the registry."""
