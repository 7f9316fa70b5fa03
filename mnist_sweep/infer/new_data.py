"""Reads data that a trial was not trained on, for `predict` and `evaluate`."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mnist_sweep.data.archive import restore_archive_path
from mnist_sweep.data.dataset import Array
from mnist_sweep.data.decoding import report_progress
from mnist_sweep.data.files import find_archive
from mnist_sweep.data.load import load_trial_data
from mnist_sweep.data.published import SOURCES, has_published_classes
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.data.readers.registry import open_splits
from mnist_sweep.data.split import find_originals
from mnist_sweep.data.validation import (
    convert_arrays,
    convert_to_image,
    get_label_names,
    index_labels,
)
from mnist_sweep.infer.inputs import BlankImageError, preprocess_image, read_image
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.spec.dataset import ReaderSpec
from mnist_sweep.spec.trial import TrialSpec


@contextlib.contextmanager
def open_new_split(
    spec: TrialSpec, path: Path, reader_spec: ReaderSpec
) -> Iterator[tuple[RawSplit, Array]]:
    """Yield one split at `path`, and its images as the trial's network needs them.

    Of a directory, that is the test split, or else the validation split, or else the only one.
    """
    if isinstance(spec.dataset, ReaderSpec):  # new rows have the layout of the training data
        reader_spec = dataclasses.replace(
            reader_spec, shape=reader_spec.shape or spec.dataset.shape
        )
    if not (path.exists() or find_archive(path)):
        raise UserError(f"{path}: no such file or directory")
    with open_splits(path, reader_spec) as (_, splits):
        nonempty = [splits[x] for x in ("test", "val", "train") if x in splits]
        nonempty = [split for split in nonempty if len(split.images)]
        if not nonempty:
            raise UserError(f"{path}: has no images")
        # A training file brings the other splits beside it, but here the named file is meant.
        split = next((x for x in nonempty if _is_from_file(x, path)), nonempty[0])
        images, notices = _read_images(spec, split, reader_spec)
        for notice in *split.notices, *notices:
            print_notice(restore_archive_path(notice, path))
        yield split, images


def _read_images(
    spec: TrialSpec, split: RawSplit, reader_spec: ReaderSpec
) -> tuple[Array, list[str]]:
    """Return the network's inputs, and notices. Arrays of its shape are not preprocessed."""
    sources = split.images
    notices: list[str] = []
    if isinstance(sources, np.ndarray):
        arrays = {split.source: sources}
        sources, _, notices = convert_arrays(arrays, reader_spec, spec.info.white_level)
        if sources.shape[1:] == spec.info.shape:
            return sources, notices
    images = np.zeros((len(sources), *spec.info.shape), np.uint8)
    for index in report_progress(range(len(sources))):
        try:
            if isinstance(source := sources[index], np.ndarray):
                name = f"{split.source}, image {index}"
                images[index] = preprocess_image(spec, convert_to_image(source), name)
            else:
                images[index] = read_image(spec, source)
        except BlankImageError as error:
            notices.append(f"{error}, so the network gets a black image.")
    return images, notices


def _is_from_file(split: RawSplit, path: Path) -> bool:
    return path.is_file() and split.source.startswith(str(path))


def map_labels(split: RawSplit, classes: tuple[str, ...]) -> Array:
    """Return the index in `classes` of each image's label, which is matched by name.

    For a published data set, whose files have numbers in place of names, the index matches too.
    """
    names, inverse = np.unique(get_label_names(split), return_inverse=True)
    aliases = {_normalize_name(name): name for name in classes}
    if has_published_classes(classes):
        aliases |= {str(index): name for index, name in enumerate(classes)}
    matched = [x if x in classes else aliases.get(_normalize_name(x), x) for x in names.tolist()]
    return index_labels(split.source, np.array(matched), classes)[inverse]


def _normalize_name(name: str) -> str:
    """A directory may be named `07` where a table has 7."""
    return re.sub(r"^0+(?=[0-9]+$)", "", name)


def find_seen_images(spec: TrialSpec, images: Array) -> Array:
    """Return a mask of the `images` that the trial has as training or validation images.

    Raises:
        UserError: The trial's data is not on disk, or has changed.
    """
    source = SOURCES.get(spec.info.name) if spec.dataset.kind in ("auto", *SOURCES) else None
    if source and source.list_missing_files():
        raise UserError(f"{source.name} is not on disk")
    data = load_trial_data(spec.dataset, spec.info.fingerprint)
    seen = data.images[: len(data.images) - data.test_count]
    originals = find_originals([*seen, *images])
    return originals[len(seen) :] < len(seen)
