"""The settings' means and intervals as plots draw them, with outliers off the scale."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Transform

from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting
from mnist_sweep.messages import format_count
from mnist_sweep.report.figures.arrangement import Arrangement
from mnist_sweep.report.figures.labels import describe_data, format_setting_label, join_caption
from mnist_sweep.report.figures.scales import AxisName, is_percent_score, set_metric_axis
from mnist_sweep.report.figures.series import SettingStyles
from mnist_sweep.report.formatting import format_interval_note
from mnist_sweep.report.tables import format_excluded_counts
from mnist_sweep.spec.metric import MetricSpec

MAX_INTERVALS = 60  # more would hide the means
OUTLIER_FACTOR = 8  # an outlier is this many typical distances from the best value
MIN_RELATIVE_DISTANCE = 0.25  # of the best error or loss; a typical distance is at least this
OFF_SCALE_NOTE = "triangles at the edge are off the scale"


class PlotData:
    """What the plots of one ranking share: the metric's estimates, and the settings' styles."""

    def __init__(self, ranking: Ranking, metric: MetricSpec, arrangement: Arrangement) -> None:
        self.ranking = ranking
        self.metric = metric
        self.arrangement = arrangement
        self.styles = SettingStyles(ranking, arrangement)
        self.has_intervals = len(ranking.ranked_settings) <= MAX_INTERVALS
        self._estimates: dict[Setting | None, tuple[float, float]] = {}
        for setting in ranking.ranked_settings:
            if self.has_intervals:
                estimate = setting.estimate_metric(metric.name)
                self._estimates[setting] = estimate.mean, estimate.half_width
            else:
                self._estimates[setting] = setting.compute_mean(metric.name), math.nan
        self.outliers = self._find_outliers()

    def format_label(self, setting: Setting) -> str:
        """Describe a setting, with the compared keys of a search first."""
        keys = sorted(self.ranking.keys, key=lambda key: key not in self.ranking.compared_keys)
        return format_setting_label(setting.values, keys)

    def get_intervals(self, settings: Sequence[Setting | None]) -> np.ndarray:
        """Return the rows mean, low and high, in display units. An unranked setting has NaN."""
        pairs = [self._estimates.get(setting, (math.nan, math.nan)) for setting in settings]
        means, half_widths = np.reshape(pairs, (-1, 2)).T * self.metric.display_scale
        return np.array([means, means - half_widths, means + half_widths])

    def set_axis(
        self,
        axes: Axes,
        axis_name: AxisName,
        settings: Sequence[Setting],
        extents: Sequence[float] = (),
    ) -> None:
        """Scale the axis for the inliers among `settings`, their intervals and `extents`."""
        inliers = [setting for setting in settings if setting not in self.outliers]
        means, lows, highs = self.get_intervals(inliers or settings)
        # One collapsed seed gives its setting an interval that would flatten all others.
        max_overhang = max(np.ptp(means) / 2, 3 * get_finite_median(highs - means))
        low, high = means.min() - max_overhang, means.max() + max_overhang
        clipped = np.clip([*lows, *highs, *extents], low, high)
        set_metric_axis(axes, axis_name, self.metric, means, clipped)

    def draw_points(
        self,
        axes: Axes,
        metric_axis: AxisName,
        settings: Sequence[Setting],
        positions: Sequence[float],
        transform: Transform | None = None,
    ) -> None:
        """Draw each setting's mean and interval in its style. Call `set_axis` first."""
        by_style: dict[tuple[tuple[str, Any], ...], list[int]] = {}
        for index, setting in enumerate(settings):
            by_style.setdefault(tuple(self.styles.get_style(setting).items()), []).append(index)
        intervals = self.get_intervals(settings)
        intervals[0, [setting in self.outliers for setting in settings]] = (
            -self.metric.sign * np.inf
        )
        for style, indices in by_style.items():
            draw_intervals(
                axes,
                metric_axis,
                np.take(positions, indices),
                intervals[:, indices],
                markersize=5 if self.has_intervals else 3,
                transform=transform or axes.transData,
                **dict(style),
            )

    def format_caption(self, *notes: str, has_intervals: bool | None = None) -> str:
        """Name the data set, what a mean and its interval cover, and the trials in no mean."""
        ranking = self.ranking
        interval_note = ""
        if self.has_intervals if has_intervals is None else has_intervals:
            name = self.metric.name
            shown = ranking.ranked_settings[:MAX_INTERVALS]
            interval_note = format_interval_note([x.estimate_metric(name) for x in shown])
        replicates = format_replicates(ranking.ranked_settings)
        return join_caption(
            describe_data(ranking), replicates, interval_note, *notes, format_excluded_note(ranking)
        )

    def format_off_scale_note(self, settings: Sequence[Setting]) -> str:
        return OFF_SCALE_NOTE if self.outliers.intersection(settings) else ""

    def format_subset_note(self, shown_count: int, total_count: int, plural_noun: str) -> str:
        if shown_count == total_count:
            return ""
        order = "best" if self.ranking.metric else "first"
        return f"the {order} {shown_count} of {total_count:,} {plural_noun}"

    def _find_outliers(self) -> set[Setting]:
        settings = self.ranking.ranked_settings
        means, _, highs = self.get_intervals(settings)
        collapsed = set(self.ranking.collapsed_settings)
        is_reference = np.array([setting not in collapsed for setting in settings], bool)
        if is_reference.sum() < 2:  # no differences that a collapsed setting could flatten
            is_reference[:] = True
        is_outlier = find_outliers(
            means, self.metric, means[is_reference], (highs - means)[is_reference]
        )
        scores = self.metric.sign * means
        is_outlier |= scores < scores.min(where=is_reference, initial=np.inf)
        return set(itertools.compress(settings, is_outlier))


