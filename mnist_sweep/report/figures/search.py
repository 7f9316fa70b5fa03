"""The course of a search: the Pareto front, the best so far, each key, and the keys' importance."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mnist_sweep.analysis.pareto import find_best_candidates
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import ALIASES
from mnist_sweep.report.figures.estimates import find_outliers
from mnist_sweep.report.figures.labels import describe_data, get_key_label, join_caption
from mnist_sweep.report.figures.panel import AXES_SIZE, FACET_SIZE, Panel, create_legend_entry
from mnist_sweep.report.figures.scales import set_key_axis, set_metric_axis, set_range_axis
from mnist_sweep.report.figures.series import OTHER_SERIES, Series, SettingStyles
from mnist_sweep.report.figures.style import GRAY, truncate_text
from mnist_sweep.spec.metric import MetricSpec, get_metric
from mnist_sweep.store.search import Candidate, SearchLog

MAX_LARGE_MARKERS = 200
_STATUS_MARKERS = {"complete": "o", "pruned": "x", "diverged": "v"}


class SearchPlots:
    """Draws the panels of one search."""

    def __init__(self, log: SearchLog, ranking: Ranking, styles: SettingStyles) -> None:
        self._log = log
        self._dataset = describe_data(ranking)
        self._objectives = [get_metric(name) for name in log.metrics]
        self._metric = next(metric for metric in self._objectives if metric.split == "val")
        self._dimensions = [x for x in log.dimensions if x.key not in log.compare]
        settings = {trial.id: setting for setting in ranking.settings for trial in setting.trials}
        self._series: dict[int, Series] = {}  # by candidate number
        self._groups: dict[str, list[Candidate]] = defaultdict(list)  # by compared values
        for candidate in log.candidates:
            setting = next(filter(None, map(settings.get, candidate.trial_ids)), None)
            self._series[candidate.number] = styles.get_series(setting) if setting else OTHER_SERIES
            self._groups[candidate.compared_value].append(candidate)
        self._scores = {
            candidate.number: self._get_value(candidate, self._metric)
            for candidate in log.candidates
            if candidate.values or (candidate.status == "pruned" and candidate.curve)
        }
        scores = np.array(list(self._scores.values()))
        self._inlier_scores = scores[~find_outliers(scores, self._metric, scores)]

    def draw_panels(self) -> Iterator[Panel]:
        if not any(candidate.values for candidate in self._log.candidates):
            return
        for cost in self._objectives:
            if cost is not self._metric:
                yield self._draw_front(cost)
        yield self._draw_progress()
        if self._dimensions:
            yield self._draw_keys()
        if importances := self._draw_importances():
            yield importances

    def _draw_front(self, cost: MetricSpec) -> Panel:
        caption = f"{self._dataset}; as scored in the search, before the fresh seeds"
        panel = Panel("front", "the Pareto front", caption)
        (axes,) = panel.axes
        complete = [candidate for candidate in self._log.candidates if candidate.values]
        costs = {candidate.number: self._get_value(candidate, cost) for candidate in complete}
        front = sorted(find_best_candidates(self._log), key=lambda x: costs[x.number])
        set_metric_axis(axes, "x", cost, costs.values())
        front_scores = [self._scores[candidate.number] for candidate in front]
        set_metric_axis(axes, "y", self._metric, [*self._inlier_scores, *front_scores])
        if len(self._objectives) == 2:
            for group_name in self._groups:
                members = [
                    candidate for candidate in front if candidate.compared_value == group_name
                ]
                axes.step(
                    [costs[candidate.number] for candidate in members],
                    [self._scores[candidate.number] for candidate in members],
                    where="post" if cost.sign < 0 else "pre",
                    color=self._get_group_series(group_name).color,
                )
        self._scatter_candidates(axes, complete, costs)
        panel.add_legend(self._create_legend(complete))
        return panel

    def _draw_progress(self) -> Panel:
        panel = Panel("progress", f"the best {self._metric.label} so far", self._format_caption())
        (axes,) = panel.axes
        set_metric_axis(axes, "y", self._metric, self._inlier_scores)
        set_range_axis(axes, 1, max(map(len, self._groups.values())), log=False)
        axes.set_xlabel("candidate")
        ordinals: dict[int, float] = {}  # within its group, by candidate number
        select_better = max if self._metric.sign > 0 else min
        for group_name, candidates in self._groups.items():
            ordinals |= {x.number: ordinal for ordinal, x in enumerate(candidates, start=1)}
            numbers = [candidate.number for candidate in candidates if candidate.values]
            if best_scores := list(
                itertools.accumulate(map(self._scores.__getitem__, numbers), select_better)
            ):
                steps = [*(ordinals[number] for number in numbers), len(candidates)]
                color = self._get_group_series(group_name).color
                axes.step(steps, [*best_scores, best_scores[-1]], where="post", color=color)
        self._scatter_candidates(axes, self._log.candidates, ordinals)
        panel.add_legend(self._create_legend(self._log.candidates))
        return panel

    def _draw_keys(self) -> Panel:
        title = f"{self._metric.label} against each searched key"
        size = FACET_SIZE if len(self._dimensions) > 1 else AXES_SIZE
        panel = Panel("keys", title, self._format_caption(), size, len(self._dimensions))
        in_range = list(filter(self._log.contains, self._log.candidates))
        for axes, dimension in zip(panel.axes, self._dimensions, strict=True):
            key = ALIASES.get(dimension.key, dimension.key)
            get_position: Callable[[float], float] = float
            if dimension.choices is None:
                set_range_axis(axes, dimension.low, dimension.high, log=dimension.log)
                axes.set_xlabel(truncate_text(get_key_label(key), 36))
            else:
                get_position = set_key_axis(axes, key, dimension.choices)
            set_metric_axis(axes, "y", self._metric, self._inlier_scores)
            candidates = [candidate for candidate in in_range if dimension.key in candidate.params]
            positions = {x.number: get_position(x.params[dimension.key]) for x in candidates}
            self._scatter_candidates(axes, candidates, positions)
        panel.add_legend(self._create_legend(in_range))
        return panel

    def _draw_importances(self) -> Panel | None:
        from mnist_sweep.analysis.studies import compute_importances  # imports Optuna

        labels, shares, colors = [], [], []
        for group_name in self._groups:
            series = self._get_group_series(group_name)
            for key, share in compute_importances(self._log, group_name).items():
                label = get_key_label(ALIASES.get(key, key))
                labels.append(f"{label} ({series.label})" if group_name else label)
                shares.append(share)
                colors.append(series.color)
        if not labels:
            return None
        caption = f"{self._dataset}; Optuna's PED-ANOVA, which is imprecise with few candidates"
        size = 3.2, 0.36 * len(labels) + 0.2
        panel = Panel("importances", "which keys set the best candidates apart", caption, size)
        (axes,) = panel.axes
        positions = range(len(labels))
        bars = axes.barh(positions, shares, 0.6, color=colors)
        axes.bar_label(bars, [f"{share:.0%}" for share in shares], padding=3)
        axes.set_yticks(positions, [truncate_text(label, 28, max_lines=2) for label in labels])
        axes.set(xlim=(0, 1.1), ylim=(len(labels) - 0.4, -0.6), xticks=[])
        axes.spines["bottom"].set_visible(False)
        return panel

    def _scatter_candidates(
        self, axes: Axes, candidates: Sequence[Candidate], positions: Mapping[int, float]
    ) -> None:
        """Mark each candidate that has ended. Diverged ones and outliers lie on the worse edge."""
        bottom, top = axes.get_ylim()
        worse_edge = bottom if self._metric.sign > 0 else top
        groups: dict[tuple[Series, str], list[int]] = defaultdict(list)
        for candidate in candidates:
            if marker := _STATUS_MARKERS.get(candidate.status):
                groups[self._series[candidate.number], marker].append(candidate.number)
        for (series, marker), numbers in groups.items():
            scores = [self._scores.get(number, worse_edge) for number in numbers]
            axes.plot(
                [positions[number] for number in numbers],
                np.clip(scores, bottom, top),
                marker,
                color=series.color,
                markersize=4.5 if len(candidates) < MAX_LARGE_MARKERS else 2.5,
                alpha=0.6 if series is OTHER_SERIES else 0.9,
                zorder=2 if series is OTHER_SERIES else 3,
                clip_on=False,
            )

    def _create_legend(self, candidates: Sequence[Candidate]) -> list[Line2D]:
        all_series = dict.fromkeys(self._series[candidate.number] for candidate in candidates)
        entries = [
            create_legend_entry(series.label, color=series.color, marker="o", linestyle="")
            for series in all_series
            if series is not OTHER_SERIES
        ]
        statuses = {candidate.status for candidate in candidates}
        for status, marker in _STATUS_MARKERS.items():
            if status in statuses and statuses != {"complete"}:
                entries.append(create_legend_entry(status, color=GRAY, marker=marker, linestyle=""))
        return entries

    def _format_caption(self) -> str:
        edge_note = ""
        if len(self._inlier_scores) < len(self._scores):
            edge = "bottom" if self._metric.sign > 0 else "top"
            edge_note = f"those on the {edge} edge are off the scale"
        return join_caption(self._dataset, "each candidate at its last epoch", edge_note)

    def _get_group_series(self, group_name: str) -> Series:
        """Return the series of one combination of compared values."""
        return self._series[self._groups[group_name][0].number] if group_name else OTHER_SERIES

    def _get_value(self, candidate: Candidate, metric: MetricSpec) -> float:
        if not candidate.values:
            return candidate.curve[-1] * metric.display_scale
        return candidate.values[self._objectives.index(metric)] * metric.display_scale
