# The same rate at every step.
kind: constant
