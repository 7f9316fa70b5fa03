# @package _global_
# Softmax regression, the first model of most courses.
defaults:
  - override /dataset: mnist
  - override /model: linear
  - override /optimizer: sgd
  - override /normalization: none

optimizer: {lr: 0.1, momentum: 0}
batch_size: 100
drop_last: true
epochs: 30
seed: 777
val_fraction: 0
track_test: true
