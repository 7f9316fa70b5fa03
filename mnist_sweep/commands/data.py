"""Load a data set, and describe it."""

import argparse
import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from mnist_sweep.commands.trained import parse_reader_overrides
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.files import find_archive
from mnist_sweep.data.load import load_dataset
from mnist_sweep.data.published import SOURCES
from mnist_sweep.messages import UserError, format_count, format_suggestion, print_notice
from mnist_sweep.report.formats import format_single_line, render_table
from mnist_sweep.report.formatting import format_rounded
from mnist_sweep.report.text import write_stdout
from mnist_sweep.spec.dataset import DATASETS, DatasetSpec, ReaderSpec, SplitSpec

SAMPLE_COUNT = 36
AS_SUPPLIED = SplitSpec(val_fraction=0, deduplicate=False)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="+",
        metavar="NAME",
        help=f"{', '.join(DATASETS)}; or a path, with any dataset.KEY=VALUE",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw 36 labeled samples")


def run(arguments: argparse.Namespace) -> int:
    data = load_dataset(_parse_spec(arguments.words))
    write_stdout(_format_description(data))
    if arguments.plot:
        _save_samples(data, arguments.plot)
        print_notice(f"Saved {arguments.plot}")
    return 0


def _parse_spec(words: list[str]) -> DatasetSpec:
    reader_spec, names = parse_reader_overrides(words)
    if len(names) + bool(reader_spec.path) != 1:
        raise UserError(f"{' '.join(words)}: expected one data set's name or path")
    if reader_spec.path:
        return reader_spec
    [name] = names
    if name in DATASETS and reader_spec == ReaderSpec():
        return DatasetSpec(name)
    if not (Path(name).exists() or find_archive(Path(name))):
        if name in DATASETS:
            raise UserError(f"{name}: dataset.KEY=VALUE applies only to a path")
        hint = format_suggestion(name, DATASETS)
        raise UserError(f"{name}: no such data set, directory or file; {hint}")
    return dataclasses.replace(reader_spec, path=name)


def _format_description(data: Dataset) -> str:
    info, split = data.describe(AS_SUPPLIED), data.split(AS_SUPPLIED)
    splits = {"training": split.train, "validation": split.val, "test": split.test}
    splits = {name: indices for name, indices in splits.items() if len(indices)}
    channel_count, height, width = info.shape
    fields = {
        "data set": data.name,
        "format": data.format,
        "images": ", ".join(f"{len(indices):,} {name}" for name, indices in splits.items()),
        "duplicates": _format_duplicates(data, splits),
        "size": f"{width} x {height}, {'grayscale' if channel_count == 1 else 'RGB'}",
        "white level": f"{data.white_level:,g}" if data.white_level else "",
        "mean": ", ".join(map(format_rounded, info.mean)),
        "std": ", ".join(map(format_rounded, info.std)),
        "fingerprint": data.fingerprint,
    }
    if not data.format and data.name in SOURCES:
        fields["files"] = f"{SOURCES[data.name].directory} (checksums verified)"
    table = pd.DataFrame({"label": range(len(data.classes)), "class": data.classes})
    for name, indices in splits.items():
        counts = np.bincount(data.labels[indices], minlength=len(data.classes))
        table[name] = [f"{count:,}" for count in counts]
    lines = [f"{name:<13}{format_single_line(text)}\n" for name, text in fields.items() if text]
    return f"{''.join(lines)}\n{render_table(table, 'table')}"


def _format_duplicates(data: Dataset, splits: dict[str, np.ndarray]) -> str:
    copy_count = np.count_nonzero(data.originals != np.arange(len(data.labels)))
    if not copy_count:
        return ""
    phrases = [f"{format_count(int(copy_count), 'image')} identical to an earlier one"]
    for name, indices in splits.items():
        if count := np.count_nonzero(data.originals[indices] < indices[0]):
            phrases.append(f"{count:,} of the {name} images in an earlier split, and not scored")
    if conflict_count := np.count_nonzero(data.labels[data.originals] != data.labels):
        phrases.append(f"{conflict_count:,} with a different label")
    return "; ".join(phrases)


def _save_samples(data: Dataset, path: Path) -> None:
    """Take the classes round-robin, since some data sets are sorted by class."""
    from mnist_sweep.report.figures.samples import draw_samples
    from mnist_sweep.report.figures.style import save_figure, truncate_text

    labels = pd.Series(data.labels[data.split(AS_SUPPLIED).train])
    ranks_in_class = labels.groupby(labels).cumcount()
    indices = np.lexsort((labels, ranks_in_class))[:SAMPLE_COUNT]
    class_names = [truncate_text(data.classes[label], 15) for label in data.labels[indices]]
    caption = f"{len(indices)} of {len(labels):,} training images"
    panel = draw_samples(data.images[indices], class_names, f"samples of {data.name}", caption)
    save_figure(panel.figure, path)
