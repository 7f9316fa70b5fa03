# Stops a candidate that is worse than the median of the complete ones at the same epoch.
_target_: optuna.pruners.MedianPruner
n_startup_trials: 5
n_warmup_steps: 0
