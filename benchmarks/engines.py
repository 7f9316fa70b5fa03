"""Both CPU engines across models and options, which checks the choice between them."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from statistics import median

import mnist_sweep
from benchmarks.measure import (
    CORES,
    Effort,
    create_scratch_directory,
    format_spread,
    measure_seconds,
    print_table,
    run_python,
)
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.messages import UserError
from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors.local import WORKER_ENVIRONMENT
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.registry import select_factory
from mnist_sweep.train.schedule import compute_learning_rates, shuffle_indices

TRIALS = (
    "model=mlp",
    "model=cnn",
    "model=linear",
    "batch_size=8",
    "batch_size=1024",
    "model.activation=tanh model.dropout=0.2",
    "model.batch_norm=true",
    "augmentation=affine",
    "gradient_clip=1",
    "dataset=cifar10",
    "model.width=512",
    "model.width=2048",
    "model.width=2048 batch_size=1024",
    "model=lenet",
    "recipe=cifar_cnn",
    "recipe=accurate",
)
SAMPLE_SECONDS = 0.15  # of steps, from which an epoch's time is extrapolated


class EpochTimer:
    def __init__(self, spec: TrialSpec, data: Dataset) -> None:
        self._spec, self._engine = (
            spec,
            select_factory(spec, "cpu").create_engine(spec, data, "cpu"),
        )
        self._engine.add_trial(spec, TrainingState(create_initial_weights(spec)))
        self._indices = shuffle_indices(spec, data.split(spec.split_spec).train, 1)
        self._time_steps(1)  # the first step touches new memory
        self._step_count = min(
            math.ceil(SAMPLE_SECONDS / self._time_steps(1)), spec.steps_per_epoch
        )

    def estimate_epoch_seconds(self) -> float:
        return self._time_steps(self._step_count) / self._step_count * self._spec.steps_per_epoch

    def _time_steps(self, count: int) -> float:
        indices = self._indices[: count * self._spec.batch_size]
        inputs = EpochInputs(indices, compute_learning_rates(self._spec, 1)[:count], 0)
        return measure_seconds(functools.partial(self._engine.train_epoch, {self._spec.id: inputs}))


def run(effort: Effort) -> None:
    """Measure in a process with a worker's environment, without which torch is slower."""
    code = f"from benchmarks.engines import Effort, print_tables; print_tables({effort!r})"
    with create_scratch_directory() as directory:
        lines = run_python(directory, "-c", code, env=WORKER_ENVIRONMENT).output.splitlines()
    print("\n".join(line for line in lines if not line.startswith("Compiling")))


def print_tables(effort: Effort) -> None:
    for thread_count in sorted({1, CORES}):
        print_table(
            f"Seconds for an epoch's steps, with threads={thread_count}",
            ("trial", "compiled", "torch", "ratio", "engine=auto"),
            _measure_rows(TRIALS[:2] if effort.small else TRIALS, thread_count, effort.repeats),
        )


def _measure_rows(trials: tuple[str, ...], thread_count: int, repeats: int) -> Iterator[list[str]]:
    for trial in trials:
        overrides = [*trial.split(), "device=cpu", f"threads={thread_count}"]
        try:
            spec, data = mnist_sweep.prepare_trial(overrides)
        except UserError as error:
            yield [f"`{trial}`", f"skipped: {error}"]
            continue
        specs = [dataclasses.replace(spec, engine=engine) for engine in ("compiled", "torch")]
        timers = [EpochTimer(engine_spec, data) for engine_spec in specs]
        samples = [[timer.estimate_epoch_seconds() for timer in timers] for _ in range(repeats)]
        yield [
            f"`{trial}`",
            *(f"{median(seconds):.2f}" for seconds in zip(*samples, strict=True)),
            format_spread((torch / compiled for compiled, torch in samples), "x", 1),
            select_factory(spec, "cpu").name,
        ]
