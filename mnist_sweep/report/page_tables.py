"""The tables of `report.html`, and the values that its filter compares."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rich.cells import cell_len

from mnist_sweep.analysis.conditions import get_filter_values
from mnist_sweep.analysis.metrics import get_metric_value
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.report.formats import find_numeric_columns, format_cells
from mnist_sweep.report.formatting import format_heading, format_metric_value, format_rounded
from mnist_sweep.report.tables import Table
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.store.record import TrialRecord

TRIAL_METRICS = (
    "val_acc",
    "val_loss",
    "test_acc",
    "parameters",
    "epochs_run",
    "best_epoch",
    "seconds",
)
# In characters.
PHONE_WIDTH = 48
PAPER_WIDTH = 150  # at about 5.5 points
MAX_COLUMN_WIDTH = 24  # a longer text wraps
CELL_PADDING = 2


class Cell(NamedTuple):
    text: str
    sort_key: float | None = None


@dataclass(frozen=True)
class PageTable:
    headings: list[str]
    rows: list[list[Cell]]
    numeric_columns: list[bool]
    row_classes: Sequence[str] = ()

    @functools.cached_property
    def column_widths(self) -> list[int]:
        """In characters, with the headings wrapped."""
        heading_words = [max(heading.split(" "), key=cell_len) for heading in self.headings]
        rows = [heading_words, *([cell.text for cell in row] for row in self.rows)]
        return [max(map(cell_len, set(column))) for column in zip(*rows, strict=True)]

    @property
    def column_classes(self) -> list[str]:
        classes = []
        for width, is_numeric in zip(self.column_widths, self.numeric_columns, strict=True):
            if width > MAX_COLUMN_WIDTH:
                classes.append("long")
            else:
                classes.append("number" if is_numeric else "text")
        return classes

    @property
    def width(self) -> int:
        """In characters. A printed table's font is scaled until so many fit the paper."""
        return sum(min(width, MAX_COLUMN_WIDTH) + CELL_PADDING for width in self.column_widths)

    @property
    def fits_phone(self) -> bool:
        return self.width <= PHONE_WIDTH

    @property
    def fits_paper(self) -> bool:
        return self.width <= PAPER_WIDTH


class TrialList(NamedTuple):
    table: PageTable
    filter_columns: dict[str, dict[str, list[Any]]]


def convert_table(table: Table) -> PageTable:
    rows = [list(map(Cell, row)) for row in format_cells(table.rows)]
    return PageTable(list(map(str, table.rows.columns)), rows, find_numeric_columns(table.rows))


def build_trial_list(rankings: Sequence[Ranking]) -> TrialList:
    """List the trials in the order of their settings, without the columns that are empty."""
    ranking_metrics = [ranking.metric for ranking in rankings if ranking.metric]
    metrics = [*ranking_metrics, *TRIAL_METRICS]
    metrics += [get_metric(name).test_name for name in ranking_metrics]
    trials, rows, row_classes = [], [], []
    for ranking in rankings:
        superseded = set(ranking.superseded_settings)
        for setting in (*ranking.settings, *ranking.superseded_settings):
            key_cells = {key: _create_key_cell(setting.values.get(key)) for key in ranking.keys}
            for trial in setting.trials:
                status = f"{trial.status}, superseded" if setting in superseded else trial.status
                row = key_cells | {
                    key: _create_key_cell(trial.settings.get(key)) for key in ("seed", "fold")
                }
                row["status"] = Cell(status)
                row["phase"] = Cell(trial.phase if ranking.searches else "")
                row |= {format_heading(name): _create_metric_cell(trial, name) for name in metrics}
                row["dataset"] = Cell(ranking.dataset if len(rankings) > 1 else "")
                row["trial"] = Cell(trial.id)
                row["message"] = Cell(trial.message)
                trials.append(trial)
                rows.append(row)
                row_classes.append(status.split()[-1])
    headings = [name for name in rows[0] if any(row[name].text for row in rows)]
    numeric_columns = [any(row[name].sort_key is not None for row in rows) for name in headings]
    cells = [[row[name] for name in headings] for row in rows]
    table = PageTable(headings, cells, numeric_columns, row_classes)
    return TrialList(table, _build_filter_columns(trials))


def _build_filter_columns(trials: Sequence[TrialRecord]) -> dict[str, dict[str, list[Any]]]:
    """Encode, by key, what `Condition.matches_value` compares.

    `values` has the spellings of each distinct value. `indices` points into it for each trial,
    and is empty if there is only one.
    """
    rows = [get_filter_values(trial) for trial in trials]
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        value_indices: dict[str, int] = {}  # by repr, since a list is not hashable
        values: list[Any] = []
        indices = []
        for row in rows:
            value = row.get(key)
            index = value_indices.setdefault(repr(value), len(values))
            if index == len(values):
                values.append(_list_spellings(value))
            indices.append(index)
        columns[key] = {"values": values, "indices": indices if len(values) > 1 else []}
    return columns


def _list_spellings(value: Any) -> list[str | float]:
    """Return the displayed text, then any other text or number that equals `value`."""
    spellings: list[str | float] = [format_rounded(value)]
    if isinstance(value, int | float) and math.isfinite(value):
        spellings.append(float(value))
    elif format_value(value) not in spellings:
        spellings.append(format_value(value))
    return spellings


def _create_key_cell(value: Any) -> Cell:
    if value is None:
        return Cell("")
    return Cell(format_rounded(value), value if type(value) in (int, float) else None)


def _create_metric_cell(trial: TrialRecord, metric: str) -> Cell:
    value = get_metric_value(trial, metric)
    if value is None or math.isnan(value):
        return Cell("")
    return Cell(format_metric_value(value, metric), value)
