# Up from lr / 25 to lr, then down to nearly zero. Momentum stays as it is.
defaults:
  - /schema/one_cycle@_here_
  - _self_

warmup: 0.3  # the share of the steps that rise
