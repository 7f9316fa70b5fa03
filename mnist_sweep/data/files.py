"""Finds a data set's files, and the split that each belongs to by its name."""

import contextlib
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from mnist_sweep.data.limits import check_data_size
from mnist_sweep.messages import UserError

SPLIT_NAMES = ("train", "val", "test")
ARCHIVE_PATTERN = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)$", re.I)

# Matches in `mnist_train.csv` and `trainLabels.csv`, but not in `contest.csv` or `values.csv`.
SPLIT_PATTERN = re.compile(
    r"(?<![A-Za-z])"
    r"(?i:(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?|t10k))"
    r"(?:set)?)"
    r"(?![a-z])"
)


def get_split_name(text: str) -> str | None:
    """Return `train`, `val` or `test` if `text` mentions exactly one of them."""
    names = {match.lastgroup for match in SPLIT_PATTERN.finditer(text)}
    return names.pop() if len(names) == 1 else None


def find_archive(path: Path) -> Path | None:
    """Return the archive that `path` is, or that it leads into, as `data.zip/images` does."""
    archives = (x for x in (path, *path.parents) if ARCHIVE_PATTERN.search(x.name) and x.is_file())
    return next(archives, None)


def is_hidden(name: str) -> bool:
    """`multirun` is our own output, which `dataset.path=.` would include."""
    return name.startswith(".") or name in ("__MACOSX", "multirun")


def get_natural_key(text: str) -> list[tuple[int, int | str]]:
    """Return a sort key that orders 2 before 10."""
    tokens = re.split(r"([0-9]+)", text)
    return [(0, int(token)) if index % 2 else (1, token) for index, token in enumerate(tokens)]


def list_entries(directory: Path | str) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` that are not hidden, in natural order."""
    with os.scandir(directory) as entries:
        visible = [entry for entry in entries if not is_hidden(entry.name)]
    return sorted(visible, key=lambda entry: get_natural_key(entry.name))


def list_subdirectories(directory: Path) -> list[Path]:
    return [Path(entry) for entry in list_entries(directory) if entry.is_dir()]


def walk_files(directory: Path | str) -> Iterator[os.DirEntry[str]]:
    """Yield the files below `directory` that are not hidden, depth first and in natural order."""
    for entry in list_entries(directory):
        if entry.is_dir():
            yield from walk_files(entry.path)
        elif entry.is_file():
            yield entry


def find_split_files(path: Path, pattern: re.Pattern[str]) -> dict[str, list[Path]]:
    """Return the files whose names match `pattern`, by split.

    In a directory, these are the least deeply nested matches. A training file is joined by the
    files beside it whose names differ only in the split. Any other file is read alone.
    """
    if not path.is_dir():
        return _find_sibling_splits(path) if pattern.search(path.name) else {}
    files: dict[str, list[Path]] = {}
    for file in _find_shallowest_files(path, pattern):
        split_name = get_split_name(file.name) or get_split_name(str(file.relative_to(path).parent))
        files.setdefault(split_name or "", []).append(file)
    if unsplit_files := files.pop("", None):
        files.setdefault("train", unsplit_files)
    return {name: files[name] for name in SPLIT_NAMES if name in files}


def select_split_files(path: Path, pattern: re.Pattern[str]) -> dict[str, Path]:
    """Return the one file of each split. A file at `path` need not match `pattern`."""
    files = find_split_files(path, pattern)
    if not files and path.is_dir():
        raise UserError(f"{path}: has no file of the chosen dataset.format")
    for split_name, candidates in files.items():
        if len(candidates) > 1:
            names = ", ".join(str(file.relative_to(path)) for file in candidates[:6])
            raise UserError(
                f"{path}: has several files for the {split_name} split ({names}); "
                "set dataset.path to one training file"
            )
    return {name: candidates[0] for name, candidates in files.items()} or {"train": path}


def _find_sibling_splits(file: Path) -> dict[str, list[Path]]:
    files = {"train": [file]}
    if get_split_name(file.name) == "train":
        template = SPLIT_PATTERN.sub("*", file.name).lower()
        for entry in list_entries(file.parent):
            if SPLIT_PATTERN.sub("*", entry.name).lower() == template:
                files.setdefault(get_split_name(entry.name) or "train", [Path(entry)])
    return {name: files[name] for name in SPLIT_NAMES if name in files}


def _find_shallowest_files(root: Path, pattern: re.Pattern[str]) -> list[Path]:
    directories: list[Path | str] = [root]
    for _depth in range(3):
        entries = [entry for directory in directories for entry in list_entries(directory)]
        matches = [entry for entry in entries if pattern.search(entry.name) and entry.is_file()]
        if matches:
            return [Path(entry) for entry in matches]
        directories = [entry.path for entry in entries if entry.is_dir()]
    return []


@contextlib.contextmanager
def open_data_file(path: Path) -> Iterator[BufferedIOBase]:
    """Open `path` for reading bytes, through gzip if it ends in `.gz`."""
    check_data_size(path, path.stat().st_size)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: corrupt gzip file ({error})") from None