def find_outliers(
    values: np.ndarray, metric: MetricSpec, reference: np.ndarray, half_widths: Any = ()
) -> np.ndarray:
    """Return a mask of the `values` so poor that an axis with them would flatten `reference`."""
    if not len(reference):
        return np.zeros(len(values), bool)
    best = metric.sign * np.max(metric.sign * reference)
    typical_distance = get_typical_distance(abs(reference - best), half_widths, best, metric)
    return np.asarray(metric.sign * (best - values) > OUTLIER_FACTOR * typical_distance)


def get_typical_distance(
    distances: np.ndarray, half_widths: Any, best: float, metric: MetricSpec
) -> float:
    best_error = max(100 - best, 1) if is_percent_score(metric) else abs(best)
    min_distance = MIN_RELATIVE_DISTANCE * best_error
    return max(get_finite_median(distances), get_finite_median(half_widths), min_distance)


def get_finite_median(values: Any) -> float:
    finite = np.extract(np.isfinite(values), values)
    return float(np.median(finite)) if len(finite) else 0


def draw_intervals(
    axes: Axes, metric_axis: AxisName, positions: np.ndarray, intervals: np.ndarray, **style: Any
) -> None:
    """Draw the rows mean, low and high. A mean beyond the limits becomes a triangle on the edge."""
    means, lows, highs = intervals
    axis = axes.xaxis if metric_axis == "x" else axes.yaxis
    start, end = axis.get_view_interval()
    below_marker, above_marker = "<>" if metric_axis == "x" else "v^"

    def plot(along: np.ndarray, values: np.ndarray, **changes: Any) -> None:
        if len(along):
            coordinates = (values, along) if metric_axis == "x" else (along, values)
            axes.plot(*coordinates, scalex=False, scaley=False, **(style | changes))

    is_inside = (start <= means) & (means <= end)
    has_interval = is_inside & np.isfinite(lows)
    # One line for all intervals, broken by NaN.
    segments = np.transpose([lows, highs, np.full_like(lows, np.nan)])[has_interval]
    ends = segments.clip(start, end).ravel()
    plot(positions[has_interval].repeat(3), ends, marker="", linewidth=1.2, alpha=0.7)
    plot(positions[is_inside], means[is_inside], linestyle="")
    for mask, marker in (means < start, below_marker), (means > end, above_marker):
        edges = means[mask].clip(start, end)
        plot(positions[mask], edges, marker=marker, linestyle="", clip_on=False, zorder=3)


def format_replicates(settings: Sequence[Setting]) -> str:
    """Say how many seeds and folds a setting has: `3 to 12 seeds`, or `1 seed, 5 folds`."""
    seed_counts = [setting.seed_count for setting in settings]
    text = format_count(max(seed_counts), "seed")
    if min(seed_counts) < max(seed_counts):
        text = f"{min(seed_counts)} to {text}"
    if fold_count := len(settings[0].trials[0].data.fold_sizes):
        text += f", {fold_count} folds"
    return text


def format_excluded_note(ranking: Ranking) -> str:
    counts = [format_excluded_counts(ranking.primary_settings)]
    if superseded_count := sum(len(setting.trials) for setting in ranking.superseded_settings):
        counts.append(f"{superseded_count:,} superseded")
    return f"trials left out: {', '.join(filter(None, counts))}" if any(counts) else ""
