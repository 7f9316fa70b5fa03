"""Engines run training steps. `base` defines the interface, and `registry` selects one."""
