# @package _global_
# A third of the optimizer's own rate.
lr: ${fraction_of:${optimizer.lr},1,3}
