"""Stores arrays, tensors or a torch `Dataset` as a file, for workers and `resume` to read."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.files import SPLIT_NAMES, get_split_name
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.data.validation import build_dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec, SplitSpec
from mnist_sweep.spec.identity import compute_digest
from mnist_sweep.store.files import write_atomically


def save_dataset(data: Any, directory: Path) -> Path:
    """Validate `data`, write it as an npz file in `directory`, and return the file's path.

    Args:
        data: A pair `(images, labels)` of arrays or tensors; a torch `Dataset` of such pairs; or
            a mapping from `train`, `val` and `test` to either.

    Returns:
        A path that depends only on the content, so that saving again writes nothing.
    """
    splits = {}
    for key, value in (data if isinstance(data, Mapping) else {"train": data}).items():
        split_name = get_split_name(str(key))
        if split_name is None or split_name in splits:
            raise UserError(f"data has the key {key!r}; expected train, val and test, once each")
        source = f"data[{key!r}]" if isinstance(data, Mapping) else "data"
        splits[split_name] = _convert_split(source, value)
    if not splits:
        raise UserError("data is empty; expected (images, labels) or a torch Dataset")
    dataset = build_dataset("data", "", splits, ReaderSpec())
    path = directory / f"data-{compute_digest([dataset.fingerprint, dataset.classes])[:8]}.npz"
    if not path.exists():
        arrays: dict[str, Any] = {"classes": np.array(dataset.classes)}
        split = dataset.split(SplitSpec(0, deduplicate=False))
        for split_name in SPLIT_NAMES:
            indices = getattr(split, split_name)
            arrays[f"x_{split_name}"] = dataset.images[indices].transpose(0, 2, 3, 1)
            arrays[f"y_{split_name}"] = dataset.labels[indices]
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, buffer.getvalue())
    return path


def _convert_split(source: str, value: Any) -> RawSplit:
    try:
        if isinstance(value, tuple | list) and len(value) == 2:
            return RawSplit(source, _convert_to_array(value[0]), _convert_to_array(value[1]))
        items = (value[i] for i in range(len(value))) if hasattr(value, "__len__") else value
        images, labels = zip(*items, strict=True)
        image_array, label_array = _convert_to_array(images), _convert_to_array(labels)
    except (TypeError, ValueError, KeyError, NotImplementedError) as error:
        raise UserError(
            f"{source}: expected (images, labels), or a torch Dataset of (image, label) pairs "
            f"whose images have one shape; got {type(value).__name__} ({error})"
        ) from None
    classes = getattr(getattr(value, "dataset", value), "classes", ())  # a `Subset` has `dataset`
    if not np.isin(label_array, np.arange(len(classes))).all():
        classes = ()  # the labels are not indices into it
    return RawSplit(source, image_array, label_array, [str(name) for name in classes])


def _convert_to_array(value: Any) -> Array:
    if isinstance(value, tuple | list):
        return np.stack([_convert_to_array(item) for item in value])
    if hasattr(value, "detach"):  # a tensor, on any device
        value = value.detach().cpu()
    array: Array = np.atleast_1d(value)
    return array.astype(str) if array.dtype == object else array  # such as a pandas column of names
