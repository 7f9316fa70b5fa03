# @package _global_
# Is Adam better than SGD when both are tuned?
hydra:
  sweeper:
    params:
      optimizer: adam,sgd
      lr: tag(log,interval(1e-4,1))
      optimizer.momentum: interval(0,0.99)
    n_trials: 40
    compare: optimizer
