"""Axis scales that suit their values, with tick labels that do not overlap."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from mnist_sweep.report.figures.labels import format_minus, get_key_label, get_value_label
from mnist_sweep.report.figures.style import CHARACTERS_PER_INCH, truncate_text
from mnist_sweep.report.formatting import format_rounded
from mnist_sweep.spec.metric import MetricSpec

AxisName = Literal["x", "y"]
ScaleFunction = Callable[[Any], Any]

LOG_SCALE_RATIO = 5  # the ratio of the highest value to the lowest that calls for a log scale
MAX_EXACT_TICKS = 8
MARGIN = 0.07  # of the range of the values, at each end of an axis
# In order of priority.
STRETCHED_TICKS = (90, 99, 50, 100, 95, 80, 98, 99.5, 0, 97, 70, 99.8, 20, 85, 93, 96)


def is_percent_score(metric: MetricSpec) -> bool:
    """Whether the metric's best possible value is 100%."""
    return metric.unit == "%" and metric.direction == "maximize"


def is_numeric(values: Iterable[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def set_metric_axis(
    axes: Axes,
    axis_name: AxisName,
    metric: MetricSpec,
    values: Iterable[float],
    extents: Iterable[float] = (),
) -> None:
    """Set the scale, limits, ticks and label of an axis.

    Args:
        values: In display units. They choose the scale: a wide range of percent scores is
            stretched near 100, and a wide range of anything else gets a log scale.
        extents: Further values to keep within the limits, such as the ends of intervals.
    """
    lowest, highest = _get_finite_range(values)
    low, high = _get_finite_range([lowest, highest, *extents])
    if lowest >= 0:
        low = max(low, 0)
    if metric.unit == "%":
        high = min(high, 100)
    label = f"{metric.label} ({metric.unit})" if metric.unit else metric.label
    if is_percent_score(metric) and 100 - lowest > max(LOG_SCALE_RATIO * (100 - highest), 10):
        _set_stretched_scale(axes, axis_name, low, high, highest)
        label += ", stretched near 100"
    elif not is_percent_score(metric) and 0 < LOG_SCALE_RATIO * lowest < highest:
        _set_log_scale(axes, axis_name, max(low, lowest / 1.5), high)
        label += ", log scale"
    else:
        set_linear_scale(axes, axis_name, low, high)
    width = int((_get_length_inches(axes, axis_name) + 0.4) * CHARACTERS_PER_INCH)
    axes.set(**{f"{axis_name}label": truncate_text(label, width, max_lines=2)})
    axes.grid(axis=axis_name)


def set_key_axis(axes: Axes, key: str, values: Sequence[Any]) -> ScaleFunction:
    """Put the values of `key` on the x axis. Return the function from a value to its position."""
    axes.set_xlabel(truncate_text(get_key_label(key), 36))
    if not is_numeric(values):
        width = int(_get_length_inches(axes, "x") * CHARACTERS_PER_INCH / min(len(values), 6))
        labels = [truncate_text(get_value_label(key, value), width - 2) for value in values]
        axes.set_xlim(-0.5, len(values) - 0.5)
        _set_ticks(axes, "x", dict(enumerate(labels)))
        return list(values).index
    low, high = min(values), max(values)
    step_changes = np.diff(sorted(values), 2)
    is_evenly_spaced = len(values) > 2 and np.allclose(step_changes, 0, atol=(high - low) * 1e-6)
    set_range_axis(axes, low, high, log=0 < LOG_SCALE_RATIO * low <= high and not is_evenly_spaced)
    tick_labels = {value: format_rounded(value) for value in [low, high, *values]}
    if len(values) <= MAX_EXACT_TICKS and max(map(len, tick_labels.values())) <= 6:
        _set_ticks(axes, "x", tick_labels)
    return float


def set_range_axis(axes: Axes, low: float, high: float, *, log: bool) -> None:
    """Make the x axis span `low` to `high`, with integer ticks if `low` is an integer."""
    if log:
        _set_log_scale(axes, "x", low, high)
    else:
        set_linear_scale(axes, "x", low, high, integer=isinstance(low, int))


def set_linear_scale(
    axes: Axes, axis_name: AxisName, low: float, high: float, *, integer: bool = False
) -> None:
    limits = _add_margins(low, high, float, float)
    axes.set(**{f"{axis_name}lim": limits})
    ticks_per_inch = 1.8 if axis_name == "x" else 2.6
    max_bins = max(int(_get_length_inches(axes, axis_name) * ticks_per_inch), 4)
    min_ticks = 1 if integer else 3
    locator = MaxNLocator(max_bins, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=min_ticks)
    ticks = locator.tick_values(*limits)
    digits = max(-math.floor(math.log10(ticks[1] - ticks[0]) + 1e-9), 0)
    labels = {tick: f"{tick:z.{digits}f}" if digits else _abbreviate_number(tick) for tick in ticks}
    _set_ticks(axes, axis_name, {tick: format_minus(label) for tick, label in labels.items()})


def _set_log_scale(axes: Axes, axis_name: AxisName, low: float, high: float) -> None:
    axes.set(**{f"{axis_name}lim": _add_margins(low, high, math.log, math.exp)})
    axes.set(**{f"{axis_name}scale": "log"})
    decades_per_inch = math.log10(high / low) / _get_length_inches(axes, axis_name)
    mantissas: tuple[float, ...]
    if decades_per_inch > 1.3:
        mantissas = (1,)
    elif decades_per_inch > 0.75:
        mantissas = (1, 3)
    elif decades_per_inch > 0.3:
        mantissas = (1, 2, 5)
    else:
        mantissas = (1, 2, 5, 3, 7, 1.5, 4)
    exponents = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    ticks = [mantissa * 10.0**exponent for mantissa in mantissas for exponent in exponents]
    _set_ticks(axes, axis_name, {tick: _abbreviate_number(tick) for tick in ticks})


def _set_stretched_scale(
    axes: Axes, axis_name: AxisName, low: float, high: float, best: float
) -> None:
    """Position a percentage by the logarithm of its distance from a ceiling just above 100.

    The ceiling follows the `best` mean, so that an interval that reaches 100 takes little room.
    """
    ceiling = 100 + max(100 - best, 0.5) / 2

    def forward(percentage: Any) -> Any:
        return -np.log(np.maximum(ceiling - percentage, 1e-9))

    def inverse(position: Any) -> Any:
        return ceiling - np.exp(-position)

    axes.set(**{f"{axis_name}lim": _add_margins(low, high, forward, inverse)})
    set_scale = axes.set_xscale if axis_name == "x" else axes.set_yscale
    set_scale("function", functions=(forward, inverse))
    _set_ticks(axes, axis_name, {tick: f"{tick:g}" for tick in STRETCHED_TICKS})


def _set_ticks(axes: Axes, axis_name: AxisName, labels: dict[Any, str]) -> None:
    """Set the ticks in the order of `labels`, skipping each that would touch an earlier one."""
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    start, end, *positions = axis.get_transform().transform([*axis.get_view_interval(), *labels])
    length = _get_length_inches(axes, axis_name)
    spans: dict[float, tuple[float, float]] = {}  # of each kept tick's label, in inches
    for (tick, label), position in zip(labels.items(), positions, strict=True):
        center = (position - start) / (end - start) * length
        radius = (len(label) + 1) / CHARACTERS_PER_INCH / 1.8 if axis_name == "x" else 0.12
        low, high = center - radius, center + radius
        overlaps = any(low < span[1] and span[0] < high for span in spans.values())
        if 0 <= center <= length and not overlaps:
            spans[tick] = low, high
    ticks = sorted(spans)
    axis.set_ticks(ticks, [labels[tick] for tick in ticks])
    axis.set_minor_locator(NullLocator())


def _add_margins(
    low: float, high: float, forward: ScaleFunction, inverse: ScaleFunction
) -> tuple[float, float]:
    start, end = forward(low), forward(high)
    margin = MARGIN * round(end - start, 12) or 0.01 * round(abs(end), 12) or 0.01
    return inverse(start - margin), inverse(end + margin)


def _get_finite_range(values: Iterable[float]) -> tuple[float, float]:
    finite = [value for value in values if math.isfinite(value)]
    return min(finite, default=0), max(finite, default=1)


def _get_length_inches(axes: Axes, axis_name: AxisName) -> float:
    pixels = axes.bbox.width if axis_name == "x" else axes.bbox.height
    return float(pixels) / axes.figure.dpi


def _abbreviate_number(value: float) -> str:
    for factor, suffix in (1e6, "M"), (1e3, "k"):
        if factor <= value < 1e3 * factor:
            return f"{value / factor:g}{suffix}"
    return f"{round(value, 12):zg}"
