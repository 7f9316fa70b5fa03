# @package _global_
# The optimizer's own rate.
lr: ${optimizer.lr}
