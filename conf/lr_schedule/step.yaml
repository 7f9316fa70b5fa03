# Multiplies the rate by gamma every so many epochs.
defaults:
  - /schema/step@_here_
  - _self_

every: 1
gamma: 0.7
