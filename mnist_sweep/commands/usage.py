"""The text of `--help`. It lists the config files itself, since Hydra is slow to import."""

import textwrap

from mnist_sweep.commands import COMMANDS
from mnist_sweep.config_directory import CONFIG_DIRECTORY

_TEMPLATE = """\
usage: mnist-sweep [-m] [KEY=VALUE ...]     (or: python -m mnist_sweep)
       mnist-sweep COMMAND [--help]

Train and compare small image classifiers.

  mnist-sweep model.depth=3 epochs=10                one trial
  mnist-sweep -m optimizer=adam,sgd seed=0,1,2       a grid
  mnist-sweep -m optimizer=adam,sgd seed=auto        seeds are added until the outcome is decided
  mnist-sweep -m 'lr=tag(log,interval(1e-4,1))' hydra.sweeper.n_trials=40       a search
  mnist-sweep -m dataset.path=PATH model=mlp,cnn     your own data
  mnist-sweep recipe=softmax                         a named trial
  mnist-sweep -m experiment=depth_width              a named sweep

Commands (without a directory, they take the newest sweep):
{commands}

Groups to override (GROUP=OPTION):
{groups}

Keys to override (KEY=VALUE); --cfg job prints them all:
  lr  batch_size  epochs  seed  val_fraction  folds  gradient_clip  track_test  drop_last  name
  device  precision  engine  threads
  model.depth  model.width  model.hidden  model.dropout  optimizer.momentum  loss.class_weight
  hydra.sweeper.n_trials  .n_jobs  .metric  .compare  .initial  .confirm_seeds  .timeout
  hydra.sweeper.min_difference  .max_seeds  .storage  .trackers

Flags:
  -m, --multirun      allow lists, ranges and intervals
  --cfg job           print the config and train nothing
  --config-dir DIR    add your own config files
  --hydra-help        list Hydra's other flags"""


def format_usage() -> str:
    commands = [f"  {name:<16}{description}" for name, description in COMMANDS.items()]
    groups = []
    for directory in sorted(CONFIG_DIRECTORY.iterdir()):
        options = ", ".join(sorted(path.stem for path in directory.glob("*.yaml")))
        if options and directory.name != "hydra":
            label = f"  {directory.name:<16}"
            groups.append(
                textwrap.fill(
                    options, 100, initial_indent=label, subsequent_indent=" " * len(label)
                )
            )
    return _TEMPLATE.format(commands="\n".join(commands), groups="\n".join(groups))
