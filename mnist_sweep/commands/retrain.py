"""`retrain`: trains a stored trial's setting again, from only the sweep's files and the data."""

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mnist_sweep.commands.conclusion import print_conclusion
from mnist_sweep.infer.trial import find_trial
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import PathSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.hydra_adapter.arguments import Arguments
from mnist_sweep.sweeper.plan.command_line import format_override
from mnist_sweep.sweeper.plan.retraining import (
    build_trial_template,
    list_retrain_arguments,
)
from mnist_sweep.sweeper.plan.templates import InlineConfigs

DEFAULT_METRIC = "val_acc"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", nargs="?", metavar="DIR", help="default: the newest sweep")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="changes, such as seed=0,1,2 or name=x"
    )
    parser.add_argument("--trial", metavar="ID", help="an id or a prefix; default: the best trial")
    parser.add_argument("--allow-code", action="store_true", help="run the trial's stored code")


def run(arguments: argparse.Namespace) -> int:
    store, record, overrides = select_trial(arguments)
    metric = store.manifest.runs[-1].metric if store.manifest.runs else DEFAULT_METRIC
    keeps_metric = metric != DEFAULT_METRIC and metric in record.metrics
    defaults = {"hydra.sweeper.metric": metric} if keeps_metric else {}
    return retrain_trial(store, record, overrides, defaults)


def select_trial(arguments: argparse.Namespace) -> tuple[SweepStore, TrialRecord, list[str]]:
    """Return the sweep, the trial and the overrides that `add_arguments` describes."""
    directory, overrides = arguments.dir, arguments.overrides
    if directory and "=" in directory and not Path(directory).is_dir():  # DIR was left out
        directory, overrides = None, [directory, *overrides]
    store = SweepStore.open(directory)
    record = find_trial(store, arguments.trial)
    if record.spec.code_references and not arguments.allow_code:
        raise UserError(
            f"trial {record.id} would run Python code that {store.root} holds "
            f"({', '.join(record.spec.custom_sources)}); if you trust its author, add --allow-code"
        )
    return store, record, overrides


def retrain_trial(
    store: SweepStore,
    record: TrialRecord,
    overrides: Sequence[str],
    defaults: Mapping[str, Any] | None = None,
) -> int:
    """Train the setting of `record` with `overrides`, and with the `defaults` that they lack."""
    from mnist_sweep.sweeper.hydra_adapter.application import run_application
    from mnist_sweep.sweeper.hydra_adapter.overrides import get_override_keys

    given_keys = set[str]().union(*map(get_override_keys, overrides))
    if given_keys & {"name", "hydra.run.dir"}:
        given_keys.add("hydra.sweep.dir")
    lines = [
        format_override(key, x) for key, x in (defaults or {}).items() if key not in given_keys
    ]
    spec = _relocate_data(store, record.spec)
    if isinstance(spec.dataset, PathSpec) and given_keys.isdisjoint(["dataset", "dataset.path"]):
        _check_data_unchanged(spec.dataset, spec.info.fingerprint)
    inline = InlineConfigs(
        base=build_trial_template(spec),
        sources=spec.custom_sources,
        arguments=list_retrain_arguments(store.root, spec),
    )
    return print_conclusion(run_application(Arguments([*lines, *overrides], multirun=True), inline))


def _check_data_unchanged(dataset: PathSpec, fingerprint: str) -> None:
    from mnist_sweep.data.load import load_trial_data

    try:
        load_trial_data(dataset, fingerprint)
    except UserError as error:
        raise UserError(
            f"{error}. To train this setting on other or changed data, add dataset.path=PATH"
        ) from None


def _relocate_data(store: SweepStore, spec: TrialSpec) -> TrialSpec:
    """On another machine the absolute `dataset.path` is missing, so use the path as typed."""
    if not isinstance(spec.dataset, PathSpec) or Path(str(spec.dataset.path)).exists():
        return spec
    encoded_configs = (run.encoded_config for run in store.manifest.runs if run.encoded_config)
    typed_paths = {path: typed for item in encoded_configs for typed, path in item["paths"].items()}
    path = typed_paths.get(spec.dataset.path, spec.dataset.path)
    return dataclasses.replace(spec, dataset=dataclasses.replace(spec.dataset, path=path))
