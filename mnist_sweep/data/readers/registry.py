"""The only place where a data format is chosen."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mnist_sweep.data.archive import unpack_if_archive
from mnist_sweep.data.readers.base import DatasetReader, RawSplit
from mnist_sweep.data.readers.idx import IdxReader
from mnist_sweep.data.readers.image_directory import ImageDirectoryReader
from mnist_sweep.data.readers.label_csv import LabelCsvReader
from mnist_sweep.data.readers.npz import NpzReader
from mnist_sweep.data.readers.parquet import ParquetReader
from mnist_sweep.data.readers.pixel_csv import PixelCsvReader
from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.dataset import ReaderSpec

# The first reader that can read a path reads it.
READERS: list[DatasetReader] = [
    NpzReader(),
    IdxReader(),
    ParquetReader(),
    PixelCsvReader(),
    LabelCsvReader(),
    ImageDirectoryReader(),
]


@contextlib.contextmanager
def open_splits(
    path: Path, spec: ReaderSpec
) -> Iterator[tuple[DatasetReader, dict[str, RawSplit]]]:
    """Yield the reader of `path` and its splits, whose image files exist until the context ends."""
    with unpack_if_archive(path) as unpacked_path:
        reader = None
        try:
            reader = _select_reader(unpacked_path, spec.format)
            yield reader, reader.read_splits(unpacked_path, spec)
        except UserError as error:
            if spec.format or not unpacked_path.is_dir():
                raise
            others = [x for x in READERS if x is not reader and _is_readable(x, unpacked_path)]
            if not others:
                raise
            raise UserError(f"{error} (or choose dataset.format={others[0].name})") from None


def has_known_format(path: Path) -> bool:
    return path.exists() and any(reader.can_read(path) for reader in READERS)


def _is_readable(reader: DatasetReader, path: Path) -> bool:
    try:
        return reader.can_read(path)
    except UserError:
        return False


def _select_reader(path: Path, name: str | None) -> DatasetReader:
    readers = {reader.name: reader for reader in READERS}
    if name:
        if name not in readers:
            raise UserError(f"dataset.format={name}: {format_suggestion(name, readers)}")
        return readers[name]
    for reader in READERS:
        if reader.can_read(path):
            return reader
    descriptions = ", ".join(reader.description for reader in READERS)
    raise UserError(
        f"{path}: not in a known format ({descriptions}, or a zip or tar archive of one)"
    )
