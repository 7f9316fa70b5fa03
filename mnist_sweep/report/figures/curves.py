"""Loss and accuracy by epoch."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mnist_sweep.analysis.effects import has_several_losses
from mnist_sweep.analysis.settings import Setting
from mnist_sweep.report.figures.estimates import PlotData
from mnist_sweep.report.figures.labels import describe_data, join_caption
from mnist_sweep.report.figures.panel import Panel, create_legend_entry
from mnist_sweep.report.figures.scales import set_metric_axis, set_range_axis
from mnist_sweep.spec.metric import SPLIT_LABELS, get_metric

MAX_MARKERS = 10  # on one curve
_TRAINING_STYLE = {
    "linestyle": (0, (3, 2)),
    "linewidth": 1,
    "markerfacecolor": "white",
    "zorder": 1.5,
}


def draw_curves(data: PlotData) -> Iterator[Panel]:
    """Draw the highlighted settings. Without validation data, tracked test scores stand in."""
    ranking, settings = data.ranking, data.styles.highlighted_settings
    split = "val" if ranking.metric else "test"
    evaluated = [x for x in settings if f"{split}_loss" in x.complete_trials[0].history[0]]
    caption = _format_caption(data, SPLIT_LABELS[split] if evaluated else None)
    inliers = [setting for setting in settings if setting not in data.outliers] or settings
    for score, name in ("loss", "loss"), ("acc", "accuracy"):
        metric = dataclasses.replace(get_metric(f"train_{score}"), label=name)
        is_mixed = score == "loss" and has_several_losses(settings)
        note = "each training loss is the setting's own" if is_mixed else ""
        panel = Panel(name, f"{name} by epoch", join_caption(caption, note))
        (axes,) = panel.axes
        scaled_curves = []  # each (trial, epoch)
        epoch_count = 1
        for setting in settings:
            style = data.styles.get_style(setting)
            styles = {"train": style | _TRAINING_STYLE}
            if setting in evaluated:
                styles[split] = style
            for curve_split, curve_style in styles.items():
                curves = setting.get_curves(f"{curve_split}_{score}") * metric.display_scale
                _draw_setting(axes, setting, curves, curve_style, has_markers=curve_split == split)
                epoch_count = max(epoch_count, curves.shape[1])
                if setting in inliers:
                    scaled_curves.append(curves)
        means = np.concatenate([np.nanmean(curves, axis=0) for curves in scaled_curves])
        set_metric_axis(axes, "y", metric, means, np.concatenate(scaled_curves, axis=None))
        set_range_axis(axes, 1, epoch_count, log=False)
        axes.set_xlabel("epoch")
        if len(ranking.settings) > 1:
            panel.add_legend([_create_entry(data, x, is_inlier=x in inliers) for x in settings])
        yield panel


def _draw_setting(
    axes: Axes, setting: Setting, curves: np.ndarray, style: dict[str, Any], *, has_markers: bool
) -> None:
    """Draw `curves` (trial, epoch) as their mean within their range.

    Trials that stop early are drawn one by one: a mean would jump where each of them ends.
    """
    epochs = np.arange(1, curves.shape[1] + 1)
    marker_size = 4 if has_markers or len(epochs) == 1 else 0
    if best_epochs := _get_best_epochs(setting):
        style = style | {"linewidth": 1, "alpha": max(len(curves) ** -0.4, 0.3)}
        for curve, best_epoch in zip(curves, best_epochs, strict=True):
            axes.plot(epochs, curve, markersize=marker_size, markevery=[best_epoch - 1], **style)
        return
    marker_step = max(len(epochs) // MAX_MARKERS, 1)
    axes.plot(epochs, curves.mean(axis=0), markersize=marker_size, markevery=marker_step, **style)
    if len(curves) > 1:
        lows, highs = curves.min(axis=0), curves.max(axis=0)
        axes.fill_between(epochs, lows, highs, color=style["color"], alpha=0.12, linewidth=0)


def _get_best_epochs(setting: Setting) -> list[int]:
    """Return each trial's best epoch, or none without early stopping."""
    trials = setting.complete_trials
    return [int(trial.metrics["best_epoch"]) for trial in trials if "best_epoch" in trial.metrics]


def _create_entry(data: PlotData, setting: Setting, *, is_inlier: bool) -> Line2D:
    label = data.format_label(setting)
    if not is_inlier:
        label += " (off the scale)"
    return create_legend_entry(label, **data.styles.get_style(setting))


def _format_caption(data: PlotData, solid_split: str | None) -> str:
    ranking, settings = data.ranking, data.styles.highlighted_settings
    parts = [describe_data(ranking)]
    total_count = len(ranking.ranked_settings)
    if settings == ranking.ranked_settings[: len(settings)]:
        parts.append(data.format_subset_note(len(settings), total_count, "settings"))
    else:
        order = "best" if ranking.metric else "first"
        parts.append(f"of {total_count:,} settings, the {order} of each color")
    parts.append(f"solid: {solid_split}, dashed: training" if solid_split else "dashed: training")
    averaged = [setting for setting in settings if not _get_best_epochs(setting)]
    if any(len(setting.complete_trials) > 1 for setting in averaged):
        parts.append("band: all trials")
    if len(averaged) < len(settings):
        parts.append("early stopping: a line for each trial, marked at its best epoch")
    return join_caption(*parts)
