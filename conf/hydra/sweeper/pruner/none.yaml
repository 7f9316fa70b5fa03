# Every candidate trains to its last epoch.
_target_: optuna.pruners.NopPruner
