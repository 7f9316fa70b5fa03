"""Frozen descriptions of a sweep, and their validation. No Hydra, and no training."""
