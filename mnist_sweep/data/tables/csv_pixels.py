"""Parses the rows of a pixel CSV in batches, so that memory grows only with the result."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.tables.csv_table import CsvTable, Line, parse_number
from mnist_sweep.messages import UserError

_BATCH_CELL_COUNT = 2**20


class Columns(NamedTuple):
    pixels: Array  # (row, pixel); uint8 if all are integers, and else float32
    texts: dict[int, Array]  # every other column, by index
    line_numbers: Array


def read_columns(table: CsvTable, pixel_indices: list[int]) -> Columns:
    """Parse all data rows. Raises `UserError` at a pixel that is not a number from 0 to 255."""
    text_indices = sorted(set(range(len(table.names))) - set(pixel_indices))
    batch_size = _BATCH_CELL_COUNT // len(table.names) + 1
    batches = []
    for lines in itertools.batched(table.read_data_lines(), batch_size):
        batch = _parse_regular_lines(table, lines, pixel_indices, text_indices)
        batches.append(batch or _parse_any_lines(table, lines, pixel_indices, text_indices))
    return Columns(
        np.concatenate([batch.pixels for batch in batches]),
        {i: np.concatenate([batch.texts[i] for batch in batches]) for i in text_indices},
        np.concatenate([batch.line_numbers for batch in batches]),
    )


def _parse_regular_lines(
    table: CsvTable, lines: Sequence[Line], pixel_indices: list[int], text_indices: list[int]
) -> Columns | None:
    """The fast path, in NumPy's C parser. Returns None if any line is irregular or invalid."""
    for dtype in np.uint8, np.float32:
        texts: dict[int, list[str]] = {index: [] for index in text_indices}
        try:
            values = np.loadtxt(
                [text for _, text in lines],
                dtype,
                comments=None,
                delimiter=table.delimiter.strip(" ") or None,
                converters={index: _create_collector(texts[index]) for index in text_indices},
                ndmin=2,
                quotechar='"',
            )
        except ValueError:
            continue
        is_rectangular = values.shape == (len(lines), len(table.names))
        has_quotes = any('"' in text for cells in texts.values() for text in cells)
        is_in_range = dtype is np.uint8 or _is_in_range(values).all()
        if not is_rectangular or has_quotes or not is_in_range:
            return None
        columns = {index: np.array(cells, object) for index, cells in texts.items()}
        pixels = _narrow_dtype(values.take(pixel_indices, axis=1))
        return Columns(pixels, columns, np.array([number for number, _ in lines]))
    return None


def _create_collector(texts: list[str]) -> Callable[[str], int]:
    def collect_text(text: str) -> int:
        texts.append(text)
        return 0

    return collect_text


def _parse_any_lines(
    table: CsvTable, lines: Sequence[Line], pixel_indices: list[int], text_indices: list[int]
) -> Columns:
    """The general path, which also reads decimal commas, and names an invalid cell."""
    rows = list(table.parse_lines(lines))
    numbers = {text: parse_number(text) for text in set().union(*(row.cells for row in rows))}
    values = [[numbers[row.cells[index]] for index in pixel_indices] for row in rows]
    with np.errstate(over="ignore"):
        pixels = np.array(values, np.float32).reshape(len(rows), len(pixel_indices))
    if not (is_valid := _is_in_range(pixels)).all():
        row_index, pixel_index = np.argwhere(~is_valid)[0]
        row, index = rows[row_index], pixel_indices[pixel_index]
        raise UserError(
            f"{table.path}, line {row.line_number}, {table.format_column(index)}: "
            f"{row.cells[index]!r} is not a pixel value from 0 to 255"
        )
    texts = {index: np.array([row.cells[index] for row in rows], object) for index in text_indices}
    return Columns(_narrow_dtype(pixels), texts, np.array([row.line_number for row in rows], int))


def _is_in_range(values: Array) -> Array:
    return (values > -0.5) & (values < 255.5)


def _narrow_dtype(pixels: Array) -> Array:
    integers = pixels.astype(np.uint8, copy=False)
    return integers if np.array_equal(integers, pixels) else pixels
