"""From any reader's splits to a `Dataset`. Every format gets the same checks and conversions."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from mnist_sweep.data import pixels
from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.data.decoding import DecodedImages, decode_images
from mnist_sweep.data.files import SPLIT_NAMES, get_natural_key
from mnist_sweep.data.image_files import convert_to_array
from mnist_sweep.data.limits import check_data_size
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.dataset import ReaderSpec


def build_dataset(
    name: str,
    format: str,
    splits: Mapping[str, RawSplit],
    spec: ReaderSpec,
    *,
    share_scale: bool = True,
) -> Dataset:
    """Validate `splits`, and convert them. `share_scale` is passed to `decode_images`."""
    notices = [notice for split in splits.values() for notice in split.notices]
    if "train" not in splits:
        split_name, split = next(iter(splits.items()))
        raise UserError(f"{split.source}: is a {split_name} split, and there is no training split")
    labeled: dict[str, RawSplit] = {}
    for split_name in filter(splits.__contains__, SPLIT_NAMES):
        split = splits[split_name]
        if split_name == "train" or (len(split.images) and split.labels is not None):
            labeled[split_name] = split
        elif len(split.images):
            notices.append(f"{split.source} has no labels and is left out; `predict` reads it.")

    label_names = {split_name: get_label_names(split) for split_name, split in labeled.items()}
    classes = _list_classes(labeled["train"], label_names["train"])
    labels = [
        index_labels(split.source, label_names[split_name], classes)
        for split_name, split in labeled.items()
    ]
    class_counts = np.bincount(labels[0])
    if class_counts.min() == 1 and np.median(class_counts) >= 5:  # often a mistyped label
        notices.append(f"The class {classes[class_counts.argmin()]!r} has only 1 training image.")
    decoded = _convert_images(list(labeled.values()), spec, share_scale)
    val_count = 0 if spec.merge_validation else len(label_names.get("val", ()))
    return Dataset(
        name,
        np.ascontiguousarray(decoded.images),
        np.concatenate(labels),
        classes,
        test_count=len(label_names.get("test", ())),
        supplied_val_count=val_count,
        format=format,
        white_level=decoded.white_level,
        notices=(*notices, *decoded.notices),
    )


def get_label_names(split: RawSplit) -> Array:
    """Return the class name of each image of a labeled split."""
    source, labels = split.source, split.labels
    if not len(split.images):
        raise UserError(f"{source}: has no images")
    if labels is None:
        advice = "only `predict` reads unlabeled data"
        if not isinstance(split.images, np.ndarray):
            advice = (
                "give each class a directory, or list the images and their labels in a CSV file"
            )
        raise UserError(f"{source}: has no labels; {advice}")
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise UserError(f"{source}: the labels have several columns, but are not one-hot")
        labels = labels.argmax(axis=1)
    labels = labels.ravel()
    if len(labels) != len(split.images):
        raise UserError(f"{source}: has {len(split.images):,} images but {len(labels):,} labels")
    if labels.dtype.kind in "SU":
        return labels.astype(str)
    if labels.dtype.kind not in "buif":
        raise UserError(f"{source}: the labels must be integers or names, not {labels.dtype}")
    is_valid = np.isfinite(labels) & (labels == np.floor(labels))
    if split.classes:
        is_valid &= (labels >= 0) & (labels < len(split.classes))
    if not is_valid.all():
        index = is_valid.argmin()
        raise UserError(f"{source}: image {index} has the label {labels[index]}, which is no class")
    integers = labels.astype(np.int64)
    return np.array(split.classes)[integers] if split.classes else integers.astype(str)


def _list_classes(split: RawSplit, label_names: Array) -> tuple[str, ...]:
    """Return the classes that occur, in the format's own order, or else in natural order."""
    names = set(np.unique(label_names).tolist())
    if len(names) < 2:
        raise UserError(f"{split.source}: has only the class {min(names)}; expected 2 or more")
    if split.classes:
        return tuple(name for name in dict.fromkeys(split.classes) if name in names)
    if all(re.fullmatch(r"-?[0-9]+", name) for name in names):
        return tuple(sorted(sorted(names), key=int))
    return tuple(sorted(sorted(names), key=get_natural_key))


def index_labels(source: str, label_names: Array, classes: tuple[str, ...]) -> Array:
    """Return the index in `classes` of each name."""
    names, inverse = np.unique(label_names, return_inverse=True)
    indices = {name: index for index, name in enumerate(classes)}
    if unknown_names := [name for name in names.tolist() if name not in indices]:
        raise UserError(
            f"{source}: has the class {unknown_names[0]}, which the training data lacks; "
            f"{format_suggestion(unknown_names[0], classes)}"
        )
    return np.array([indices[name] for name in names.tolist()], np.int64)[inverse]


def _convert_images(splits: list[RawSplit], spec: ReaderSpec, share_scale: bool) -> DecodedImages:
    if isinstance(splits[0].images, np.ndarray):
        return convert_arrays({split.source: np.asarray(split.images) for split in splits}, spec)
    sources = list(itertools.chain.from_iterable(split.images for split in splits))
    decoded = decode_images(sources, spec.size, share_scale=share_scale)
    return decoded._replace(images=decoded.images.swapaxes(2, 3)) if spec.transpose else decoded


def convert_arrays(
    arrays: Mapping[str, Array], spec: ReaderSpec, white_level: float | None = None
) -> DecodedImages:
    """Concatenate arrays of pixels, keyed by their source, as uint8 (image, channel, y, x).

    Args:
        white_level: The value that becomes 255. By default it is measured.
    """
    arrays = {key: pixels.convert_layout(key, array, spec.shape) for key, array in arrays.items()}
    first_source, first_array = next(iter(arrays.items()))
    for source, array in arrays.items():
        if array.shape[1:] != first_array.shape[1:]:
            raise UserError(
                f"{source}: has images of the shape {array.shape[1:]}, "
                f"but {first_source} has {first_array.shape[1:]}"
            )
    white_level = white_level or pixels.measure_white_level(arrays)
    images = np.concatenate([pixels.convert_scale(x, white_level) for x in arrays.values()])
    notices = []
    is_emnist = "emnist" in re.findall("[a-z]+", Path(first_source).name.lower())
    if is_emnist and spec.transpose is None:
        notices.append("EMNIST's images are transposed back; dataset.transpose=false keeps them.")
    if spec.transpose or notices:
        images = images.swapaxes(2, 3)
    if spec.size:
        images = resize_images(images, (images.shape[1], spec.size, spec.size))
    return DecodedImages(images, white_level if white_level > 255 else None, notices)


def resize_images(images: Array, shape: tuple[int, ...]) -> Array:
    """Resize uint8 (image, channel, y, x) to `shape`, which is (channels, height, width)."""
    check_data_size(f"{len(images):,} resized images", len(images) * int(np.prod(shape)))
    return np.stack([convert_to_array(convert_to_image(image), shape) for image in images])


def convert_to_image(array: Array) -> Image.Image:
    """Convert uint8 (channel, y, x) to mode L or RGB."""
    return Image.fromarray(array[0] if len(array) == 1 else array.transpose(1, 2, 0))
