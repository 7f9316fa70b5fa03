"""CSV files with one image in each row, as Kaggle's digit, letter and sign-language sets have."""

import collections
import dataclasses
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.files import find_split_files, get_natural_key, select_split_files
from mnist_sweep.data.image_files import has_image_suffix
from mnist_sweep.data.pixels import find_image_shape, format_shape_error
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.data.tables.columns import (
    find_column,
    find_label_column,
    is_id_name,
    is_label_name,
)
from mnist_sweep.data.tables.csv_pixels import read_columns
from mnist_sweep.data.tables.csv_table import CSV_PATTERN, CsvTable, parse_number
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec

MIN_PIXEL_COUNT = 4


@dataclass(frozen=True)
class _Layout:
    """The role of each column, by index."""

    pixels: list[int]
    label: int | None = None
    id: int | None = None


class PixelCsvReader:
    name = "pixel_csv"
    description = "pixel CSV"

    def can_read(self, path: Path) -> bool:
        files = itertools.chain.from_iterable(find_split_files(path, CSV_PATTERN).values())
        if (file := next(files, None)) is None:
            return False
        rows = [row.cells for row in CsvTable.open(file).sample[-3:]]
        has_file_names = any(has_image_suffix(cell) for cells in rows for cell in cells)
        return any(map(_has_pixels, rows)) and not has_file_names

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        splits: dict[str, RawSplit] = {}
        for split_name, file in select_split_files(path, CSV_PATTERN).items():
            table = CsvTable.open(file).skip_header(_is_data_row)
            layout = _find_layout(table, spec)
            notices = []
            if layout is None:
                position = _infer_label_position(table)
                notices = [f"{file}: the {position} column is the label (dataset.label_column)."]
                spec = dataclasses.replace(spec, label_column=position)  # for the other files too
                layout = _find_layout(table, spec)
                assert layout is not None
            splits = _read_table(table, layout, split_name, notices) | splits
        return splits


def _read_table(
    table: CsvTable, layout: _Layout, split_name: str, notices: list[str]
) -> dict[str, RawSplit]:
    split_column = table.find_split_column()
    images, texts, line_numbers = read_columns(table, layout.pixels)
    groups = {split_name: np.arange(len(images))}
    if split_column is not None:
        groups = table.group_by_split(texts[split_column].tolist(), line_numbers.tolist())
    splits = {}
    for name, indices in groups.items():
        labels = None
        if layout.label is not None:
            label_texts = texts[layout.label][indices].tolist()
            labels = table.parse_labels(label_texts, line_numbers[indices].tolist())
        ids = [] if layout.id is None else [text.strip() for text in texts[layout.id][indices]]
        source = str(table.path) if len(groups) == 1 else f"{table.path} ({name} rows)"
        pixels = images if len(groups) == 1 else images[indices]
        splits[name] = RawSplit(source, pixels, labels, ids=ids, notices=notices)
        notices = []
    return splits


def _has_pixels(cells: list[str]) -> bool:
    number_count = sum(parse_number(cell) is not None for cell in cells)
    return number_count >= max(MIN_PIXEL_COUNT, sum(map(bool, cells)) / 2)


def _is_data_row(cells: list[str]) -> bool:
    """A header may be numeric too: pandas names columns 0, 1, 2 and so on."""
    digits = [cell for cell in cells if cell.isdecimal()]
    return _has_pixels(cells) and not (len(digits) > 8 and _is_sequence(digits))


