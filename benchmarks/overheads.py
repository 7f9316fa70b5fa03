"""What the program costs besides training: start-up, each trial's bookkeeping, and memory."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

import mnist_sweep
from benchmarks.measure import (
    CORES,
    OURS,
    Effort,
    create_scratch_directory,
    format_spread,
    print_table,
    run_python,
)

TINY = ("dataset=mnist_5k", "model=linear", "epochs=1", "threads=1")
type Row = tuple[str, str]


@dataclass
class PeakMemory:
    """The most megabytes that a command's own process held, and that any of its children did."""

    driver: float = 0
    worker: float = 0

    def watch_process(self, process: psutil.Popen) -> None:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                self.driver = max(self.driver, _get_megabytes(process))
                self.worker = max([self.worker, *map(_get_megabytes, process.children())])
            time.sleep(0.05)


def _get_megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def run(effort: Effort) -> None:
    parts = _measure_start_up, _measure_rerun, _measure_grids, _measure_workers, _measure_first_run
    print_table("Overheads", ("what", "measured"), (row for part in parts for row in part(effort)))


def _measure_start_up(effort: Effort) -> Iterator[Row]:
    for label, command, status in (
        ("`--help`", "--help", 0),
        ("refusing an option", "optimizer=adma", 1),
        ("refusing a value", "-m lr=0.1,-1", 1),
    ):
        with create_scratch_directory() as directory:
            arguments = *OURS, *command.split()
            runs = [run_python(directory, *arguments, status=status) for _ in range(effort.repeats)]
        yield label, format_spread((run.seconds for run in runs), " s")


def _measure_rerun(effort: Effort) -> Iterator[Row]:
    with create_scratch_directory() as directory:
        command = *OURS, "-m", "dataset=mnist", "optimizer=adam,sgd", "name=x"
        runs = [run_python(directory, *command) for _ in range(1 + effort.repeats)]
    yield (
        "repeating a finished `-m optimizer=adam,sgd`",
        format_spread((x.seconds for x in runs[1:]), " s"),
    )


def _measure_grids(effort: Effort) -> Iterator[Row]:
    fixed_seconds = min(_run_tiny_grid(CORES)[0] for _ in range(effort.repeats))
    yield f"a grid of {CORES} tiny trials, beyond training", f"{fixed_seconds:.2f} s"
    for trial_count in (CORES + 10,) if effort.small else (100, 1000):
        runs = [_run_tiny_grid(trial_count) for _ in range(effort.repeats)]
        totals, megabytes = zip(*runs, strict=True)
        each = (1000 * total / trial_count for total in totals)
        yield f"each of {trial_count:,} tiny trials, beyond training", format_spread(each, " ms", 1)
        further = (1000 * (total - fixed_seconds) / (trial_count - CORES) for total in totals)
        yield "the same without start-up", format_spread(further, " ms", 1)
        yield (
            f"the driver's peak memory with {trial_count:,} trials",
            format_spread(megabytes, " MB", 0),
        )


def _run_tiny_grid(trial_count: int) -> tuple[float, float]:
    """Return the seconds beyond each worker's share of the training, and the driver's megabytes."""
    with create_scratch_directory() as directory:
        peaks, grid = PeakMemory(), ("-m", *TINY, f"seed=range({trial_count})", "name=x")
        seconds = run_python(directory, *OURS, *grid, watch=peaks.watch_process).seconds
        training_seconds = mnist_sweep.load_results(directory / "multirun/x").seconds.sum() / CORES
    return seconds - training_seconds, peaks.driver


def _measure_workers(effort: Effort) -> Iterator[Row]:
    for engine in "compiled", "torch":
        peaks, trial = PeakMemory(), ("dataset=mnist", "epochs=1", f"engine={engine}", "threads=1")
        with create_scratch_directory() as directory:
            run_python(directory, *OURS, *trial, watch=peaks.watch_process)
        yield f"a worker's peak memory on MNIST, {engine} engine", f"{peaks.worker:.0f} MB"


def _measure_first_run(effort: Effort) -> Iterator[Row]:
    for model in "mlp", "cnn":
        with create_scratch_directory() as directory:
            command = *OURS, "-m", "dataset=mnist_5k", f"model={model}", "epochs=1", "seed=0,1"
            empty_cache = {"XDG_CACHE_HOME": str(directory / "cache")}
            first, second = (
                run_python(directory, *command, env=empty_cache).seconds for _ in range(2)
            )
        yield f"compiling for `model={model}`, in the first run only", f"{first - second:.1f} s"
