"""A setting's results for each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnist_sweep.analysis.intervals import MAX_IMAGE_SEEDS
from mnist_sweep.analysis.metrics import group_by_seed
from mnist_sweep.analysis.settings import Setting

MIN_IMBALANCE_RATIO = 3  # of the largest class to the smallest


@dataclass(frozen=True)
class ClassResults:
    """The classes that occur in a split. Each array is (class,)."""

    names: list[str]
    image_counts: NDArray[Any]
    recalls: NDArray[Any]  # averaged over seeds

    @property
    def imbalance_ratio(self) -> float:
        return float(self.image_counts.max() / self.image_counts.min())

    @property
    def is_imbalanced(self) -> bool:
        return self.imbalance_ratio >= MIN_IMBALANCE_RATIO

    @property
    def majority_rate(self) -> float:
        """The accuracy of always predicting the largest class."""
        return float(self.image_counts.max() / self.image_counts.sum())


def compute_class_results(setting: Setting, split_name: str) -> ClassResults | None:
    """Return the recalls on `val` or `test`; None if the setting has no predictions there."""
    seeds = list(group_by_seed(setting.complete_trials).values())[:MAX_IMAGE_SEEDS]
    stored = [setting.load_predictions(x.id, split_name) for folds in seeds for x in folds]
    if not stored or not all(stored):
        return None
    labels = np.concatenate([arrays[f"{split_name}_labels"] for arrays in stored])
    predictions = np.concatenate([arrays[f"{split_name}_predictions"] for arrays in stored])
    repeat_count = len(seeds) if split_name == "val" else len(stored)  # folds share the test set
    label_counts = np.bincount(labels)
    present = np.flatnonzero(label_counts)
    correct_counts = np.bincount(labels, predictions == labels)
    class_names = setting.trials[0].data.classes
    return ClassResults(
        names=[class_names[label] for label in present],
        image_counts=label_counts[present] // repeat_count,
        recalls=correct_counts[present] / label_counts[present],
    )
