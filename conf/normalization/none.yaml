# Pixels from 0 to 1.
defaults:
  - /schema/normalization@_here_
  - _self_

mean: [0.0]
std: [1.0]
