"""From logits to metrics, per-image predictions, confusion counts and the worst mistakes."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mnist_sweep.custom.loader import load_function
from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CustomMetricSpec
from mnist_sweep.spec.metric import list_metrics
from mnist_sweep.spec.scores import Predictions
from mnist_sweep.spec.state import Arrays

MAX_MISTAKES = 16
JACKKNIFE_BLOCK_COUNT = 50


@dataclass(frozen=True)
class Scores:
    """A network's logits for some images of a data set."""

    data: Dataset
    indices: Array
    logits: Array  # (image, class)
    custom_metrics: Mapping[str, CustomMetricSpec] = field(default_factory=dict)

    @functools.cached_property
    def _top_log_probabilities(self) -> Array:
        """Each image's largest log-probability."""
        values = self.logits.T.copy()  # NumPy reduces short rows slowly
        with np.errstate(all="ignore"):  # a diverged network's logits are infinite
            values -= values.max(axis=0)
        result: Array = -np.log(np.exp(values, out=values).sum(axis=0, dtype=np.float64))
        return result

    @functools.cached_property
    def _outputs(self) -> Predictions:
        labels, predictions = self.data.labels[self.indices], self.logits.argmax(axis=1)
        rows = np.arange(len(labels))
        with np.errstate(invalid="ignore"):
            margins = self.logits[rows, predictions].astype(np.float64) - self.logits[rows, labels]
        return Predictions(labels, predictions, margins - self._top_log_probabilities)

    def compute_metrics(self, split_name: str) -> dict[str, float]:
        """Return every registered and custom metric of `val` or `test`, by its full name."""
        metrics = {
            metric.name: float(metric.score_images(self._outputs).mean())
            for metric in list_metrics()
            if metric.split == split_name and metric.score_images and not metric.is_derived
        }
        if not math.isfinite(metrics[f"{split_name}_loss"]):
            return metrics  # the trial has diverged
        for name in self.custom_metrics:
            value = self._bind_custom_metric(name)(np.arange(len(self.indices)))
            if not math.isfinite(value):
                raise UserError(f"metrics.{name} returned {value}; it must return a finite number")
            metrics[f"{split_name}_{name}"] = value
        return metrics

    def collect_predictions(self, split_name: str) -> Arrays:
        """Return each image's label, predicted class and loss; and custom metrics' pseudovalues."""
        labels, predictions, losses = self._outputs
        class_type = np.min_scalar_type(self.logits.shape[1] - 1)
        arrays = {
            f"{split_name}_labels": labels.astype(class_type),
            f"{split_name}_predictions": predictions.astype(class_type),
            f"{split_name}_losses": losses.astype(np.float32),
        }
        for name in self.custom_metrics:
            # A metric may be undefined without one block; its interval then covers seeds only.
            with contextlib.suppress(ValueError, ZeroDivisionError):
                values = compute_pseudovalues(self._bind_custom_metric(name), len(labels))
                arrays[f"{split_name}_{name}.pseudovalues"] = np.asarray_chkfinite(values)
        return arrays

    def collect_mistakes(self) -> Arrays:
        """Return the confusion counts, and the most confident of the wrong predictions."""
        labels, predictions, _ = self._outputs
        confidence = self._top_log_probabilities
        wrong = np.flatnonzero(predictions != labels)
        worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:MAX_MISTAKES]]
        confusion = np.zeros((self.logits.shape[1],) * 2, np.int32)  # (label, prediction)
        np.add.at(confusion, (labels, predictions), 1)
        return {
            "confusion": confusion,
            "images": self.data.images[self.indices[worst]],
            "labels": labels[worst],
            "answers": predictions[worst],
            "confidence": np.exp(confidence[worst]),
        }

    def _bind_custom_metric(self, name: str) -> Callable[[Array], float]:
        """Return the metric as a function of indices into these images."""
        metric = self.custom_metrics[name]
        function, (labels, outputs, _) = load_function(metric), self._outputs
        if metric.input == "probabilities":
            shifted = self.logits.astype(np.float64) - self.logits.max(axis=1, keepdims=True)
            outputs = np.exp(shifted + self._top_log_probabilities[:, None])
        return lambda indices: float(function(labels[indices], outputs[indices]))


def compute_pseudovalues(compute_score: Callable[[Array], float], image_count: int) -> Array:
    """Return jackknife pseudovalues, which stand in for per-image values in an interval.

    Each leaves out one random block of images. The blocks depend only on `image_count`, so that
    the values of two trials are paired.
    """
    block_count = min(image_count, JACKKNIFE_BLOCK_COUNT)
    blocks = np.random.RandomState(0).permutation(image_count) % block_count
    score = compute_score(np.arange(image_count))
    partial = np.array([compute_score(np.flatnonzero(blocks != x)) for x in range(block_count)])
    return np.asarray(block_count * score - (block_count - 1) * partial, np.float32)
