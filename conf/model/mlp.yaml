# Dense layers, by depth and width or by a list.
defaults:
  - /schema/mlp@_here_
  - _self_

depth: 2
width: 128
hidden: null  # [128, 64] stands in for depth and width
activation: relu
dropout: 0.0
batch_norm: false
