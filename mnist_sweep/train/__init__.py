"""Trains and evaluates trials: `loop` for one, `group` for several that share an engine."""
