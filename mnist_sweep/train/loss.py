"""The class statistics that losses use. Imports no torch, so that every engine can share it."""

import numpy as np

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.training import CrossEntropySpec
from mnist_sweep.spec.trial import TrialSpec


def count_classes(spec: TrialSpec, data: Dataset) -> Array:
    """Return the number of training images of each class."""
    labels = data.labels[data.split(spec.split_spec).train]
    return np.bincount(labels, minlength=len(data.classes))


def compute_balanced_weights(class_counts: Array) -> Array:
    """Return float32 weights under which each class has the same total; 0 for an absent class."""
    mean_count = class_counts.sum() / np.count_nonzero(class_counts)
    weights = np.where(class_counts > 0, mean_count / np.maximum(class_counts, 1), 0)
    return weights.astype(np.float32)


def compute_class_weights(spec: TrialSpec, data: Dataset) -> Array | None:
    """Return the `weight` argument of `cross_entropy` for `spec.loss`."""
    if isinstance(spec.loss, CrossEntropySpec) and spec.loss.class_weight == "balanced":
        return compute_balanced_weights(count_classes(spec, data))
    return None
