# The blocks of cnn with batch norm, and a larger classifier with dropout.
defaults:
  - cnn
  - _self_

batch_norm: true
norm_after: pool
hidden: [1024, 120]
dropout: 0.2
