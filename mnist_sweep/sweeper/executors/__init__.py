"""Pools of workers, and the tasks that the workers run."""
