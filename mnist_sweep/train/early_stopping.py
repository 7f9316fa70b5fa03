"""Early stopping, with validation scores that do not profit from the choice of the epoch.

The best of several noisy epochs scores higher on the images that chose it than on new ones. So the
rule runs three times. On all validation images, it chooses the weights to save. On each half, it
chooses the epoch whose logits score the other half (cross-fitting).
"""

import dataclasses
import zlib

import numpy as np

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.state import Arrays, TrainingState
from mnist_sweep.spec.training import BestEpochSpec

STATE_KEY = "early_stopping"
LOGITS_KEY, WEIGHTS_PREFIX = f"{STATE_KEY}/logits", f"{STATE_KEY}/weights/"


@dataclasses.dataclass
class _Selection:
    """The best epoch so far on some of the validation images."""

    epoch: int = 0
    score: float = 0.0

    def update(self, epoch: int, score: float, patience: int) -> bool:
        """Record the `score` of `epoch`, and return whether it is the new best."""
        is_running = epoch - self.epoch <= patience
        is_best = epoch == 1 or (is_running and score > self.score)
        if is_best:
            self.epoch, self.score = epoch, score
        return is_best


class EarlyStopping:
    def __init__(self, spec: BestEpochSpec, labels: Array, is_first_half: Array) -> None:
        """`labels` and `is_first_half` have a value for each validation image."""
        self._spec, self._labels = spec, labels
        self._halves = is_first_half, ~is_first_half
        self._selections = [_Selection() for _ in range(3)]  # on all images, then on each half
        self.best_weights: Arrays = {}  # the caller sets them when `update` returns True
        self.cross_fitted_logits = np.empty(0, np.float32)

    @property
    def best_epoch(self) -> int:
        return self._selections[0].epoch

    def update(self, epoch: int, logits: Array) -> bool:
        """Record the validation `logits` of `epoch`, and return whether it is the best so far."""
        if epoch == 1:
            self.cross_fitted_logits = logits.copy()
        scores = self._score_images(logits)
        overall, *half_selections = self._selections
        for selection, half in zip(half_selections, self._halves, strict=True):
            if selection.update(epoch, float(scores[half].sum()), self._spec.patience):
                self.cross_fitted_logits[~half] = logits[~half]
        return overall.update(epoch, float(scores.sum()), self._spec.patience)

    def should_stop(self, epoch: int) -> bool:
        """Return whether all three selections have gone `patience` epochs without improvement."""
        return all(epoch - selection.epoch >= self._spec.patience for selection in self._selections)

    def add_to_state(self, state: TrainingState) -> TrainingState:
        arrays = {LOGITS_KEY: self.cross_fitted_logits.copy()}
        if state.weights is not self.best_weights:
            arrays |= {WEIGHTS_PREFIX + name: array for name, array in self.best_weights.items()}
        selections = [[selection.epoch, selection.score] for selection in self._selections]
        return dataclasses.replace(
            state,
            optimizer_state=state.optimizer_state | arrays,
            metadata=state.metadata | {STATE_KEY: selections},
        )

    def take_from_state(self, state: TrainingState) -> TrainingState:
        """Restore what `add_to_state` added, and return the rest of `state`."""
        arrays, metadata = dict(state.optimizer_state), dict(state.metadata)
        self._selections = [_Selection(*values) for values in metadata.pop(STATE_KEY)]
        self.cross_fitted_logits = arrays.pop(LOGITS_KEY).copy()
        self.best_weights = {
            name: arrays.pop(WEIGHTS_PREFIX + name, array) for name, array in state.weights.items()
        }
        return dataclasses.replace(state, optimizer_state=arrays, metadata=metadata)

    def _score_images(self, logits: Array) -> Array:
        """Return each image's correctness or log-likelihood, so that higher is better."""
        if self._spec.kind == "val_acc":
            return np.asarray(logits.argmax(axis=1) == self._labels)
        label_logits = logits[np.arange(len(logits)), self._labels]
        return np.asarray(label_logits - np.logaddexp.reduce(logits, axis=1, dtype=np.float64))


def split_halves(data: Dataset, indices: Array) -> Array:
    """Return a mask of half of each class among `indices`. Copies of an image are on one side."""
    keys = [(data.labels[index], zlib.crc32(data.images[index].tobytes())) for index in indices]
    _, ranks = np.unique(keys, axis=0, return_inverse=True)
    is_first_half: Array = ranks.ravel() % 2 == 0
    return is_first_half
