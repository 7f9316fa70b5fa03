# Not in the primary config, where this choice would take precedence over an experiment's.
defaults:
  - override sweeper: mnist_sweep
