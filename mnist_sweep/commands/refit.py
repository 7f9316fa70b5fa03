"""`refit`: trains a sweep's best setting on the training and validation data together."""

import argparse
import statistics
from typing import Any

from mnist_sweep.commands import retrain
from mnist_sweep.messages import print_notice
from mnist_sweep.spec.dataset import PathSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore

add_arguments = retrain.add_arguments


def run(arguments: argparse.Namespace) -> int:
    store, record, overrides = retrain.select_trial(arguments)
    status = retrain.retrain_trial(store, record, overrides, build_refit_overrides(store, record))
    if status == 0 and not record.data.test_count:
        print_notice(
            f"{record.data.name} has no test images, so a model that is trained on all of it has "
            f"no score; the validation results in {store.root} are its estimate."
        )
    return status


def build_refit_overrides(store: SweepStore, record: TrialRecord) -> dict[str, Any]:
    """Return the values by which the refitted trial differs from `record`."""
    root = store.root if store.root.name not in ("", "..") else store.root.resolve()
    values: dict[str, Any] = {"val_fraction": 0, "hydra.sweep.dir": f"{root}_refit"}
    if isinstance(record.spec.dataset, PathSpec):
        values["dataset.merge_validation"] = True
    if record.spec.early_stopping.kind != "none":  # which needs validation data
        records = [item for item in store.load_records() if item.setting_id == record.setting_id]
        epochs = [item.metrics["best_epoch"] for item in records if item.status == "complete"]
        values["early_stopping"] = "none"
        values["epochs"] = int(statistics.median_high(epochs or [record.spec.epochs]))
    return values
