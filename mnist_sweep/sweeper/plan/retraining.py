"""Trains a stored trial's setting again: the command to print, and the config that it uses."""

import contextlib
import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CodeReference
from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.dataset import DatasetSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.plan.command_line import format_command, format_override
from mnist_sweep.sweeper.plan.keys import DERIVED_KEYS
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.templates import Point, Tree


def format_retraining_command(
    sweep_config: SweepConfig | None,
    root: Path,
    spec: TrialSpec,
    seeds: Sequence[int],
    point: Point | None = None,
) -> str:
    """Return a command that needs only the sweep's directory and the data.

    It lists the overrides where the built-in config files suffice, and otherwise calls `retrain`.

    Args:
        sweep_config: The sweep that trained `spec`; None if it is unknown.
        root: The sweep's directory.
        spec: A trial in that directory.
        seeds: The seeds to train the setting on.
        point: The point of `spec`. By default it is looked up in the grid.
    """
    seed_override = f"seed={','.join(map(str, seeds))}"
    if sweep_config and not sweep_config.flags and not spec.code_references:
        point = _find_point(sweep_config, spec) if point is None else point
        if point is not None:
            overrides = _format_overrides(sweep_config.space, point, spec)
            return format_command(["-m", *overrides, seed_override])
    return format_command([*list_retrain_arguments(root, spec), seed_override])


def list_retrain_arguments(root: Path, spec: TrialSpec) -> list[str]:
    code_flags = ["--allow-code"] if spec.code_references else []
    return ["retrain", str(root), "--trial", spec.id, *code_flags]


def build_trial_template(spec: TrialSpec) -> Tree:
    """Return an entry of `Templates.bases` whose config gives `spec`."""
    config = {key: value for key, value in encode(spec).items() if key not in DERIVED_KEYS}
    config["metrics"] = {name: _encode_reference(item) for name, item in spec.metrics.items()}
    for key, reference in spec.code_references.items():
        if key in config:
            config[key] = _encode_reference(reference)
    config["optimizer"]["lr"] = spec.lr
    config["lr"] = "${optimizer.lr}"
    config["device"] = "cpu" if spec.device == "cpu" else "auto"  # this machine may have no GPU
    config["name"] = None
    return {"config": config, "choices": spec.labels | {"dataset": spec.dataset.kind}}


def _encode_reference(reference: CodeReference) -> dict[str, Any]:
    return {"_target_": reference.target, **encode(reference.get_settings())}


def _find_point(sweep_config: SweepConfig, spec: TrialSpec) -> Point | None:
    """Return the grid's point that has the setting of `spec`, if there is one."""
    if sweep_config.is_search:
        return None
    settings = encode(spec.flatten_settings())

    def count_differences(point: Point) -> int:
        return sum(settings.get(key, value) != value for key, value in point.items())

    # Building a spec is slow, and the point nearly always has the values of the settings.
    for point in heapq.nsmallest(100, sweep_config.space.iter_points(), key=count_differences):
        fold_specs = sweep_config.build_spec(point).expand_folds()
        if any(item.setting_id == spec.setting_id for item in fold_specs):
            return point
    return None


def _format_overrides(space: SearchSpace, point: Point, spec: TrialSpec) -> list[str]:
    point = _drop_redundant_experiment(space, point)
    values = space.templates.filter_applicable(point)
    if space.build_spec(point).dataset == DatasetSpec("auto"):
        values["dataset"] = spec.dataset.kind
    values["threads"] = spec.threads
    if "experiment" in values:  # use its settings, but not its sweep
        values |= {f"hydra.sweeper.{key}": None for key in ("params", "cells", "n_trials", "table")}
    return [format_override(key, x) for key, x in values.items() if key not in ("name", "seed")]


def _drop_redundant_experiment(space: SearchSpace, point: Point) -> Point:
    reduced_point = {key: value for key, value in point.items() if key != "experiment"}
    with contextlib.suppress(UserError):  # the other values may be valid only with the experiment
        if space.build_spec(reduced_point) == space.build_spec(point):
            return reduced_point
    return point
