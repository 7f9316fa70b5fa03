"""Reads a metric from the trials of a setting: its score by seed, and its per-image values."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnist_sweep.analysis.intervals import Sample
from mnist_sweep.spec.metric import MetricSpec, get_metric
from mnist_sweep.spec.scores import Predictions
from mnist_sweep.spec.state import Arrays
from mnist_sweep.store.record import TrialRecord

PredictionLoader = Callable[[str, str], Arrays]  # from a trial id and "val" or "test"


def get_metric_value(record: TrialRecord, metric: str) -> float | None:
    match metric:
        case "val_error_pct" | "test_error_pct":
            accuracy = record.metrics.get(metric.replace("error_pct", "acc"))
            return None if accuracy is None else round(100 * (1 - accuracy), 10)
        case "parameters":
            return record.parameters
        case "epochs_run":
            return len(record.history)
        case "seconds":
            return record.seconds
    return record.metrics.get(metric)


def group_by_seed(trials: Sequence[TrialRecord]) -> dict[int, list[TrialRecord]]:
    """Return each seed's trials in fold order, without the seeds that lack a fold."""
    groups: dict[int, list[TrialRecord]] = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.config.get("fold", 0)):
        groups[trial.config["seed"]].append(trial)
    return {
        seed: folds
        for seed, folds in sorted(groups.items())
        if len(folds) == (folds[0].config.get("folds") or 1)
    }


def build_sample(
    trials: Sequence[TrialRecord], metric_name: str, load_predictions: PredictionLoader
) -> Sample:
    """Collect a metric from one setting's complete trials. Per-image values are read on demand."""
    metric = get_metric(metric_name)
    trials_by_seed = group_by_seed([trial for trial in trials if trial.status == "complete"])

    def read_score(trial: TrialRecord) -> float | None:
        score = get_metric_value(trial, metric_name)
        if score is None and f"{metric.split}_acc" in trial.metrics:  # it predates the metric
            values = _load_image_values(trial, metric, load_predictions)
            return None if values is None else float(values.mean(dtype=np.float64))
        return score

    @functools.cache
    def load_seed_values(seed: int) -> NDArray[Any] | None:
        folds = [_load_image_values(x, metric, load_predictions) for x in trials_by_seed[seed]]
        stored = [values for values in folds if values is not None]
        if len(stored) < len(folds):
            return None
        if len(stored) == 1:
            return stored[0]
        # Each fold has its own validation images, and all share the test images.
        return np.concatenate(stored) if metric.split == "val" else np.mean(stored, axis=0)

    fold_scores = {}
    for seed, folds in trials_by_seed.items():
        scores = [score for score in map(read_score, folds) if score is not None]
        if len(scores) == len(folds):
            fold_scores[seed] = scores if metric.split == "val" else [sum(scores) / len(scores)]
    resolution = _get_metric_resolution(trials[0], metric) if fold_scores else 0
    return Sample(fold_scores, load_seed_values, resolution)


def _load_image_values(
    trial: TrialRecord, metric: MetricSpec, load_predictions: PredictionLoader
) -> NDArray[Any] | None:
    if metric.split not in ("val", "test"):
        return None
    arrays = load_predictions(trial.id, metric.split)
    if not arrays or not metric.score_images:
        return arrays.get(f"{metric.name}.pseudovalues")
    outputs = Predictions(*(arrays[f"{metric.split}_{name}"] for name in Predictions._fields))
    return metric.score_images(outputs)


def _get_metric_resolution(trial: TrialRecord, metric: MetricSpec) -> float:
    if not metric.image_step:
        return 0
    data = trial.data
    image_counts = {
        "train": data.train_count,
        "val": sum(data.fold_sizes) or data.val_count,
        "test": data.test_count,
    }
    return metric.image_step / max(image_counts[str(metric.split)], 1)
