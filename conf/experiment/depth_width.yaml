# @package _global_
# Deeper or wider? Test error by the number of hidden layers and their size.
defaults:
  - override /dataset: mnist
  - override /lr_schedule: one_cycle

optimizer: {lr: 0.003}
batch_size: 128
epochs: 6

hydra:
  sweeper:
    params:
      model.depth: 1,2,3,4,5
      model.width: 64,128,256,512
      seed: 0,1,2
    table:
      metric: test_error_pct
      pivot: [model.depth, model.width]
