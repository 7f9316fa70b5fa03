"""Tables with a setting in each cell: one key down and one across, or deep beside shallow."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting, get_key_values
from mnist_sweep.messages import format_count
from mnist_sweep.report.formatting import (
    format_estimate,
    format_label,
    format_metric_value,
    format_metric_with_unit,
)
from mnist_sweep.report.tables import (
    Table,
    format_excluded_counts,
    format_merge_notes,
    format_metric_notes,
)
from mnist_sweep.spec.metric import get_metric

SHAPE_KEYS = ("model.depth", "model.width")


def build_pivot(ranking: Ranking, keys: Sequence[str], metric: str) -> Table:
    cells = ranking.select_best_by(keys)
    row_key, column_key = keys
    rows = _cross_keys(cells, lambda setting: _format_cell(setting, cells, metric), format_label)
    rows = rows.rename(columns={row_key: f"{row_key} \\ {column_key}"})
    title = f"{format_metric_with_unit(metric)} by {row_key} (down) and {column_key} (across)"
    return Table(f"{ranking.dataset}: {title}", rows, _format_notes(cells, metric))


def build_raw_pivot(ranking: Ranking, keys: Sequence[str], metric: str) -> pd.DataFrame:
    cells = ranking.select_best_by(keys)
    return _cross_keys(cells, lambda setting: setting.compute_mean(metric), _encode_label)


def build_side_by_side(
    ranking: Ranking, pairs: Sequence[Sequence[str]], metric: str
) -> Table | None:
    """Put two networks, named `depth x width`, in each row. None if `pairs` lack a network."""
    cells = ranking.select_best_by(SHAPE_KEYS)
    networks = {"{} x {}".format(*x.get_values(SHAPE_KEYS)): x for x in cells.settings}
    if not networks.keys() <= {name for pair in pairs for name in pair}:
        return None

    def format_network(name: str) -> list[str]:
        if name not in networks:
            return ["", "", ""]
        size = format_metric_value(networks[name].trials[0].parameters or 0, "parameters")
        return [name, size, _format_cell(networks[name], cells, metric)]

    rows = [format_network(x) + format_network(y) for x, y in pairs if networks.keys() & {x, y}]
    heading = "error" if metric == "test_error_pct" else metric
    table = pd.DataFrame(rows, columns=["layers x size", "parameters", heading] * 2)
    title = f"{ranking.dataset}: {format_metric_with_unit(metric)}"
    return Table(title, table, _format_notes(cells, metric))


def _cross_keys(
    cells: Ranking, get_cell: Callable[[Setting], Any], get_label: Callable[[Any], Any]
) -> pd.DataFrame:
    down, across = (get_key_values(cells.settings, key) for key in cells.keys)
    contents = {setting.get_values(cells.keys): get_cell(setting) for setting in cells.settings}
    rows = [[get_label(row), *(contents.get((row, column)) for column in across)] for row in down]
    headings = [cells.keys[0], *(str(get_label(column)) for column in across)]
    return pd.DataFrame(rows, columns=headings, dtype=object)


def _format_cell(setting: Setting, cells: Ranking, metric: str) -> str:
    text = format_estimate(setting.estimate_metric(metric), metric)
    if setting is _find_starred_setting(cells):
        text = f"* {text}"
    remarks = [format_excluded_counts([setting]), "candidate" if setting.phase == "search" else ""]
    return f"{text} ({', '.join(filter(None, remarks))})" if any(remarks) else text


def _find_starred_setting(cells: Ranking) -> Setting | None:
    first = cells.settings[0]
    return first if cells.metric and first.is_rankable and len(cells.settings) > 1 else None


def _format_notes(cells: Ranking, metric: str) -> list[str]:
    notes = format_merge_notes(cells, "cell") + format_metric_notes(cells.settings, [metric])
    seed_counts = sorted({setting.seed_count for setting in cells.settings} - {0})
    if len(seed_counts) > 1:
        notes.append(f"{seed_counts[0]} to {seed_counts[-1]} seeds each.")
    elif seed_counts:
        notes.append(f"{format_count(seed_counts[0], 'seed')} each.")
    if cells.metric and _find_starred_setting(cells):
        notes.append(f"* Best by {get_metric(cells.metric).label}.")
    return notes


def _encode_label(value: Any) -> Any:
    return value if isinstance(value, int | float) else format_label(value)
