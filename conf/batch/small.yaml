# @package _global_
# 32 images a step.
batch_size: 32
