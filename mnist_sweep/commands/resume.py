"""`resume`: finish a sweep from what its directory holds."""

import argparse

from mnist_sweep.commands.conclusion import print_conclusion
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.session import resume_sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", nargs="?", metavar="DIR", help="default: the newest sweep")
    parser.add_argument("--jobs", type=int, metavar="N", help="workers; default: one for each core")
    parser.add_argument("--device", help="train on this device")
    parser.add_argument("--ray", metavar="ADDRESS", help="train on this Ray cluster")
    parser.add_argument("--gpus-per-trial", type=float, default=0, metavar="N", help="with --ray")
    parser.add_argument("--allow-code", action="store_true", help="run the directory's user code")


def run(arguments: argparse.Namespace) -> int:
    executor_config = ExecutorConfig(
        n_jobs=arguments.jobs,
        kind="ray" if arguments.ray else "local",
        address=arguments.ray or "auto",
        gpus_per_trial=arguments.gpus_per_trial,
    )
    store = SweepStore.open(arguments.dir)
    return print_conclusion(
        resume_sweep(store, executor_config, arguments.device, allow_code=arguments.allow_code)
    )
