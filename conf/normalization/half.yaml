# Pixels from -1 to 1.
defaults:
  - /schema/normalization@_here_
  - _self_

mean: [0.5]
std: [0.5]
