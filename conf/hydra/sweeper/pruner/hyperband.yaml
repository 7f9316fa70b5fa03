# Several rounds of successive halving, some with a later first pruning epoch.
_target_: optuna.pruners.HyperbandPruner
min_resource: 1
reduction_factor: 3
