# Adam with decoupled weight decay.
defaults:
  - adam
  - _self_

kind: adamw
weight_decay: 0.01
