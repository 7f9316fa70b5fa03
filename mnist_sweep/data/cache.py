"""Keeps parsed data sets on disk, so that each process loads one with a single read."""

import contextlib
import dataclasses
import functools
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import platformdirs

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.identity import compute_digest
from mnist_sweep.store.files import CorruptFileError, read_arrays, write_arrays

MAX_ENTRY_COUNT = 20  # the least recently used entries beyond this are deleted
MIN_SOURCE_BYTES = 2**19  # with fewer bytes and fewer files, parsing is as fast as the cache
MIN_SOURCE_FILES = 100

FilePath = Path | str


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("mnist-sweep") / "datasets"


def load_cached(
    key: Any, source_files: Sequence[FilePath], read: Callable[[], tuple[Dataset, list[str]]]
) -> Dataset:
    """Return the cached data set if none of its files has changed; otherwise read and cache it.

    Args:
        key: JSON values that identify the data set and the options with which it is read.
        source_files: The files that are known to matter before reading.
        read: Returns the data set, and the other files that it turned out to depend on.
    """
    entry_path = get_cache_directory() / f"{compute_digest(key)}.safetensors"
    source_stats = _stat_files(source_files)
    version = compute_digest([_compute_code_checksum(), source_stats])
    with contextlib.suppress(OSError, CorruptFileError):
        if data := _read_entry(entry_path, version):
            return data
    data, other_files = read()
    stats = source_stats | _stat_files(other_files)
    if len(stats) >= MIN_SOURCE_FILES or sum(x[0] for x in stats.values()) >= MIN_SOURCE_BYTES:
        with contextlib.suppress(OSError):  # a read-only or full disk only costs time
            _write_entry(entry_path, version, data, {name: stats[name] for name in other_files})
    return data


def _read_entry(path: Path, version: str) -> Dataset | None:
    arrays, metadata = read_arrays(path)
    other_stats = metadata["other_stats"]
    if metadata["version"] != version or _stat_files(other_stats) != other_stats:
        return None
    fields = {name: _convert_lists(value) for name, value in metadata["fields"].items()}
    data = Dataset(images=arrays["images"], labels=arrays["labels"], **fields)
    vars(data).update(metadata["properties"], originals=arrays["originals"])  # cached properties
    with contextlib.suppress(OSError):
        path.touch()
    return data


def _write_entry(path: Path, version: str, data: Dataset, other_stats: dict[str, Any]) -> None:
    arrays = {"images": data.images, "labels": data.labels, "originals": data.originals}
    names = [field.name for field in dataclasses.fields(data) if field.name not in arrays]
    metadata = {
        "version": version,
        "other_stats": other_stats,
        "fields": {name: getattr(data, name) for name in names},
        "properties": {"fingerprint": data.fingerprint, "nonzero_count": data.nonzero_count},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_arrays(path, arrays, metadata, durable=False)
    entries = sorted(path.parent.glob("*.safetensors"), key=os.path.getmtime)
    for entry in entries[:-MAX_ENTRY_COUNT]:
        entry.unlink()


def _convert_lists(value: Any) -> Any:
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value


def _stat_files(files: Iterable[FilePath]) -> dict[str, list[int]]:
    stats = {str(file): os.stat(file) for file in files}  # noqa: PTH116 (a Path per file is slow)
    return {name: [x.st_size, x.st_mtime_ns, x.st_ctime_ns] for name, x in stats.items()}


@functools.cache
def _compute_code_checksum() -> int:
    """Another release may read the same files differently."""
    modules = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(module.read_bytes() for module in modules))
