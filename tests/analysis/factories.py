"""Real sweep directories whose results a test chooses, so that it knows the right answer."""

import dataclasses

import numpy as np

from mnist_sweep.analysis.results import Results
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.manifest import RunRecord
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from tests import specs

DIGITS = DataInfo("digits", "0" * 16, (1, 8, 8), ("a", "b", "c"), (0.5,), (0.5,), 5000, 1000, 1000)
NO_VALIDATION = dataclasses.replace(DIGITS, val_count=0)
OTHER_DIGITS = dataclasses.replace(DIGITS, fingerprint="1" * 16)


def create_trial(score, *, test=0.5, losses=(0.5, 0.5), phase="grid", data=DIGITS, **changes):
    """Return a trial whose validation accuracy is `score`, or whose status is, for a string."""
    widths = [changes.pop("width", 16)] * changes.pop("depth", 1)
    message = changes.pop("message", "")
    values = specs.create_config(model=specs.mlp(*widths), epochs=len(losses)) | changes
    pending = TrialRecord.create_pending(TrialSpec.parse(values).bind_data(data), 0, phase)
    if isinstance(score, str):
        return dataclasses.replace(pending, status=score, message=message)
    history = [
        {"epoch": epoch, "train_loss": 1 / epoch, "train_acc": 0.9, "seconds": 0.1 * len(widths)}
        | ({"val_loss": loss, "val_acc": score} if data.val_count else {})
        for epoch, loss in enumerate(losses, start=1)
    ]
    metrics = {key: value for key, value in history[-1].items() if "_" in key}
    if phase != "search":
        metrics |= {"test_acc": test, "test_loss": 0.4}
    return dataclasses.replace(pending, status="complete", metrics=metrics, history=history)


def create_seeds(*scores, first=0, **changes):
    return [create_trial(x, seed=seed, **changes) for seed, x in enumerate(scores, start=first)]


def create_predictions(is_correct, labels=None, split_name="val"):
    """Return the stored arrays of a trial that is correct on the images that `is_correct` marks."""
    labels = np.arange(len(is_correct)) % 3 if labels is None else labels
    return {
        f"{split_name}_labels": labels.astype(np.uint8),
        f"{split_name}_predictions": np.where(is_correct, labels, (labels + 1) % 3).astype(
            np.uint8
        ),
        f"{split_name}_losses": np.where(is_correct, 0.1, 2).astype(np.float32),
    }


def create_nested_predictions(record):
    """Images are in order of difficulty, so a better trial is correct wherever a worse one is."""
    arrays = {}
    for split_name, image_count in ("val", record.data.val_count), ("test", record.data.test_count):
        if accuracy := record.metrics.get(f"{split_name}_acc"):
            is_correct = np.arange(image_count) < round(accuracy * image_count)
            arrays |= create_predictions(is_correct, split_name=split_name)
    return arrays


def create_sweep(root, trials, swept=("lr",), *, search=None, predict=None, **run):
    """Write a sweep's directory, and read it as the commands do.

    Args:
        predict: Returns a complete trial's per-image arrays. By default none are stored.
        run: Fields of the `RunRecord`.
    """
    store = SweepStore.create(root)
    default_run = RunRecord("mnist-sweep", list(swept), [], "val_acc", {}, {}, None)
    store.add_run(dataclasses.replace(default_run, **run))
    for number, record in enumerate(trials, start=len(store.list_trial_ids())):
        store.save_record(dataclasses.replace(record, number=number))
        if predict and record.status == "complete":
            store.save_predictions(record.id, predict(record))
    if search:
        store.save_search(search)
    return Results.open([root])
