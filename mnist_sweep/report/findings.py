"""Warnings about a ranking: trials that are in no mean, imbalance, curves and range edges."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mnist_sweep.analysis.classes import compute_class_results
from mnist_sweep.analysis.pareto import find_best_candidates
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import ALIASES, Setting, get_key_values, group_settings
from mnist_sweep.messages import format_count
from mnist_sweep.report.formatting import (
    MAX_LISTED_ITEMS,
    format_rounded,
    format_settings,
    join_truncated,
)
from mnist_sweep.report.verdict import format_setting_name
from mnist_sweep.spec.dimension import Dimension

EDGE_FRACTION = 0.05  # of a searched interval, at each of its ends
MIN_IMPROVEMENT = 0.02  # the relative fall of the validation loss in the last epoch
MIN_OVERFITTING = 0.10  # the relative rise of the validation loss since its minimum

# Config groups whose options only name values of a numeric key.
NUMERIC_GROUPS = {"learning_rate": "lr", "batch": "batch_size"}


def collect_findings(ranking: Ranking) -> list[str]:
    findings = list(_report_excluded_trials(ranking))
    if ranking.ranked_settings and (ranking.metric or len(ranking.settings) == 1):
        findings += _report_class_problems(ranking.ranked_settings[0], ranking)
    if not ranking.metric:
        return findings
    groups = {x: group for x, group in _group_by_scope(ranking).items() if group[0].is_rankable}
    leaders = {format_setting_name(group[0], ranking): group[0] for group in groups.values()}
    findings += _report_curve_trends(leaders)
    if not ranking.objectives:
        for scope, group in list(groups.items())[:MAX_LISTED_ITEMS]:
            findings += _report_range_edges(group[0], _find_ranges(group, ranking), scope)
    return list(dict.fromkeys(findings))


def _group_by_scope(ranking: Ranking) -> dict[str, list[Setting]]:
    """Group the settings that one piece of advice holds for, by the overrides that name them."""
    keys = ranking.compared_keys
    if not keys and len(get_key_values(ranking.primary_settings, "optimizer")) > 1:
        keys = ["optimizer"]
    groups = group_settings(ranking.primary_settings, keys).values()
    return {format_settings(group[0].values, keys): group for group in groups}


def _report_excluded_trials(ranking: Ranking) -> Iterator[str]:
    diverged = [setting for setting in ranking.settings if setting.status_counts["diverged"]]
    if diverged:
        names = join_truncated([format_setting_name(setting, ranking) for setting in diverged])
        yield (
            f"{format_count(ranking.count_trials('diverged'), 'trial')} diverged, with {names}. "
            "A setting with a diverged seed is never the best."
        )
    trials = (trial for setting in ranking.settings for trial in setting.trials)
    if errors := Counter(trial.message for trial in trials if trial.status == "failed"):
        messages = [
            f"{x} ({count:,})" if len(errors) > 1 else x for x, count in errors.most_common()
        ]
        yield (
            f"{format_count(errors.total(), 'trial')} failed: "
            f"{join_truncated(messages).rstrip('.?!')}. "
            "Each has a traceback in its directory, and the resume command retries it."
        )
    if pending_count := ranking.count_trials("pending"):
        count = format_count(pending_count, "trial")
        yield f"{count} not finished; if the sweep has stopped, resume it."
    if superseded_count := sum(len(setting.trials) for setting in ranking.superseded_settings):
        count = format_count(superseded_count, "superseded trial")
        yield f"Not ranked: {count}, trained on code or data that has since changed."


def _report_class_problems(best: Setting, ranking: Ranking) -> Iterator[str]:
    split_name = "val" if ranking.metric else "test"
    if not (classes := compute_class_results(best, split_name)):
        return
    name = format_setting_name(best, ranking)
    accuracy = best.estimate_metric(f"{split_name}_acc")
    balanced_accuracy = best.estimate_metric(f"{split_name}_balanced_acc")
    # A classifier that finds the rare classes can score the majority rate and still be useful.
    is_at_chance = balanced_accuracy.low <= 1 / len(classes.names)
    if accuracy.low <= classes.majority_rate and is_at_chance:
        largest = classes.names[classes.image_counts.argmax()]
        yield (
            f"{name} ({accuracy.mean:.1%} accuracy) is no better than always predicting the "
            f"largest class, {largest} ({classes.majority_rate:.1%})."
        )
    if classes.is_imbalanced:
        worst = int(classes.recalls.argmin())
        finding = (
            f"The classes are imbalanced ({classes.imbalance_ratio:.0f}:1). {name} has "
            f"{accuracy.mean:.1%} accuracy, {balanced_accuracy.mean:.1%} balanced accuracy, and a "
            f"recall of {classes.recalls[worst]:.0%} on class {classes.names[worst]}."
        )
        if ranking.metric in ("val_acc", "val_loss"):
            finding += " To count each class equally, use hydra.sweeper.metric=val_balanced_acc"
            if best.values.get("loss.class_weight") == "none":
                finding += " and loss.class_weight=balanced"
            finding += "."
        yield finding


def _report_curve_trends(leaders: Mapping[str, Setting]) -> Iterator[str]:
    """Report the trends of the validation loss that every trial of a setting shows."""
    if names := [name for name, setting in leaders.items() if _is_still_improving(setting)]:
        yield (
            f"With {join_truncated(names)}, the validation loss was still improving at the last "
            "epoch; try more epochs."
        )
    if names := [name for name, setting in leaders.items() if _is_overfitting(setting)]:
        yield (
            f"With {join_truncated(names)}, the network over-fits: its validation loss rose while "
            "its training loss fell; try early_stopping=val_loss."
        )


def _is_still_improving(setting: Setting) -> bool:
    losses = setting.get_curves("val_loss")  # (trial, epoch), with NaN after early stopping
    if losses.shape[1] < 2:
        return False
    means = losses.mean(axis=0)
    has_fallen = means[-1] < means[:-1].min() * (1 - MIN_IMPROVEMENT)
    return bool(has_fallen and (np.diff(_select_last_epochs(losses)) < 0).all())


def _is_overfitting(setting: Setting) -> bool:
    losses = setting.get_curves("val_loss")
    if losses.shape[1] < 2 or "best_epoch" in setting.complete_trials[0].metrics:
        return False
    means, train_means = losses.mean(axis=0), setting.get_curves("train_loss").mean(axis=0)
    lowest = int(means.argmin())
    has_risen = means[-1] > means[lowest] * (1 + MIN_OVERFITTING)
    is_consistent = (_select_last_epochs(losses)[:, 1:] > losses[:, [lowest]]).all()
    return bool(has_risen and is_consistent and train_means[-1] < train_means[lowest])


def _select_last_epochs(curves: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the last two epochs; the last three of a single trial, which must repeat a trend."""
    return curves[:, -2:] if len(curves) > 1 else curves[:, -3:]


