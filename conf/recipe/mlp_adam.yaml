# @package _global_
# 784-128-64-10, trained slowly with Adam.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam
  - override /normalization: half

model: {hidden: [128, 64]}
optimizer: {lr: 1.0e-4}
epochs: 35
val_fraction: 0
track_test: true
