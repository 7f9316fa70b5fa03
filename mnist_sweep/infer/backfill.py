"""Computes from their weights the per-image predictions that format-1 trials lack."""

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.spec.state import Arrays, TrainingState
from mnist_sweep.store.record import TrialRecord

if TYPE_CHECKING:
    from mnist_sweep.data.dataset import Dataset


def open_results(
    paths: Sequence[str | os.PathLike[str] | None], *, allow_code: bool = False
) -> Results:
    """Open the sweeps at `paths` for analysis, with predictions wherever they can be computed.

    Nothing is downloaded, and a stored custom model runs only with `allow_code`.

    Raises:
        UserError: There is no trial.
    """
    results = Results.open(paths)
    results.check_not_empty()
    records = [record for record in results.records if _can_backfill(record, results)]
    if not allow_code and any(record.spec.code_references for record in records):
        records = [record for record in records if not record.spec.code_references]
        print_notice(
            "Intervals of custom models cover seeds only; --allow-code runs their stored code to "
            "compute per-image predictions."
        )
    records_by_data: dict[Hashable, list[TrialRecord]] = defaultdict(list)
    for record in records:
        records_by_data[record.data.fingerprint].append(record)
    for group in records_by_data.values():
        try:
            data = _load_local_data(group[0])
            print_notice(f"Computing the predictions of {format_count(len(group), 'older trial')}.")
            for record in group:
                results.unsaved_predictions[record.id] = _compute_predictions(record, results, data)
        except UserError as error:
            print_notice(f"Intervals on {group[0].data.name} cover seeds only: {error}")
    _save_predictions(results)
    return results


def _can_backfill(record: TrialRecord, results: Results) -> bool:
    # Predictions and balanced accuracy came with the same format, so newer trials cost no read.
    is_format_1 = not record.metrics.keys() & {"val_balanced_acc", "test_balanced_acc"}
    split_names = [name for name in ("val", "test") if f"{name}_acc" in record.metrics]
    return (
        is_format_1
        and record.status == "complete"
        and record.phase != "search"
        and record.id not in results.superseded_ids
        and not all(results.load_predictions(record.id, name) for name in split_names)
        and results.trial_stores[record.id].has_weights(record.id)
    )


def _load_local_data(record: TrialRecord) -> "Dataset":
    from mnist_sweep.data.load import load_trial_data
    from mnist_sweep.data.published import SOURCES

    dataset = record.spec.dataset
    if dataset.kind == "auto":
        dataset = dataclasses.replace(dataset, kind=record.data.name)
    if dataset.kind in SOURCES and SOURCES[dataset.kind].list_missing_files():
        raise UserError(f"the data is not on disk; `data {dataset.kind}` downloads it")
    return load_trial_data(dataset, record.data.fingerprint)


def _compute_predictions(record: TrialRecord, results: Results, data: "Dataset") -> Arrays:
    from mnist_sweep.train.evaluation import recompute_result

    spec = dataclasses.replace(record.spec, device="cpu", engine="auto")
    weights = results.trial_stores[record.id].load_weights(record.id)
    state = TrainingState(weights, history=record.history)
    return recompute_result(spec, data, state, record.metrics).predictions


def _save_predictions(results: Results) -> None:
    """In a directory that is locked or read-only, the predictions stay in memory."""
    for store in results.stores:
        trial_ids = [x for x in results.unsaved_predictions if results.trial_stores[x] is store]
        if not trial_ids:
            continue
        with contextlib.suppress(UserError, OSError), store.acquire_lock():
            for trial_id in trial_ids:
                store.save_predictions(trial_id, results.unsaved_predictions[trial_id])
                del results.unsaved_predictions[trial_id]
