"""CSV files with a file name and a label in each row, beside a directory of images."""

import collections
import functools
import itertools
import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath

import numpy as np

from mnist_sweep.data.files import find_split_files, get_split_name, select_split_files, walk_files
from mnist_sweep.data.image_files import has_image_suffix
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.data.tables.columns import find_column, find_label_column, is_label_name
from mnist_sweep.data.tables.csv_table import CSV_PATTERN, CsvTable, Row
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec


class LabelCsvReader:
    name = "label_csv"
    description = "label CSV"

    def can_read(self, path: Path) -> bool:
        files = list(itertools.chain.from_iterable(find_split_files(path, CSV_PATTERN).values()))
        if not (files and path.is_dir()):
            return bool(files)
        table = CsvTable.open(files[0])
        return bool(_count_files_by_column(table, _ImageIndex(path)))

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        index = _ImageIndex(path if path.is_dir() else path.parent)
        splits: dict[str, RawSplit] = {}
        for split_name, file in select_split_files(path, CSV_PATTERN).items():
            splits = _read_table(CsvTable.open(file), index, split_name, spec) | splits
        return splits


class _ImageIndex:
    """Finds the images below `root` by what a table calls them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @functools.cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = collections.defaultdict(list)
        for entry in walk_files(self.root):
            if has_image_suffix(entry.name):
                for name in entry.name, entry.name.rpartition(".")[0]:
                    paths[_normalize_name(name)].append(entry.path)
        return dict(paths)

    def find_files(self, cell: str, table_path: Path, split_name: str | None = None) -> list[Path]:
        """Return the best matches for `cell`, which may lack leading directories and the suffix."""
        path = PureWindowsPath(cell)  # accepts both separators
        direct_path = table_path.parent / path.as_posix()
        if has_image_suffix(cell) and os.path.isfile(direct_path):  # noqa: PTH113 (never raises)
            return [direct_path]
        parents = [_normalize_name(part) for part in reversed(path.parent.parts)]
        matches = collections.defaultdict(list)
        for file in map(Path, self._paths_by_name.get(_normalize_name(path.name), [])):
            file_parents = map(_normalize_name, reversed(file.absolute().parent.parts))
            pairs = zip(parents, file_parents, strict=False)
            depth = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            # The start of a path from another machine, or from another directory, cannot match.
            if depth == len(parents) or path.root or ".." in parents:
                file_split = get_split_name(str(file.parent.relative_to(self.root)))
                is_exact = path.name in (file.name, file.stem)
                matches[depth, file_split == split_name, is_exact].append(file)
        return matches[max(matches)] if matches else []


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _count_files_by_column(table: CsvTable, index: _ImageIndex) -> dict[int, int]:
    """Return the columns that name images, each with the number of its names that exist."""
    rows = [row.cells for row in table.sample]
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    with_suffixes = [i for i, cells in enumerate(columns) if any(map(has_image_suffix, cells))]
    counts = {}
    for column in with_suffixes or range(len(columns)):
        cells = columns[column]
        file_count = sum(bool(index.find_files(cell, table.path)) for cell in set(cells))
        if (file_count or with_suffixes) and not is_label_name(cells[0]):
            counts[column] = file_count
    return counts


def _find_image_column(table: CsvTable, index: _ImageIndex, spec: ReaderSpec) -> int:
    if spec.image_column is not None:
        rows = [row.cells for row in table.sample]
        names = next((cells for cells in rows if str(spec.image_column) in cells), rows[-1])
        return find_column(table.path, names, "image_column", spec.image_column)
    counts = _count_files_by_column(table, index)
    if not counts:
        raise UserError(
            f"{table.path}: has neither rows of pixels nor names of images below {index.root}"
        )
    best_columns = [column for column, count in counts.items() if count == max(counts.values())]
    # Columns such as `filename` and `path` may name the same files.
    cells = [table.get_sample_column(column)[-1] for column in best_columns]
    if len({tuple(index.find_files(cell, table.path)) for cell in cells}) > 1:
        raise UserError(
            f"{table.path}: the columns {best_columns[0]} and {best_columns[1]} both name images; "
            "set dataset.image_column"
        )
    return best_columns[0]


def _read_table(
    table: CsvTable, index: _ImageIndex, split_name: str, spec: ReaderSpec
) -> dict[str, RawSplit]:
    image_column = _find_image_column(table, index, spec)
    has_suffixes = any(map(has_image_suffix, table.get_sample_column(image_column)))

    def is_data_row(cells: list[str]) -> bool:
        """A row whose image is missing still counts, so that it is reported and not skipped."""
        cell = cells[image_column] if image_column < len(cells) else ""
        if has_suffixes:
            return has_image_suffix(cell)
        return bool(re.search("[0-9]$", cell) or index.find_files(cell, table.path))

    table = table.skip_header(is_data_row)
    rows = list(table.parse_lines(list(table.read_data_lines())))
    candidates = [
        column
        for column in table.list_filled_columns()
        if column != image_column
        and not any(map(has_image_suffix, table.get_sample_column(column)))
    ]
    label_column = find_label_column(table.path, table.names, candidates, spec.label_column)
    groups = {split_name: np.arange(len(rows))}
    if (split_column := table.find_split_column()) is not None:
        texts = [row.cells[split_column] for row in rows]
        groups = table.group_by_split(texts, [row.line_number for row in rows])
    splits = {}
    for name, indices in groups.items():
        split_rows = [rows[row_index] for row_index in indices]
        # A file that is read alone counts as `train`, but its images may be in `test/`.
        directory_split = name if len(groups) > 1 else get_split_name(table.path.name) or name
        files = [_find_file(table, index, row, image_column, directory_split) for row in split_rows]
        labels = None
        if label_column is not None:
            line_numbers = [row.line_number for row in split_rows]
            labels = table.parse_labels([x.cells[label_column] for x in split_rows], line_numbers)
        if labels is not None:
            _check_single_labels(table, split_rows, files, labels.tolist())
        source = str(table.path) if len(groups) == 1 else f"{table.path} ({name} rows)"
        splits[name] = RawSplit(
            source, files, labels, ids=[x.cells[image_column] for x in split_rows]
        )
    return splits


def _find_file(table: CsvTable, index: _ImageIndex, row: Row, column: int, split_name: str) -> Path:
    cell = row.cells[column]
    files = index.find_files(cell, table.path, split_name)
    if len(files) > 1:  # as in `cat/1.png` and `dog/1.png`, with a column that names the directory
        files = [file for file in files if file.parent.name in row.cells] or files
    if len(files) == 1:
        return files[0]
    location = f"{table.path}, line {row.line_number}"
    if not files:
        raise UserError(f"{location}: there is no image {cell!r} below {index.root}")
    raise UserError(
        f"{location}: {cell!r} matches both {files[0]} and {files[1]}; add its directory"
    )


def _check_single_labels(
    table: CsvTable, rows: list[Row], files: list[Path], labels: list[object]
) -> None:
    first_labels: dict[Path, object] = {}
    for row, file, label in zip(rows, files, labels, strict=True):
        if first_labels.setdefault(file, label) != label:
            raise UserError(
                f"{table.path}, line {row.line_number}: {file} has a different label in an earlier "
                "row; an image needs exactly one"
            )
