# @package _global_
# The well-known table of deep against shallow networks, on MNIST.
defaults:
  - override /dataset: mnist
  - override /lr_schedule: one_cycle
  - override /batch: large

epochs: 2

hydra:
  sweeper:
    cells:
      - {model.depth: 1, model.width: 2048}
      - {model.depth: 2, model.width: 2048}
      - {model.depth: 3, model.width: 2048}
      - {model.depth: 4, model.width: 2048}
      - {model.depth: 5, model.width: 2048}
      - {model.depth: 7, model.width: 2048}
      - {model.depth: 1, model.width: 3772}
      - {model.depth: 1, model.width: 4634}
      - {model.depth: 1, model.width: 16384}
      # One layer of w has 795 w + 10 parameters; 5 and 7 layers have 18,413,578 and 26,806,282.
      - {model.depth: 1, model.width: 23162}
      - {model.depth: 1, model.width: 33719}
    params:
      seed: 0,1,2
    table:
      metric: test_error_pct
      side_by_side:
        - [1 x 2048, ""]
        - [2 x 2048, ""]
        - [3 x 2048, ""]
        - [4 x 2048, ""]
        - [5 x 2048, 1 x 3772]
        - [7 x 2048, 1 x 4634]
        - ["", 1 x 16384]
        - [5 x 2048, 1 x 23162]
        - [7 x 2048, 1 x 33719]
