"""The only modules that import Hydra: they turn a command line into a plan."""
