# @package _global_
# Batch size by learning rate.
defaults:
  - override /dataset: mnist

hydra:
  sweeper:
    params:
      batch_size: 16,64,256,1024
      lr: 0.0003,0.001,0.003,0.01
      seed: 0,1,2
    table:
      pivot: [batch_size, lr]
