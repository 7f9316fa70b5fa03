# Stochastic gradient descent with momentum.
defaults:
  - /schema/sgd@_here_
  - _self_

lr: 0.01
momentum: 0.9
nesterov: false
weight_decay: 0.0
