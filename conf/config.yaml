# The primary config: one option of each group, and the plain keys.
defaults:
  - hydra/default_sweeper
  - dataset: auto
  - model: mlp
  - optimizer: adam
  - learning_rate: default
  - lr_schedule: constant
  - loss: cross_entropy
  - early_stopping: none
  - normalization: standard
  - batch: medium
  - augmentation: none
  - _self_
  - recipe: null
  - experiment: null

epochs: 5
seed: 0  # auto adds seeds to a grid until its outcome is decided
drop_last: false
gradient_clip: null  # the maximum L2 norm of all gradients together
val_fraction: 0.1
folds: null  # stratified cross-validation, in place of val_fraction
track_test: false  # score the test set after every epoch, not only after the last
metrics: {}  # custom metrics, by name
name: null  # the directory under multirun/; running a name again trains only what is missing
device: auto
precision: float32
engine: auto
threads: auto

hydra:
  run:
    dir: ""  # when given, either of these is the sweep's directory
  sweep:
    dir: ""
