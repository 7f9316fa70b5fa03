"""From a data set's spec to its images."""

import contextlib
import dataclasses
import re
from pathlib import Path

from mnist_sweep.data import published
from mnist_sweep.data.cache import FilePath, load_cached
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.download import UnavailableError, fetch_files
from mnist_sweep.data.files import SPLIT_PATTERN, find_archive, list_entries, walk_files
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.dataset import DatasetSpec, ImageDirectorySpec, PathSpec, ReaderSpec

_SUFFIX_PATTERN = re.compile(r"(\.tar)?(\.[a-z][a-z0-9]*)?(\.gz)?$", re.I)


def load_dataset(spec: DatasetSpec) -> Dataset:
    """Load the data set, and print what its reader inferred or left out."""
    data = _load_silently(spec)
    for notice in data.notices:
        print_notice(notice)
    return data


def load_trial_data(spec: DatasetSpec, fingerprint: str) -> Dataset:
    """Load the data that a trial was planned on, and refuse any other."""
    if isinstance(spec, ImageDirectorySpec):
        with contextlib.suppress(UserError):
            if (data := _load_silently(spec)).fingerprint == fingerprint:
                return data
        # Format 1 accepted any nesting of directories, and scaled each 16-bit image separately.
        format_1_spec = dataclasses.replace(spec.to_reader_spec(), merge_subdirectories=True)
        data = _load_path(format_1_spec, share_scale=False)
    else:
        data = _load_silently(spec)
    if data.fingerprint != fingerprint:
        location = spec.path if isinstance(spec, PathSpec) else spec.kind
        raise UserError(
            f"{location} has changed since this sweep began; restore the old data, "
            "or run the sweep's command again to train on the new data"
        )
    return data


def _load_silently(spec: DatasetSpec) -> Dataset:
    if isinstance(spec, PathSpec):
        return _load_path(spec.to_reader_spec())
    if spec.kind == "mnist_5k":
        return _load_sample()
    source = published.SOURCES["mnist" if spec.kind == "auto" else spec.kind]
    try:
        fetch_files(source)
    except UnavailableError as error:
        if spec.kind != "auto":
            raise
        print_notice(f"Using mnist_5k, a sample of 5,000 digits: {error}")
        return _load_sample()
    files = [source.directory.absolute() / name for name in source.checksums]
    return load_cached(str(files[0]), files, lambda: (published.read_source(source), []))


def _load_sample() -> Dataset:
    file = published.locate_sample()
    return load_cached(str(file), [file], lambda: (published.read_sample(), []))


def resolve_data_path(path: Path | str) -> Path:
    """Return an absolute path. A link to a file stays, since its name gives format and split."""
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _locate_path(spec: PathSpec) -> Path:
    if not spec.path:
        raise UserError(f"dataset={spec.kind}: needs dataset.path=PATH")
    path = Path(spec.path).expanduser()
    if not (path.exists() or find_archive(path)):
        raise UserError(f"dataset.path={spec.path}: no such file or directory")
    return path


def _load_path(spec: ReaderSpec, *, share_scale: bool = True) -> Dataset:
    path = _locate_path(spec)
    absolute_path = resolve_data_path(path)
    name = absolute_path.name if path.is_dir() else _SUFFIX_PATTERN.sub("", path.name)

    def read_dataset() -> tuple[Dataset, list[str]]:
        # Imported late, since a cached data set needs no reader.
        from mnist_sweep.data.archive import restore_archive_path
        from mnist_sweep.data.readers.registry import open_splits
        from mnist_sweep.data.validation import build_dataset

        with open_splits(path, spec) as (reader, splits):
            data = build_dataset(name, reader.description, splits, spec, share_scale=share_scale)
        if find_archive(path):
            notices = tuple(restore_archive_path(notice, path) for notice in data.notices)
            return dataclasses.replace(data, notices=notices), []
        if path.is_dir():
            return data, []
        # The images that a table refers to.
        lists = [split.images for split in splits.values() if isinstance(split.images, list)]
        files = [image for images in lists for image in images if isinstance(image, Path)]
        return data, [str(file.absolute()) for file in files]

    key = [encode(dataclasses.replace(spec, path=str(absolute_path))), share_scale]
    return load_cached(key, _list_source_files(absolute_path), read_dataset)


def _list_source_files(path: Path) -> list[FilePath]:
    """Return all files of a directory; or a file, and those beside it that may belong to it."""
    if path.is_dir():
        return [entry.path for entry in walk_files(path)]
    if archive := find_archive(path):
        return [archive]
    pattern = re.compile(rf"{SPLIT_PATTERN.pattern}.*{re.escape(path.suffix)}$|ubyte|mapping\.txt")
    siblings = [entry for entry in list_entries(path.parent) if pattern.search(entry.name)]
    return [path, *(entry.path for entry in siblings if entry.is_file())]
