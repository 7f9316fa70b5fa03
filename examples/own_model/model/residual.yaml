# Each key but _target_ is an argument of the class, and can be swept as model.KEY.
_target_: residual.Residual
width: 128
blocks: 2
