# LeNet as the PyTorch examples have it.
defaults:
  - cnn
  - _self_

channels: [20, 50]
kernel: 5
padding: 0
pool_size: 2
pool_padding: 0
hidden: [500]
