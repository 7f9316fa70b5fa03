"""The built-in scores of a classifier, each as per-image values whose mean is the score.

For a score that is no mean over images, an image's value is the score plus its influence: the
derivative of the score with respect to the image's weight. The spread of these values then gives
the score's sampling error, exactly as that of correct and incorrect predictions does for accuracy.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Predictions(NamedTuple):
    """One trial's outputs on one split. Each array is (image,)."""

    labels: NDArray[Any]
    predictions: NDArray[Any]  # the class with the highest logit
    losses: NDArray[Any]  # cross-entropy


def score_accuracy(outputs: Predictions) -> NDArray[Any]:
    return np.asarray(outputs.predictions == outputs.labels)


def score_error_percent(outputs: Predictions) -> NDArray[Any]:
    return np.asarray(np.float32(100) * ~score_accuracy(outputs))


def score_loss(outputs: Predictions) -> NDArray[Any]:
    return outputs.losses


def score_balanced_accuracy(outputs: Predictions) -> NDArray[Any]:
    """The mean recall of the classes that occur among the labels."""
    labels, is_correct = outputs.labels, score_accuracy(outputs)
    label_counts = np.bincount(labels)
    is_present = label_counts > 0
    recalls = np.bincount(labels, is_correct) / label_counts.clip(1)
    weights = len(labels) / (is_present.sum() * label_counts.clip(1))
    influences = weights[labels] * (is_correct - recalls[labels])
    return np.asarray(recalls[is_present].mean() + influences)


def score_macro_f1(outputs: Predictions) -> NDArray[Any]:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    labels, predictions, is_correct = outputs.labels, outputs.predictions, score_accuracy(outputs)
    class_count = int(max(labels.max(), predictions.max())) + 1
    # F1 = 2 * true positives / (labels + predictions), for each class
    totals = np.bincount(np.concatenate([labels, predictions]), minlength=class_count)
    is_present = totals > 0
    f1_scores = 2 * np.bincount(labels, is_correct, class_count) / totals.clip(1)
    weights = len(labels) / (is_present.sum() * totals.clip(1))
    penalties = weights * f1_scores
    influences = 2 * is_correct * weights[labels] - penalties[labels] - penalties[predictions]
    return np.asarray(f1_scores[is_present].mean() + influences)
