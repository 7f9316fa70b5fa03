"""NumPy archives with Keras's keys (`x_train`), MedMNIST's (`train_images`), or one pair."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.files import (
    SPLIT_PATTERN,
    find_split_files,
    get_split_name,
    select_split_files,
)
from mnist_sweep.data.limits import check_data_size
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec

_FILE_PATTERN = re.compile(r"\.npz$", re.I)
_ROLES = {
    **dict.fromkeys(("x", "images", "image", "imgs", "data", "inputs", "arr_0"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target", "arr_1"), "labels"),
}
_CLASSES_KEY = "classes"


class NpzReader:
    name = "npz"
    description = "npz"

    def can_read(self, path: Path) -> bool:
        return bool(find_split_files(path, _FILE_PATTERN))

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        # `dataset=npz` reads only the named file, as it did in format 1.
        is_alone = spec.format and path.is_file()
        files = {"train": path} if is_alone else select_split_files(path, _FILE_PATTERN)
        splits: dict[str, RawSplit] = {}
        for split_name, file in files.items():
            splits = _read_file(file, split_name) | splits
        return splits


def _read_file(path: Path, default_split: str) -> dict[str, RawSplit]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_data_size(path, sum(member.file_size for member in archive.infolist()))
        with np.load(path) as file:
            return _read_arrays(path, file, default_split)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path}: not a valid npz file ({error})") from None


def _read_arrays(path: Path, file: Mapping[str, Array], default_split: str) -> dict[str, RawSplit]:
    keys = _group_keys(list(file), default_split)
    if not any("images" in roles for roles in keys.values()):
        raise UserError(
            f"{path}: has the keys {', '.join(file)}; expected x_train and y_train, "
            "train_images and train_labels, or images and labels"
        )
    used_keys = [key for roles in keys.values() for key in roles.values()]
    unused_keys = [key for key in file if key not in (*used_keys, _CLASSES_KEY)]
    notices = [f"{path}: {', '.join(unused_keys)} left out."] if unused_keys else []
    splits = {}
    for split_name, roles in keys.items():
        if "images" not in roles:
            raise UserError(f"{path}: has {roles['labels']}, but no images for that split")
        images = _read_array(path, file, roles["images"])
        labels, classes = _read_labels(path, file, roles.get("labels"))
        source = f"{path} ({', '.join(roles.values())})"
        splits[split_name] = RawSplit(source, images, labels, classes, notices=notices)
        notices = []
    return splits


def _group_keys(keys: list[str], default_split: str) -> dict[str, dict[str, str]]:
    """Return the keys by split and then by role, which is `images` or `labels`."""
    groups: dict[str, dict[str, str]] = {}
    for key in sorted(keys, key=len):  # `y_train` takes precedence over `train_labels`
        if role := _ROLES.get(SPLIT_PATTERN.sub("", key).strip("_- ").lower()):
            groups.setdefault(get_split_name(key) or "", {}).setdefault(role, key)
    unsplit_roles = groups.pop("", {})
    if "images" in unsplit_roles:
        groups.setdefault(default_split, unsplit_roles)
    return groups


def _read_labels(
    path: Path, file: Mapping[str, Array], key: str | None
) -> tuple[Array | None, list[str]]:
    if key is None:
        return None, []
    labels = _read_array(path, file, key)
    if labels.dtype.kind in "SU":  # stored fingerprints depend on this order of the classes
        names, indices = np.unique(labels.astype(str).ravel(), return_inverse=True)
        return indices, names.tolist()
    if _CLASSES_KEY in file:
        names = _read_array(path, file, _CLASSES_KEY).astype(str).ravel()
        if np.isin(labels, np.arange(len(names))).all():
            return labels, names.tolist()
    return labels, []


def _read_array(path: Path, file: Mapping[str, Array], key: str) -> Array:
    try:
        return np.atleast_1d(file[key])
    except ValueError:  # NumPy's own message advises to allow pickles
        raise UserError(f"{path}: {key} is not a plain array; save it as numbers or str") from None
