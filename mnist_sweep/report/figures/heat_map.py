"""The metric by two keys, as shaded cells with their values."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from mnist_sweep.analysis.settings import Setting, get_key_values
from mnist_sweep.messages import UserError
from mnist_sweep.report.figures.estimates import PlotData
from mnist_sweep.report.figures.labels import get_key_label, get_value_label
from mnist_sweep.report.figures.panel import AXES_SIZE, Panel
from mnist_sweep.report.figures.scales import is_percent_score
from mnist_sweep.report.figures.style import CAPTION_COLOR, TEXT_COLOR, truncate_text
from mnist_sweep.report.formatting import format_estimate, format_metric_with_unit, join_words
from mnist_sweep.report.tables import format_excluded_counts
from mnist_sweep.spec.metric import get_metric

MAX_SIDE = 40  # cells; a larger matrix is drawn without borders between them
# Neutral, since hues identify settings.
_COLORMAP = LinearSegmentedColormap.from_list("slate", ["#EDF0F4", "#3D4859"])


def draw_heat_map(data: PlotData) -> Panel:
    """Where further keys vary, a cell shows the best of its settings by validation."""
    metric = data.metric
    x_key, y_key = data.arrangement.x_key, data.arrangement.y_key
    ranking = data.ranking.select_best_by([y_key, x_key])
    rows = get_key_values(ranking.primary_settings, y_key)
    columns = get_key_values(ranking.primary_settings, x_key)
    if max(len(rows), len(columns)) > MAX_SIDE:
        raise UserError(f"--y {y_key}: a heat map takes at most {MAX_SIDE} values of each key")
    x_label, y_label = get_key_label(x_key), get_key_label(y_key)
    notes = ["darker is better"]
    if ranking.merged_keys:
        notes.append(f"the best over {join_words(list(map(get_key_label, ranking.merged_keys)))}")
    if ranking.metric:
        notes.append(f"framed: the best by {get_metric(ranking.metric).label}")
    size = max(0.68 * len(columns), AXES_SIZE[0]), max(0.38 * len(rows), AXES_SIZE[1])
    title = f"{format_metric_with_unit(metric.name)} by {y_label} and {x_label}"
    panel = Panel("result", title, data.format_caption(*notes, has_intervals=True), size)
    (axes,) = panel.axes

    shades = _compute_shades(data, ranking.ranked_settings)
    colors = np.ones((len(rows), len(columns), 4))
    for setting in ranking.primary_settings:
        row_value, column_value = setting.get_values([y_key, x_key])
        row, column = rows.index(row_value), columns.index(column_value)
        if setting not in shades:
            text = format_excluded_counts([setting]).replace(", ", "\n")
            axes.text(column, row, text, ha="center", va="center", color=CAPTION_COLOR, size=7)
            continue
        colors[row, column] = _COLORMAP(shades[setting])
        text = format_estimate(setting.estimate_metric(metric.name), metric.name)
        text_color = "white" if shades[setting] > 0.62 else TEXT_COLOR
        axes.text(
            column,
            row,
            text.replace(" ±", "\n±"),
            ha="center",
            va="center",
            color=text_color,
            size=8.5,
        )
        if ranking.metric and setting is ranking.settings[0]:
            frame = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, linewidth=3, zorder=3)
            frame.set(color=data.styles.get_style(setting)["color"], clip_on=False)
            axes.add_patch(frame)
    draw_cells(axes, colors)

    width = int(size[0] / len(columns) * 14)
    x_ticks = [truncate_text(get_value_label(x_key, value), width, 3) for value in columns]
    y_ticks = [truncate_text(get_value_label(y_key, value), 24) for value in rows]
    axes.set_xticks(range(len(columns)), x_ticks)
    axes.set_yticks(range(len(rows)), y_ticks)
    axes.set(xlabel=truncate_text(x_label, 50), ylabel=truncate_text(y_label, 36))
    return panel


def draw_cells(axes: Axes, colors: np.ndarray) -> None:
    """Fill the axes with a cell for each (row, column) of `colors`, the first row on top."""
    row_edges, column_edges = (np.arange(count + 1) - 0.5 for count in colors.shape[:2])
    if len(colors) <= MAX_SIDE:
        axes.pcolormesh(column_edges, row_edges, colors, edgecolors="white", linewidth=1)
    else:
        axes.imshow(colors, aspect="auto")
    axes.set_ylim(row_edges[-1], row_edges[0])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _compute_shades(data: PlotData, settings: Sequence[Setting]) -> dict[Setting, float]:
    """Map the outliers and the worst inlier to 0, and the best to 1, by the log of the error."""
    means, _, _ = data.get_intervals(settings)
    errors = 100 - means if is_percent_score(data.metric) else -data.metric.sign * means
    scores = -np.log(np.maximum(errors, 1e-4)) if errors.min() >= 0 else -errors
    is_inlier = [setting not in data.outliers for setting in settings]
    worst = scores.min(where=is_inlier, initial=scores.max())
    shades = (scores - worst).clip(min=0) / (scores.max() - worst or 1)
    return dict(zip(settings, shades.tolist(), strict=True))
