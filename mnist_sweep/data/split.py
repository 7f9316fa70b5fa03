"""Stratified splits and folds, in which the copies of an image stay together."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mnist_sweep.messages import UserError, format_count
from mnist_sweep.spec.dataset import SplitSpec

if TYPE_CHECKING:
    from mnist_sweep.data.dataset import Array, Dataset


@dataclass(frozen=True)
class Split:
    """Ascending indices into `Dataset.images`."""

    train: "Array"
    val: "Array"
    test: "Array"


def find_originals(images: Collection["Array"]) -> "Array":
    """Return for each image the index of the first image that has the same pixels."""
    first_indices: dict[bytes, int] = {}
    digests = (hashlib.sha256(image.tobytes()).digest() for image in images)
    originals = (first_indices.setdefault(digest, index) for index, digest in enumerate(digests))
    return np.fromiter(originals, np.int64, len(images))


def create_split(data: "Dataset", split_spec: SplitSpec) -> Split:
    """Split `data`. A supplied image that an earlier split also has is in none of the results.

    Folds pool the supplied validation images with the training images.
    """
    indices = np.arange(len(data.labels))
    originals = data.originals if split_spec.deduplicate else indices
    test_start = len(indices) - data.test_count
    pool, test = indices[:test_start], indices[test_start:]
    test = test[originals[test] >= test_start]
    if split_spec.fold_count:
        folds = _assign_folds(data, originals[pool], split_spec.fold_count)
        is_held_out = folds == split_spec.fold_index
    elif data.supplied_val_count:
        val_start = test_start - data.supplied_val_count
        val = pool[originals[pool] >= val_start]
        if not len(val):
            raise UserError(
                f"{data.name}: every validation image is a copy of a training image; "
                "set dataset.merge_validation=true to hold out val_fraction of them instead"
            )
        return Split(pool[:val_start], val, test)
    else:
        is_held_out = _select_fraction(data, originals[pool], split_spec.val_fraction)
    return Split(pool[~is_held_out], pool[is_held_out], test)


def _select_fraction(data: "Dataset", originals: "Array", val_fraction: float) -> "Array":
    """Return a mask of the validation images. A group is an image with its copies."""
    first_indices, groups, sizes = np.unique(originals, return_inverse=True, return_counts=True)
    order = _order_groups(data.labels[first_indices], sizes)
    prefix_sizes = np.append(0, sizes[order].cumsum())
    group_count = np.abs(prefix_sizes - round(len(originals) * val_fraction)).argmin()
    if val_fraction and group_count in (0, len(order)):
        split_name = "training" if group_count else "validation"
        raise UserError(
            f"val_fraction={val_fraction}: leaves no {split_name} image of "
            f"{data.name}'s {len(originals):,}"
        )
    return np.isin(groups, order[:group_count])


def _order_groups(labels: "Array", sizes: "Array") -> "Array":
    """Return a shuffled order in which every prefix has the classes in proportion."""
    quantiles = np.empty(len(labels))
    generator = np.random.RandomState(0)  # the only generator whose stream NumPy never changes
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        members = members[generator.permutation(len(members)).argsort()]
        quantiles[members] = (sizes[members].cumsum() - sizes[members] / 2) / sizes[members].sum()
    return np.argsort(quantiles, kind="stable")


def _assign_folds(data: "Dataset", originals: "Array", fold_count: int) -> "Array":
    """Return each image's fold. Groups are assigned round-robin, by class and then by size."""
    first_indices, groups, sizes = np.unique(originals, return_inverse=True, return_counts=True)
    labels = data.labels[first_indices]
    class_counts = np.bincount(labels, minlength=len(data.classes))
    if class_counts.min() < fold_count:
        raise UserError(
            f"folds={fold_count}: every fold needs an image of each class, but the class "
            f"{data.classes[class_counts.argmin()]} of {data.name} has only "
            f"{format_count(int(class_counts.min()), 'distinct training image')}"
        )
    shuffled = np.random.RandomState(0).permutation(len(labels))
    folds = np.empty(len(labels), np.int64)
    folds[np.lexsort((shuffled, sizes, labels))] = np.arange(len(labels)) % fold_count
    return folds[groups]
