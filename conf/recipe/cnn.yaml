# @package _global_
# Two convolution blocks, trained as mlp_sgd is.
defaults:
  - override /dataset: mnist
  - override /model: cnn
  - override /optimizer: sgd
  - override /normalization: none

optimizer: {lr: 0.001, momentum: 0}
epochs: 10
val_fraction: 0
track_test: true
