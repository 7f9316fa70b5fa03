# @package _global_
# A funnel of four hidden layers.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: sgd
  - override /normalization: standard

model: {hidden: [512, 256, 128, 64]}
optimizer: {lr: 0.01, momentum: 0.5}
epochs: 5
val_fraction: 0
track_test: true
