"""The metric against the number of parameters, and against training time."""

from collections.abc import Iterator
from typing import Any

from mnist_sweep.analysis.settings import group_settings
from mnist_sweep.report.figures.estimates import PlotData
from mnist_sweep.report.figures.panel import Panel, create_legend_entry
from mnist_sweep.report.figures.scales import set_metric_axis
from mnist_sweep.report.figures.style import TEXT_COLOR
from mnist_sweep.spec.metric import MetricSpec, get_metric

_COST_METRICS = {"parameters": "parameters", "time": "seconds"}  # by the name of the figure
_RING_STYLE: dict[str, Any] = {
    "color": TEXT_COLOR,
    "marker": "o",
    "markerfacecolor": "none",
    "linestyle": "",
}


def draw_costs(data: PlotData) -> Iterator[Panel]:
    """Draw a panel for each cost that varies."""
    for name, cost in _COST_METRICS.items():
        if len({setting.compute_mean(cost) for setting in data.ranking.ranked_settings}) > 1:
            yield _draw_cost(data, name, get_metric(cost))


def _draw_cost(data: PlotData, name: str, cost: MetricSpec) -> Panel:
    settings = data.ranking.ranked_settings
    costs = {setting: setting.compute_mean(cost.name) for setting in settings}
    caption = data.format_caption(data.format_off_scale_note(settings))
    panel = Panel(name, f"{data.metric.label} against {cost.label}", caption)
    (axes,) = panel.axes
    set_metric_axis(axes, "x", cost, costs.values(), extents=[0])
    data.set_axis(axes, "y", settings)
    training_keys = [key for key in data.ranking.keys if not key.startswith("model.")]
    entries = []
    for series, members in data.styles.group_by_series(settings).items():
        members.sort(key=costs.__getitem__)
        positions = [costs[setting] for setting in members]
        # A line has a meaning only where the network's size is all that changes along it.
        is_joined = (
            cost.name == "parameters"
            and len(set(positions)) == len(positions) > 1
            and len(group_settings(members, training_keys)) == 1
        )
        if is_joined:
            axes.plot(positions, data.get_intervals(members)[0], color=series.color)
        data.draw_points(axes, "y", members, positions)
        entries.append(series.create_legend_entry(linestyle="-" if is_joined else ""))
    if data.ranking.metric:
        best_mean = data.get_intervals(settings[:1])[0]
        axes.plot([costs[settings[0]]], best_mean, markersize=12, **_RING_STYLE)
        entries.append(create_legend_entry("best by validation", **_RING_STYLE))
    panel.add_legend(entries)
    return panel
