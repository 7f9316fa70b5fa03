# @package _global_
# Does it matter how pixels are normalized?
defaults:
  - override /dataset: mnist

hydra:
  sweeper:
    params:
      normalization: standard,half,none
      seed: range(5)
