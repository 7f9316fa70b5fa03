# @package _global_
# 256 images a step.
batch_size: 256
