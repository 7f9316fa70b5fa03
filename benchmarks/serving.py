"""What one driver can serve: epoch reports a second, and the bytes that a search writes."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import mnist_sweep
from benchmarks.measure import CORES, Effort, create_scratch_directory, format_spread, print_table

# The pruner is asked after every epoch, and never prunes.
SEARCH = (
    *("threads=1", "lr=tag(log,interval(1e-4,1e-2))", "hydra/sweeper/sampler=random"),
    *("hydra/sweeper/pruner=none", "hydra.sweeper.pruner._target_=optuna.pruners.ThresholdPruner"),
    *("+hydra.sweeper.pruner.lower=-1", "hydra.sweeper.confirm_seeds=0", "val_fraction=0.5"),
)
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


class DriverMeter(mnist_sweep.Callback):
    """Notes the wall time and the driver's CPU time at each epoch report, and the bytes written."""

    def __init__(self):
        self.samples: list[tuple[float, float]] = []

    def on_sweep_start(self, store):
        self.written_bytes = -psutil.Process().io_counters().write_chars

    def on_epoch_end(self, record, metrics):
        self.samples.append((time.perf_counter(), time.process_time()))

    def on_sweep_end(self):
        self.written_bytes += psutil.Process().io_counters().write_chars


def run(effort: Effort) -> None:
    columns = "workers", "parameters", "reports a second", "per second of the driver's CPU time"
    print_table("Epoch reports of a search on 4 images", columns, _measure_rates(effort))
    counts = (10,) if effort.small else (100, 1000)
    rows = ((count, f"{_measure_bytes(count) / 1e6:.1f} MB") for count in counts)
    print_table("Written by the driver, to files and pipes", ("candidates", "bytes"), rows)


def _measure_rates(effort: Effort) -> Iterator[tuple[str, ...]]:
    for width in 128, 1024:
        yield _measure_rate(effort, "local processes", width)
    with _start_cluster() as address:
        overrides = "hydra/sweeper/executor=ray", f"hydra.sweeper.executor.address={address}"
        for width in 128, 1024:
            yield _measure_rate(effort, "Ray, on loopback", width, *overrides)


def _measure_rate(effort: Effort, name: str, width: int, *overrides: str) -> tuple[str, ...]:
    size = (
        f"model.width={width}",
        f"epochs={20 if effort.small else 400}",
        "hydra.sweeper.n_trials=8",
    )
    rates = []
    for _ in range(effort.repeats):
        meter, rows = _run_search(*size, *overrides)
        samples = np.array(meter.samples[len(meter.samples) // 5 :])  # without the start-up
        rates.append((len(samples) - 1) / (samples[-1] - samples[0]))
    wall_rates, driver_rates = np.transpose(rates)
    return (
        name,
        f"{rows.parameters[0]:,}",
        format_spread(wall_rates, "", 0),
        format_spread(driver_rates, "", 0),
    )


def _measure_bytes(candidate_count: int) -> int:
    meter, _ = _run_search(
        "model.hidden=[2]", "epochs=1", f"hydra.sweeper.n_trials={candidate_count}"
    )
    return meter.written_bytes


def _run_search(*overrides: str):
    meter = DriverMeter()
    with create_scratch_directory() as directory, contextlib.chdir(directory):
        images = np.random.default_rng(0).integers(0, 256, (4, 28, 28), np.uint8)
        with Path("log.txt").open("w") as log, contextlib.redirect_stderr(log):
            data = images, np.arange(4) % 2
            rows = mnist_sweep.sweep([*SEARCH, *overrides], data=data, callbacks=[meter])
    return meter, rows


@contextlib.contextmanager
def _start_cluster() -> Iterator[str]:
    """Start a Ray head that only this machine can reach, and that reaches nothing else."""
    with mock.patch.dict(os.environ, LOOPBACK):
        from ray.cluster_utils import Cluster

        # Even with the dashboard and statistics off, that server asks cloud providers where it is.
        with mock.patch("ray._private.node.Node.start_api_server"):
            head = {"num_cpus": CORES, "node_ip_address": "127.0.0.1", "include_dashboard": False}
            cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            yield cluster.address
        finally:
            cluster.shutdown()
