"""Loading a pixel CSV of Kaggle's size and of ten times that, and MNIST."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import (
    Effort,
    create_scratch_directory,
    format_spread,
    print_table,
    run_python,
)
from mnist_sweep.data.load import load_dataset
from mnist_sweep.spec.dataset import DatasetSpec

KAGGLE_ROW_COUNT = 42_000


def run(effort: Effort) -> None:
    columns = ("data", "first load", "from the cache", "peak memory")
    print_table("Loading data in a new process", columns, _measure_rows(effort))


def _measure_rows(effort: Effort) -> Iterator[tuple[str, str, str, str]]:
    row_count = 100 if effort.small else KAGGLE_ROW_COUNT
    with create_scratch_directory() as directory:
        for copy_count in 1, 10:
            _write_pixel_csv(directory / "train.csv", row_count, copy_count)
            description = f"pixel CSV, {row_count * copy_count:,} rows"
            yield description, *_measure_loads(directory, "train.csv", effort)
        yield "MNIST", *_measure_loads(directory, "mnist", effort)


def _write_pixel_csv(path: Path, row_count: int, copy_count: int) -> None:
    """Write MNIST's first images as Kaggle's `train.csv`."""
    data = load_dataset(DatasetSpec("mnist"))
    rows = np.column_stack([data.labels[:row_count], data.images[:row_count].reshape(-1, 784)])
    body = "".join(",".join(map(str, row.tolist())) + "\n" for row in rows)
    with path.open("w") as file:
        print("label", *(f"pixel{index}" for index in range(784)), sep=",", file=file)
        file.writelines([body] * copy_count)


def _measure_loads(directory: Path, name: str, effort: Effort) -> tuple[str, str, str]:
    first_loads, cached_loads = [], []
    for _ in range(effort.repeats):
        with create_scratch_directory() as cache_directory:
            for loads in first_loads, cached_loads:
                arguments = "-m", "benchmarks.loading_process", name, cache_directory
                loads.append(json.loads(run_python(directory, *arguments).output.splitlines()[-1]))
    return (
        format_spread((load["seconds"] for load in first_loads), " s"),
        format_spread((load["seconds"] for load in cached_loads), " s"),
        f"{max(load['peak_bytes'] for load in first_loads) / 1e6:,.0f} MB",
    )
