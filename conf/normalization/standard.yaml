# The data set's own constants: 0.1307 and 0.3081 for MNIST.
defaults:
  - /schema/normalization@_here_
  - _self_

mean: null
std: null
