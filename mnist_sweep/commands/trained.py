"""The arguments that `predict`, `evaluate`, `inspect`, `export` and `data` share."""

import argparse
import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from mnist_sweep.data.image_files import has_image_suffix
from mnist_sweep.data.published import has_published_classes
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec
from mnist_sweep.store.sweep_store import SWEEPS_DIRECTORY, SweepStore


def add_trial_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", metavar="DIR", help="default: the newest sweep")
    parser.add_argument(
        "--trial", metavar="ID", help="an id or its prefix; default: the best trial"
    )
    parser.add_argument("--allow-code", action="store_true", help="run the trial's stored code")


def open_store_and_paths(first: str | None, others: Sequence[str]) -> tuple[SweepStore, list[Path]]:
    """Return the sweep and the input paths. DIR is optional, so `first` may be an input."""
    if first and _is_input_path(Path(first)):
        others, first = [first, *others], None
    return SweepStore.open(first), [Path(word) for word in others]


def _is_input_path(path: Path) -> bool:
    is_sweep = any((root / "sweep.json").exists() for root in (path, SWEEPS_DIRECTORY / path))
    return not is_sweep and (path.exists() or has_image_suffix(path.name))


def check_single_source(index: int | None, paths: Sequence[Path]) -> None:
    if paths and index is not None:
        raise UserError(f"--index {index} and {paths[0]}: choose a test image or a file")


def parse_reader_overrides(words: Sequence[str]) -> tuple[ReaderSpec, list[str]]:
    """Return the spec that the `dataset.KEY=VALUE` words describe, and the other words."""
    values, other_words = {}, []
    for word in words:
        key, separator, text = word.partition("=")
        if separator and key.startswith(ReaderSpec.prefix):
            key = key.removeprefix(ReaderSpec.prefix)
            values[key] = text
            with contextlib.suppress(ValueError):
                values[key] = json.loads(text)
        else:
            other_words.append(word)
    return ReaderSpec.parse(values), other_words


def format_class_names(classes: Sequence[str]) -> list[str]:
    """Return names like "9 - nine". Beside a user's name, such as "7", an index would mislead."""
    if has_published_classes(classes):
        return [f"{label} - {name}" for label, name in enumerate(classes)]
    return list(classes)
