# @package _global_
# SGD, SGD with momentum and Adam across learning rates.
defaults:
  - override /dataset: mnist

hydra:
  sweeper:
    params:
      optimizer: adam,sgd
      optimizer.momentum: 0,0.9
      lr: 0.0003,0.001,0.003,0.01,0.03,0.1,0.3
      seed: 0,1,2
