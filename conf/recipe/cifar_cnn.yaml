# @package _global_
# A small CNN on CIFAR-10.
defaults:
  - override /dataset: cifar10
  - override /model: cifar_cnn
  - override /optimizer: adam
  - override /normalization: none

epochs: 20
val_fraction: 0
track_test: true
