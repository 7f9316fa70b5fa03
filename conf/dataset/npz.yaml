# Your arrays, under keys such as x_train and y_train.
defaults:
  - /schema/npz@_here_
  - _self_

path: null
