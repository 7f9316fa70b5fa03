# Each key but _target_ is an argument of the function, and can be swept as loss.KEY.
_target_: focal.compute_focal_loss
gamma: 2.0
