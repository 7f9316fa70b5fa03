# @package _global_
# Three times the optimizer's own rate.
lr: ${fraction_of:${optimizer.lr},3,1}
