"""The metric against the swept keys: points, lines with facets, or a heat map."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from mnist_sweep.analysis.settings import Setting, get_key_values, group_settings, sort_settings
from mnist_sweep.report.figures.estimates import PlotData, format_replicates
from mnist_sweep.report.figures.heat_map import draw_heat_map
from mnist_sweep.report.figures.labels import format_setting_label, get_key_label
from mnist_sweep.report.figures.panel import AXES_SIZE, FACET_SIZE, Panel, create_legend_entry
from mnist_sweep.report.figures.scales import set_key_axis
from mnist_sweep.report.figures.style import GRAY, truncate_text
from mnist_sweep.report.formatting import format_estimate, join_words

MAX_POINTS = 12
MAX_FACETS = 9
LABEL_WIDTH = 30  # characters
MAX_LABEL_LINES = 4
DODGE_POINTS = 3  # between the lines of a facet, so that no interval hides another
_SEED_STYLE: dict[str, Any] = {"color": GRAY, "marker": "|", "linestyle": "", "markersize": 9}


def draw_result(data: PlotData) -> Panel:
    draw = {"points": _draw_points, "lines": _draw_lines, "heat_map": draw_heat_map}
    return draw[data.arrangement.kind](data)


def _draw_points(data: PlotData) -> Panel:
    """Draw a row for each of the best settings."""
    ranking, metric = data.ranking, data.metric
    settings = ranking.ranked_settings[:MAX_POINTS]
    labels = [_wrap_at_commas(data.format_label(setting)) for setting in settings]
    row_height = 0.14 + 0.16 * max(len(label.splitlines()) for label in labels)
    subset_note = data.format_subset_note(len(settings), len(ranking.ranked_settings), "settings")
    caption = data.format_caption(subset_note, data.format_off_scale_note(settings))
    size = 3.3, max(row_height * len(settings), 1.2)
    panel = Panel("result", f"{metric.label} of each setting", caption, size)
    (axes,) = panel.axes
    positions = range(len(settings))
    axes.set_yticks(positions, labels)
    axes.set_ylim(len(settings) - 0.4, -0.6)
    axes.grid(axis="y")

    seed_points = [
        (value * metric.display_scale, position)
        for position, setting in enumerate(settings)
        for value in setting.get_seed_values(metric.name).values()
    ]
    inlier_values = [value for value, row in seed_points if settings[row] not in data.outliers]
    data.set_axis(axes, "x", settings, inlier_values)
    if len(seed_points) > len(settings):
        axes.plot(*zip(*seed_points, strict=True), **_SEED_STYLE)
        panel.add_legend([create_legend_entry("each seed", **_SEED_STYLE)])
    data.draw_points(axes, "x", settings, positions)

    replicates = [format_replicates([setting]) for setting in settings]
    for position, setting in enumerate(settings):
        text = format_estimate(setting.estimate_metric(metric.name), metric.name)
        if len(set(replicates)) > 1:
            text += f" ({replicates[position]})"
        axes.text(1.02, position, text, va="center", transform=axes.get_yaxis_transform())
    return panel


def _wrap_at_commas(label: str) -> str:
    lines: list[str] = []
    for part in label.split(", "):
        if lines and len(f"{lines[-1]}, {part}") <= LABEL_WIDTH:
            lines[-1] += f", {part}"
        else:
            lines.append(part)
    lines[MAX_LABEL_LINES - 1 :] = [", ".join(lines[MAX_LABEL_LINES - 1 :])]
    return ",\n".join(truncate_text(line, LABEL_WIDTH) for line in lines if line)


def _draw_lines(data: PlotData) -> Panel:
    """Draw a line for each value of the color keys, in a facet for each value of the others."""
    ranking = data.ranking
    x_key, facet_keys = data.arrangement.x_key, data.arrangement.facet_keys
    line_keys = [key for key in data.arrangement.color_keys if key != x_key]
    all_facets = list(group_settings(ranking.ranked_settings, facet_keys).values())
    settings = [setting for facet in all_facets[:MAX_FACETS] for setting in facet]
    facets = list(group_settings(sort_settings(settings, facet_keys), facet_keys).values())
    key_labels = [get_key_label(key) for key in (x_key, *line_keys, *facet_keys)]
    subset_note = data.format_subset_note(len(facets), len(all_facets), "panels")
    panel = Panel(
        "result",
        f"{data.metric.label} by {join_words(key_labels)}",
        data.format_caption(subset_note, data.format_off_scale_note(settings)),
        FACET_SIZE if len(facets) > 1 else AXES_SIZE,
        len(facets),
    )
    x_values = get_key_values(ranking.primary_settings, x_key)
    all_series = list(data.styles.group_by_series(settings)) if line_keys else []
    dodge_step = DODGE_POINTS if data.has_intervals else 0
    for axes, facet in zip(panel.axes, facets, strict=True):
        get_position = set_key_axis(axes, x_key, x_values)
        x_positions = {value: get_position(value) for value in x_values}
        data.set_axis(axes, "y", settings)
        for line in group_settings(facet, line_keys).values():
            series = data.styles.get_series(line[0])
            index = all_series.index(series) if all_series else 0
            dodge = dodge_step * (index - max(len(all_series) - 1, 0) / 2)
            _draw_line(axes, data, line, x_positions, series.color if line_keys else GRAY, dodge)
            _label_outliers(axes, data, line, x_positions, index)
        if len(facets) > 1:
            title = format_setting_label(facet[0].values, facet_keys)
            axes.set_title(truncate_text(title, 36, max_lines=2), loc="left", size=8.5, pad=3)
    panel.add_legend([series.create_legend_entry() for series in all_series])
    return panel


def _draw_line(
    axes: Axes,
    data: PlotData,
    settings: Sequence[Setting],
    x_positions: dict[Any, float],
    color: str,
    dodge: float,
) -> None:
    """Join the means of `settings`, with a gap at each x value that has no ranked setting."""
    by_value = {setting.get_values([data.arrangement.x_key])[0]: setting for setting in settings}
    transform = offset_copy(axes.transData, axes.get_figure(root=True), dodge, units="points")
    means, _, _ = data.get_intervals([by_value.get(value) for value in x_positions])
    axes.plot(list(x_positions.values()), means, color=color, transform=transform)
    data.draw_points(axes, "y", settings, [x_positions[value] for value in by_value], transform)


def _label_outliers(
    axes: Axes, data: PlotData, line: Sequence[Setting], x_positions: dict[Any, float], index: int
) -> None:
    """Write the value of each outlier beside its triangle, at a height set by the line's index."""
    if not data.has_intervals:
        return
    is_at_bottom = data.metric.sign > 0
    for setting, mean in zip(line, data.get_intervals(line)[0], strict=True):
        if setting not in data.outliers:
            continue
        (value,) = setting.get_values([data.arrangement.x_key])
        is_in_left_half = list(x_positions).index(value) < (len(x_positions) - 1) / 2
        axes.annotate(
            f"{mean:.3g}",
            (x_positions[value], 0 if is_at_bottom else 1),
            (8 if is_in_left_half else -8, data.metric.sign * (6 + 9 * index)),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="left" if is_in_left_half else "right",
            va="center",
            size=7.5,
            color=data.styles.get_series(setting).color,
            bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5, "alpha": 0.85},
        )