def _report_range_edges(best: Setting, ranges: Iterator[Dimension], scope: str) -> Iterator[str]:
    for dimension in ranges:
        value, low, high = best.values.get(dimension.key), dimension.low, dimension.high
        if not isinstance(value, int | float) or not low <= value <= high or low == high:
            continue
        transform = math.log if dimension.log else float
        position = (transform(value) - transform(low)) / (transform(high) - transform(low))
        tolerance = EDGE_FRACTION if dimension.is_interval else 0
        is_lowest = position <= tolerance and low != 0  # nothing lies below 0
        if is_lowest or position >= 1 - tolerance:
            key = ALIASES.get(dimension.key, dimension.key)
            subject = f"{key} for {scope}" if scope else key
            yield (
                f"The best {subject} is {format_rounded(value)}, at the edge of its range "
                f"({format_rounded(low)} to {format_rounded(high)}); "
                f"try {'lower' if is_lowest else 'higher'} values."
            )


def _find_ranges(settings: Sequence[Setting], ranking: Ranking) -> Iterator[Dimension]:
    """Yield the numeric ranges that the first of `settings` was the best in."""
    setting_id = settings[0].id
    trial_ids = {x.id for y in ranking.settings if y.id == setting_id for x in y.trials}
    dimensions = [
        dimension
        for log in ranking.searches
        if any(winner.setting_id == setting_id for winner in log.winners)
        or any(trial_ids.intersection(x.trial_ids) for x in find_best_candidates(log))
        for dimension in log.dimensions
        if dimension.key not in log.compare
    ]
    if not dimensions:
        for key in (NUMERIC_GROUPS.get(key, key) for key in ranking.keys):
            values = [value for value in get_key_values(settings, key) if value is not None]
            dimensions.append(Dimension(key, values))
    for dimension in dimensions:
        if dimension.size <= 2:  # of two values, the best is always at an edge
            continue
        choices = dimension.choices
        if choices is None:
            yield dimension
        elif all(type(value) in (int, float) for value in choices):
            yield Dimension(dimension.key, low=min(choices), high=max(choices), step=1)
