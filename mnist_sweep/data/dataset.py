"""A data set in memory."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnist_sweep.data.split import Split, create_split, find_originals
from mnist_sweep.spec.dataset import DataInfo, SplitSpec

__all__ = ["Array", "ChannelStatistics", "Dataset", "Split"]

Array = NDArray[Any]
ChannelStatistics = tuple[tuple[float, ...], tuple[float, ...]]  # each channel's mean and std


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    images: Array  # uint8 (image, channel, y, x): training, supplied validation, then test images
    labels: Array  # int64 (image,)
    classes: tuple[str, ...]
    test_count: int
    supplied_val_count: int = 0
    published_statistics: ChannelStatistics | None = None
    format: str = ""
    white_level: float | None = None  # in 16-bit and float images, the value that became 255
    notices: tuple[str, ...] = ()  # what the reader inferred or left out

    @functools.cached_property
    def fingerprint(self) -> str:
        layout = (self.images.shape, self.supplied_val_count, self.test_count)
        digest = hashlib.sha256(repr(layout).encode())
        digest.update(self.images.data)
        digest.update(self.labels.astype("<i8").data)
        return digest.hexdigest()[:16]

    @functools.cached_property
    def nonzero_count(self) -> int:
        return int(np.count_nonzero(self.images))

    @functools.cached_property
    def originals(self) -> Array:
        """For each image, the index of the first image that has the same pixels."""
        return find_originals(self.images)

    @functools.cached_property
    def _splits(self) -> dict[SplitSpec, Split]:
        return {}

    # Equal by content, so that what engines derive from a data set outlives one copy of it.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dataset) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def split(self, split_spec: SplitSpec) -> Split:
        """Return the split, which is the same for every seed. Callers must not modify it."""
        if split_spec not in self._splits:
            self._splits[split_spec] = create_split(self, split_spec)
        return self._splits[split_spec]

    def describe(self, split_spec: SplitSpec) -> DataInfo:
        split = self.split(split_spec)
        fold_indices = range(split_spec.fold_count or 0)
        fold_specs = [split_spec._replace(fold_index=index) for index in fold_indices]
        # Folds share their constants, so that they are trials of one setting.
        measured = np.union1d(split.train, split.val) if fold_specs else split.train
        mean, std = self.published_statistics or self._compute_statistics(measured)
        return DataInfo(
            name=self.name,
            fingerprint=self.fingerprint,
            shape=self.images.shape[1:],
            classes=self.classes,
            mean=mean,
            std=std,
            train_count=len(split.train),
            val_count=len(split.val),
            test_count=len(split.test),
            density=round(self.nonzero_count / self.images.size, 4),
            fold_sizes=tuple(len(self.split(fold_spec).val) for fold_spec in fold_specs),
            format=self.format,
            white_level=self.white_level,
            is_deduplicated=any(map(self._is_changed_by_duplicates, fold_specs or [split_spec])),
            excluded_count=len(self.labels) - len(split.train) - len(split.val) - len(split.test),
        )

    def _is_changed_by_duplicates(self, split_spec: SplitSpec) -> bool:
        if np.array_equal(self.originals, np.arange(len(self.labels))):
            return False
        split, plain = self.split(split_spec), self.split(split_spec._replace(deduplicate=False))
        return not (np.array_equal(split.val, plain.val) and np.array_equal(split.test, plain.test))

    def _compute_statistics(self, indices: Array) -> ChannelStatistics:
        """Compute them from histograms of chunks, which avoids a float copy of the images."""
        levels, means, stds = np.arange(256) / 255, [], []
        for channel in range(self.images.shape[1]):
            counts = sum(
                np.bincount(self.images[chunk, channel].ravel(), minlength=256)
                for chunk in np.array_split(indices, 64)
            )
            mean = float(np.average(levels, weights=counts))
            std = float(np.average((levels - mean) ** 2, weights=counts)) ** 0.5
            means.append(round(mean, 4))
            stds.append(round(std, 4) or 1.0)
        return tuple(means), tuple(stds)
