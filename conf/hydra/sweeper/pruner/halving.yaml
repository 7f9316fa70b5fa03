# Successive halving: only the best quarter continues after epochs 1, 4, 16, ...
_target_: optuna.pruners.SuccessiveHalvingPruner
min_resource: 1
reduction_factor: 4
