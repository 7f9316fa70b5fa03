# @package _global_
# The trade-off between accuracy and the number of parameters.
hydra:
  sweeper:
    params:
      model.depth: 1,2,3
      model.width: tag(log,int(interval(8,512)))
      lr: tag(log,interval(3e-4,1e-2))
    n_trials: 40
    metric: [val_acc, parameters]
