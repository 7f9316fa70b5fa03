# @package _global_
# 64 images a step.
batch_size: 64
