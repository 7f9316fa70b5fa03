"""Reads what a sweep's trials depend on outside the config: the data and the user code."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import loky

from mnist_sweep.custom.sources import read_sources
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.load import load_dataset, resolve_data_path
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import DatasetSpec, PathSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig, compute_data_key
from mnist_sweep.sweeper.plan.templates import Point

AUTO_DATASET = DatasetSpec("auto")


def resolve_inputs(
    sweep_config: SweepConfig,
    code_directories: Sequence[str],
    auto_dataset: str | None,
    run_task: Callable[..., Any] = operator.call,
) -> str | None:
    """Set the `data`, `paths` and `sources` of `sweep_config`.

    Args:
        sweep_config: The sweep. The entries that it already has are kept.
        code_directories: Where to look for the modules that a `_target_` names.
        auto_dataset: What `dataset=auto` resolved to in an earlier run of the sweep.
        run_task: Calls a function with arguments, in a process that may import user code.

    Returns:
        The name of the data set that `dataset=auto` resolves to, if that is known.
    """
    space = sweep_config.space
    datasets: dict[DatasetSpec, Dataset] = {}
    for point in itertools.chain(space.iter_probes(), space.iter_data_points()):
        spec = space.build_spec(point)
        if (data_key := compute_data_key(spec)) not in sweep_config.data:
            if spec.dataset not in datasets:
                datasets[spec.dataset] = _load_dataset(spec.dataset, auto_dataset)
            _check_val_fraction(datasets[spec.dataset], point)
            sweep_config.data[data_key] = datasets[spec.dataset].describe(spec.split_spec)
        if isinstance(spec.dataset, PathSpec) and (path := spec.dataset.path):
            sweep_config.paths[path] = str(resolve_data_path(path))
        for key, reference in spec.code_references.items():
            if (target := reference.target) not in sweep_config.sources:
                sweep_config.sources[target] = run_task(read_sources, target, code_directories, key)
    return datasets[AUTO_DATASET].name if AUTO_DATASET in datasets else auto_dataset


def resolve_single_trial(
    sweep_config: SweepConfig, code_directories: Sequence[str]
) -> tuple[TrialSpec, Dataset]:
    """Return the arguments of `train_and_evaluate` for a sweep of one trial."""
    space = sweep_config.space
    if space.size != 1 or space.build_spec(next(space.iter_points())).folds:
        raise UserError("these overrides describe several trials; use mnist_sweep.sweep")
    resolve_inputs(sweep_config, code_directories, None)
    sweep_config.threads = loky.cpu_count()
    (spec,) = sweep_config.build_specs()
    return spec, load_dataset(spec.dataset)


def _load_dataset(spec: DatasetSpec, auto_dataset: str | None) -> Dataset:
    return load_dataset(
        DatasetSpec(auto_dataset) if spec == AUTO_DATASET and auto_dataset else spec
    )


def _check_val_fraction(dataset: Dataset, point: Point) -> None:
    if dataset.supplied_val_count and "val_fraction" in point:
        raise UserError(
            f"val_fraction={point['val_fraction']}: {dataset.name} supplies its own validation "
            "images; leave the key out, or add dataset.merge_validation=true"
        )
