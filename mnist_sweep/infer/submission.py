"""Writes predictions as a Kaggle submission."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.published import has_published_classes
from mnist_sweep.data.tables.csv_table import CsvTable
from mnist_sweep.messages import UserError

DEFAULT_HEADER = ("ImageId", "Label")  # of the Digit Recognizer competition


def build_submission(
    input_path: Path, ids: Sequence[str], predictions: Array, classes: Sequence[str]
) -> pd.DataFrame:
    """Return a row for each image. A sample submission near `input_path` gives the format.

    Args:
        ids: Each image's id or file name. If empty, rows get the sample's ids, or count from 1.
        predictions: Each image's class index.
    """
    header, *sample_rows = _read_sample(input_path) or [list(DEFAULT_HEADER)]
    sample_ids = [row[0] for row in sample_rows]
    if not ids:
        numbers = [str(number) for number in range(1, len(predictions) + 1)]
        ids = sample_ids if len(sample_ids) == len(predictions) else numbers
    elif sample_ids and "." not in sample_ids[0]:
        ids = [Path(image_id).stem for image_id in ids]
    names = list(map(str, range(len(classes)))) if has_published_classes(classes) else classes
    columns = [ids, [names[index] for index in predictions]]
    return pd.DataFrame(dict(zip(header, map(_convert_integers, columns), strict=True)))


def _read_sample(input_path: Path) -> list[list[str]]:
    directories = [input_path, input_path.parent] if input_path.is_dir() else [input_path.parent]
    files = (x for d in directories for x in d.glob("sample*submission.csv", case_sensitive=False))
    if (file := next(files, None)) is None:
        return []
    table = CsvTable.open(file)
    rows = [row.cells for row in table.parse_lines(list(table.read_data_lines()))]
    if len(set(rows[0])) != 2:
        raise UserError(
            f"{file}: has {len(rows[0])} columns, but only an id and a label are written"
        )
    return rows


def _convert_integers(texts: Sequence[str]) -> Sequence[str] | list[int]:
    """As text, a negative number would be escaped like a spreadsheet formula."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,15}", text) for text in texts):
        return list(map(int, texts))
    return texts