def _is_sequence(cells: list[str]) -> bool:
    """Return whether the cells count up from 0 or 1."""
    return any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _find_layout(table: CsvTable, spec: ReaderSpec) -> _Layout | None:
    """Return the layout; None if only the values can tell whether the label is first or last."""
    names, columns = table.names, table.list_filled_columns()
    pixels = _list_numbered_columns(names, columns)
    if pixels is None:
        pixels = [index for index in columns if not _is_metadata_column(table, index)]
    pixel_set = set(pixels)
    others = [index for index in columns if index not in pixel_set]
    ids = [index for index in others if _is_id_column(table, index)]
    candidates = [index for index in others if index not in ids]
    label = find_label_column(table.path, names, candidates, spec.label_column)
    if label is None and not find_image_shape(len(pixels), spec.shape):
        if spec.label_column in ("first", "last"):  # not counting an index column
            label = pixels[0 if spec.label_column == "first" else -1]
        elif spec.label_column is not None:
            label = find_column(table.path, names, "label_column", spec.label_column)
        elif find_image_shape(len(pixels) - 1, spec.shape):
            return None
    pixels = [index for index in pixels if index != label]
    if not find_image_shape(len(pixels), spec.shape):
        is_label_included = label is None and not any(names)
        message = format_shape_error(len(pixels) - is_label_included, spec.shape)
        raise UserError(f"{table.path}: {message}")
    named_ids = [index for index in ids if names[index]]
    return _Layout(pixels, label, named_ids[-1] if named_ids else None)


def _list_numbered_columns(names: list[str], columns: list[int]) -> list[int] | None:
    """Return the columns named like `pixel0` or `1x1` in the order of the image, if most are."""
    patterns = {index: re.sub(r"[0-9]+", "#", names[index].casefold()) for index in columns}
    [(pattern, count)] = collections.Counter(patterns.values()).most_common(1)
    if "#" not in pattern or count <= len(columns) / 2:
        return None
    numbered = [index for index in columns if patterns[index] == pattern]
    if pattern.count("#") == 1 or pattern == "#x#":  # spreadsheets and databases reorder columns
        numbered.sort(key=lambda index: get_natural_key(names[index].casefold()))
    return numbered


def _is_metadata_column(table: CsvTable, index: int) -> bool:
    cells = table.get_sample_column(index)
    is_text = sum(parse_number(cell) is None for cell in cells) > len(cells) / 2
    return is_text or is_label_name(table.names[index]) or _is_id_column(table, index)


def _is_id_column(table: CsvTable, index: int) -> bool:
    if any(table.names):
        return is_id_name(table.names[index])
    cells = table.get_sample_column(index)
    return index == 0 and len(cells) > 50 and _is_sequence(cells)


def _infer_label_position(table: CsvTable) -> str:
    """Return `first` or `last`. A pixel's values are distributed like those of its neighbor."""
    columns = [index for index in table.list_filled_columns() if not _is_id_column(table, index)]
    ends = {"first": columns[:2], "last": columns[:-3:-1]}
    # Rows may be sorted by label, so the sample is taken from the whole file.
    lines = list(itertools.islice(table.read_data_lines(), 400))
    if len(lines) == 400:
        lines += itertools.islice(table.read_data_lines(), 400, None, 97)
    rows = [row.cells for row in table.parse_lines(lines)]
    scores = {}
    for position, indices in ends.items():
        values = np.array([[parse_number(cells[i]) for i in indices] for cells in rows], float)
        scores[position] = _score_label_column(values[:, 0], values[:, 1])
    best, other = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[best] < 0 or (scores[other] >= 0 and scores[best] < 2 * scores[other] + 0.2):
        raise UserError(
            f"{table.path}: the label could be in the first column or in the last; "
            "set dataset.label_column=first or dataset.label_column=last"
        )
    return best


def _score_label_column(values: Array, neighbor: Array) -> float:
    """Return -1 if `values` cannot be labels, or else their Kolmogorov-Smirnov distance."""
    if np.isnan(values).mean() > 0.1:  # text
        return 2
    values, neighbor = np.sort(values[np.isfinite(values)]), np.sort(neighbor)
    if values[0] == values[-1] or (values != values.round()).any():
        return -1
    levels = np.union1d(values, neighbor)
    first, second = (np.searchsorted(x, levels, "right") / len(x) for x in (values, neighbor))
    return float(np.abs(first - second).max())
