"""The effect of each swept key: each value's difference from the key's baseline value."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mnist_sweep.analysis.effects import KeyEffect, compute_effects
from mnist_sweep.analysis.intervals import Estimate
from mnist_sweep.messages import format_count
from mnist_sweep.report.figures.estimates import (
    OFF_SCALE_NOTE,
    OUTLIER_FACTOR,
    PlotData,
    draw_intervals,
    format_excluded_note,
    format_replicates,
    get_typical_distance,
)
from mnist_sweep.report.figures.labels import (
    describe_data,
    format_minus,
    get_key_label,
    get_value_label,
    join_caption,
)
from mnist_sweep.report.figures.panel import Panel
from mnist_sweep.report.figures.scales import set_linear_scale
from mnist_sweep.report.figures.style import CAPTION_COLOR, GRAY, TEXT_COLOR, truncate_text
from mnist_sweep.report.formatting import format_estimate, format_interval_note, join_words

MAX_VALUES_PER_KEY = 9
ROW_HEIGHT = 0.22  # inches
_NEUTRAL_STYLE: dict[str, Any] = {"color": TEXT_COLOR, "marker": "o"}


class _Row(NamedTuple):
    key: str
    value: Any
    difference: Estimate | None  # None for the baseline


def draw_effects(data: PlotData) -> Panel | None:
    """Return None if no key has an effect to estimate, as in a plain search."""
    metric = data.metric
    effects = compute_effects(data.ranking, metric.name, exclude_collapsed=True)
    excluded_count = len(data.ranking.collapsed_settings)
    if excluded_count and not effects:  # the collapse is the only effect
        effects = compute_effects(data.ranking, metric.name)
        excluded_count = 0
    groups = [(effect, _select_rows(effect, metric.sign)) for effect in effects]
    groups = [(effect, rows) for effect, rows in groups if len(rows) > 1]
    if not groups:
        return None
    differences = [row.difference for _, rows in groups for row in rows if row.difference]
    low, high, is_clipped = _find_limits(differences, data)
    is_truncated = any(len(effect.differences) > MAX_VALUES_PER_KEY for effect in effects)
    notes = [
        "averaged over the other keys" if len(effects) > 1 else "",
        f"the best {MAX_VALUES_PER_KEY} values of a key" if is_truncated else "",
        OFF_SCALE_NOTE if is_clipped else "",
        f"without {format_count(excluded_count, 'collapsed setting')}" if excluded_count else "",
    ]
    subject = "each key" if len(groups) > 1 else get_key_label(groups[0][0].key)
    row_count = sum(len(rows) + 1 for _, rows in groups)
    panel = Panel(
        "effects",
        f"effect of {subject} on {metric.label}",
        _format_caption(data, differences, notes),
        (3.3, max(ROW_HEIGHT * row_count, 1.2)),
    )
    (axes,) = panel.axes
    set_linear_scale(axes, "x", low, high)
    unit = "points" if metric.unit == "%" else metric.unit
    better = "higher" if metric.sign > 0 else "lower"
    axes.set_xlabel(
        f"difference from the baseline{f' ({unit})' if unit else ''}; {better} is better"
    )
    axes.set(ylim=(row_count - 0.4, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    position = 0
    for effect, rows in groups:
        _draw_group(axes, data, effect, rows, position)
        position += len(rows) + 1
    return panel


def _select_rows(effect: KeyEffect, sign: int) -> list[_Row]:
    """Return the baseline and the best of the other values, numbers in ascending order."""
    differences = {x: y for x, y in effect.differences.items() if not math.isnan(y.mean)}
    best_values = sorted(differences, key=lambda value: -sign * differences[value].mean)
    shown_values = set(best_values[:MAX_VALUES_PER_KEY])
    rows = [_Row(effect.key, effect.baseline, None)]
    rows += [_Row(effect.key, *item) for item in differences.items() if item[0] in shown_values]
    return sorted(rows, key=lambda row: row.value if type(row.value) in (int, float) else -math.inf)


def _find_limits(differences: Sequence[Estimate], data: PlotData) -> tuple[float, float, bool]:
    """Return the range of zero and the inliers' intervals, and whether there is an outlier."""
    scale = data.metric.display_scale
    means = np.array([difference.mean for difference in differences]) * scale
    half_widths = np.nan_to_num([difference.half_width for difference in differences]) * scale
    best_mean = data.get_intervals(data.ranking.ranked_settings[:1])[0, 0]
    limit = OUTLIER_FACTOR * get_typical_distance(abs(means), half_widths, best_mean, data.metric)
    is_inlier = abs(means) <= limit
    ends = np.concatenate([(means - half_widths)[is_inlier], (means + half_widths)[is_inlier], [0]])
    ends = ends.clip(-limit, limit)
    return ends.min(), ends.max(), not is_inlier.all()


def _draw_group(
    axes: Axes, data: PlotData, effect: KeyEffect, rows: Sequence[_Row], heading_position: int
) -> None:
    """Draw a heading for the key, and below it a row for each value."""

    def write(x: float, position: int, text: str, **style: Any) -> None:
        axes.text(x, position, text, va="center", transform=axes.get_yaxis_transform(), **style)

    write(
        -0.02,
        heading_position,
        truncate_text(get_key_label(effect.key), 26),
        ha="right",
        weight="bold",
    )
    if effect.depends_on:
        note = f"depends on {join_words([get_key_label(key) for key in effect.depends_on])}"
        background = {"facecolor": "white", "linewidth": 0, "pad": 1}
        write(
            0.01,
            heading_position,
            truncate_text(note, 70),
            size=8,
            color=CAPTION_COLOR,
            bbox=background,
        )
    zero_span = heading_position + 0.55, heading_position + len(rows) + 0.45
    axes.plot((0, 0), zero_span, color=GRAY, linewidth=0.9, scalex=False, scaley=False)
    for position, (key, value, difference) in enumerate(rows, start=heading_position + 1):
        write(-0.02, position, truncate_text(get_value_label(key, value), 28), ha="right")
        style = _NEUTRAL_STYLE
        if list(data.styles.color_keys) == [key]:
            style = data.styles.get_series_by_values((value,)).style
        if difference is None:
            axes.plot(0, position, markerfacecolor="white", scalex=False, scaley=False, **style)
            write(1.02, position, "baseline", color=CAPTION_COLOR)
            continue
        interval = np.array([[difference.mean], [difference.low], [difference.high]])
        draw_intervals(
            axes, "x", np.array([position]), interval * data.metric.display_scale, **style
        )
        sign = "+" if round(difference.mean, 12) > 0 else ""
        write(1.02, position, sign + format_minus(format_estimate(difference, data.metric.name)))


def _format_caption(data: PlotData, differences: Sequence[Estimate], notes: Sequence[str]) -> str:
    ranking = data.ranking
    interval_note = format_interval_note(differences)
    if interval_note and (ranking.comparison_count > 1 or ranking.stopping_rule):
        interval_note += ", not corrected for multiple tests"
    return join_caption(
        describe_data(ranking),
        format_replicates(ranking.ranked_settings),
        interval_note,
        *notes,
        format_excluded_note(ranking),
    )
