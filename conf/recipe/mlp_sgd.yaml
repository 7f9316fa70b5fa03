# @package _global_
# 784-120-84-10, stopped long before it has converged.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: sgd
  - override /normalization: none

model: {hidden: [120, 84]}
optimizer: {lr: 0.001, momentum: 0}
epochs: 10
val_fraction: 0
track_test: true
