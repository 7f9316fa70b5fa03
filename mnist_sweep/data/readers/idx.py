"""IDX files, as MNIST, Fashion-MNIST, KMNIST and EMNIST are published."""

import math
import re
from pathlib import Path

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.files import (
    SPLIT_PATTERN,
    find_split_files,
    get_split_name,
    list_entries,
    open_data_file,
)
from mnist_sweep.data.limits import check_data_size
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec

_IMAGES_PATTERN = re.compile(r"images[-.]idx[34][-.]ubyte(\.gz)?$", re.I)
_LABELS_PATTERN = re.compile(r"labels[-.]idx1[-.]ubyte(\.gz)?$", re.I)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class IdxReader:
    name = "idx"
    description = "IDX"

    def can_read(self, path: Path) -> bool:
        return bool(find_split_files(path, _IMAGES_PATTERN) or _LABELS_PATTERN.search(path.name))

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        files = find_split_files(path, _IMAGES_PATTERN)
        if not files:
            raise UserError(
                f"{path}: expected a file like train-images-idx3-ubyte, or its directory"
            )
        return {name: _read_split(path, candidates) for name, candidates in files.items()}


def _read_split(path: Path, candidates: list[Path]) -> RawSplit:
    # torchvision leaves each file both gzipped and unpacked, which is one candidate.
    if len({(file.parent, _IMAGES_PATTERN.sub("", file.name)) for file in candidates}) > 1:
        names = ", ".join(str(file.relative_to(path)) for file in candidates[:6])
        raise UserError(
            f"{path}: has several data sets ({names}); "
            "set dataset.path to one file of training images"
        )
    images_path = candidates[0]
    prefix = _IMAGES_PATTERN.sub("", images_path.name)
    label_paths = [
        Path(entry)
        for entry in list_entries(images_path.parent)
        if _LABELS_PATTERN.sub("", entry.name) == prefix and entry.is_file()
    ]
    if not label_paths and get_split_name(prefix) == "train":
        raise UserError(f"{images_path}: has no {prefix}labels-idx1-ubyte beside it")
    labels = _read_array(label_paths[0]) if label_paths else None
    mapping_path = images_path.with_name(SPLIT_PATTERN.sub("mapping", prefix).rstrip("-") + ".txt")
    classes = _read_mapping(mapping_path) if mapping_path.is_file() else []
    return RawSplit(str(images_path), _read_array(images_path), labels, classes)


def _read_array(path: Path) -> Array:
    with open_data_file(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES or not magic[3]:
            raise UserError(f"{path}: not an IDX file; it starts with {magic!r}")
        dtype = np.dtype(_DTYPES[magic[2]])
        shape = [int.from_bytes(file.read(4)) for _ in range(magic[3])]
        expected_size = math.prod(shape) * dtype.itemsize
        check_data_size(path, expected_size)
        content = file.read(expected_size)
        if len(content) < expected_size or file.read(1):
            raise UserError(
                f"{path}: its size does not match the shape {tuple(shape)} in its header"
            )
    return np.frombuffer(content, dtype).reshape(shape)


def _read_mapping(path: Path) -> list[str]:
    """Return the class names from EMNIST's lines of a label and a character code."""
    lines = re.findall(rb"^(\d{1,4}) (\d{2,3})\b", path.read_bytes(), re.M)
    names = {int(label): chr(int(code)) for label, code in lines}
    return [names.get(label, str(label)) for label in range(max(names, default=-1) + 1)]
