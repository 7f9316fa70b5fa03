# @package _global_
# LeNet with SGD.
defaults:
  - override /dataset: mnist
  - override /model: lenet
  - override /optimizer: sgd
  - override /normalization: standard

optimizer: {lr: 0.01, momentum: 0.5}
epochs: 5
val_fraction: 0
track_test: true
