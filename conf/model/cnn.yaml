# Blocks of convolution, activation and max-pooling, then dense layers.
defaults:
  - /schema/cnn@_here_
  - _self_

channels: [16, 32]  # one block each
convs_per_block: 1
kernel: 3
padding: 1
pool_size: 3
pool_stride: 2
pool_padding: 1
batch_norm: false
norm_after: conv  # or pool
hidden: [120]
activation: relu
dropout: 0.0  # after each hidden layer
