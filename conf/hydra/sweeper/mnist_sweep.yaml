# The default sweeper: lists and ranges make a grid; an interval or n_trials makes a search.
defaults:
  - sampler: tpe
  - optional sampler_defaults@sampler: ${hydra/sweeper/sampler}
  - pruner: auto
  - executor: local
  - _self_

_target_: mnist_sweep.sweeper.plugin.MnistSweeper

params: null  # key: values, as on the command line
cells: null  # sets of overrides that belong together
n_jobs: null  # workers; null is one for each core
metric: val_acc  # several give a Pareto front
direction: null  # follows from the metric
storage: null  # an Optuna storage URL that gets a copy of the study
study_name: null
trackers: []  # tensorboard, mlflow
max_failure_rate: null
table: null  # the layout of the table that ends the sweep

# For a search.
n_trials: null
timeout: null  # seconds after which no new candidate starts
compare: null  # keys whose values each get a search of their own
initial: null  # sets of overrides to try first
confirm_seeds: 3  # or auto

# For seed=auto and confirm_seeds=auto.
min_difference: 0.005  # settings that are closer than this, in the metric's units, are equivalent
max_seeds: 20
