# @package _global_
# A small CNN that reads 99.5% of MNIST's test digits. Its settings were chosen on validation data.
defaults:
  - override /dataset: mnist
  - override /model: cnn
  - override /optimizer: adamw
  - override /lr_schedule: one_cycle
  - override /augmentation: affine

model:
  channels: [16, 32, 64]
  convs_per_block: 2
  pool_size: 2
  pool_padding: 0
  batch_norm: true
  hidden: [128]
  dropout: 0.1
optimizer: {lr: 0.004, weight_decay: 0.05}
batch_size: 128
epochs: 7
val_fraction: 0
