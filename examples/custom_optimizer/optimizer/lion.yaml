# Each key but _target_ is an argument of the class, and can be swept as optimizer.KEY.
_target_: lion.Lion
lr: 0.0001
beta1: 0.9
beta2: 0.99
weight_decay: 0.0
