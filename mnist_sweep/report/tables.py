"""A ranking as tables with one row for each setting."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mnist_sweep.analysis.classes import compute_class_results
from mnist_sweep.analysis.effects import has_several_losses
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting
from mnist_sweep.messages import format_count
from mnist_sweep.report.formatting import (
    format_estimate,
    format_heading,
    format_interval_note,
    format_label,
    format_metric_value,
    join_words,
)
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.metric import SPLIT_LABELS, get_metric
from mnist_sweep.spec.state import Status

BRIEF_ROW_COUNT = 30
BRIEF_CANDIDATE_COUNT = 5
MAX_INTERVAL_ROWS = 200  # an interval reads a file for each trial, so later rows show only means
EXCLUDED_STATUSES: tuple[Status, ...] = ("diverged", "failed", "pending", "pruned")


@dataclass(frozen=True)
class Table:
    title: str
    rows: pd.DataFrame
    notes: list[str]


def get_display_metric(ranking: Ranking, metric: str | None) -> str:
    return metric or ranking.metric or "test_acc"


def build_tables(ranking: Ranking, metric: str | None, *, brief: bool = False) -> list[Table]:
    """Return the primary settings, a search's other candidates, and the superseded settings.

    Args:
        metric: Shown beside the ranking's metric, in place of its test form.
        brief: Limit the number of rows, and leave the superseded settings out.
    """
    if ranking.merged_keys:
        return [_build_table(ranking, ranking.settings, _describe_order(ranking), metric)]
    tables = []
    if primary := [setting for setting in ranking.settings if setting.is_primary]:
        title = _describe_primary_settings(ranking, primary)
        if ranking.objectives:
            cost = get_metric(ranking.objectives[-1])
            primary.sort(
                key=lambda x: -cost.sign * x.compute_mean(cost.name) if x.is_rankable else math.inf
            )
        limit = BRIEF_ROW_COUNT if brief else None
        tables.append(_build_table(ranking, primary, title, metric, limit))
    others = [setting for setting in ranking.settings if not setting.is_primary]
    if candidates := [setting for setting in others if setting.phase == "search"]:
        rankable_count = sum(setting.is_rankable for setting in candidates)
        limit = min(rankable_count or 1, BRIEF_CANDIDATE_COUNT) if brief else None
        title = ", ".join(filter(None, ["candidates", _describe_order(ranking)]))
        tables.append(_build_table(ranking, candidates, title, metric, limit))
    if brief:
        return tables
    if former := [setting for setting in others if setting.phase != "search"]:
        title = "former winners, which a later search or a better setting has replaced"
        tables.append(_build_table(ranking, former, title, metric))
    if ranking.superseded_settings:
        title = "superseded by a change of code or data, and not ranked"
        tables.append(_build_table(ranking, ranking.superseded_settings, title, metric))
    return tables


def build_raw_table(rankings: Sequence[Ranking], metric: str | None) -> pd.DataFrame:
    """Return one unrounded table of all the rankings, for programs."""
    metric = metric or next((x.metric for x in rankings if x.metric), "test_acc")
    has_superseded = any(ranking.superseded_settings for ranking in rankings)
    rows = []
    for ranking in rankings:
        superseded = set(ranking.superseded_settings)
        for setting in [*ranking.settings, *ranking.superseded_settings]:
            estimate = setting.estimate_metric(metric)
            keys = [*ranking.keys, *ranking.merged_keys]
            row = {key: encode_cell(setting.values.get(key)) for key in keys}
            row |= {"n": setting.seed_count, metric: estimate.mean}
            row |= {f"{metric}_low": estimate.low, f"{metric}_high": estimate.high}
            row |= {name: setting.compute_mean(name) for name in ranking.objectives}
            row |= {status: setting.status_counts[status] for status in EXCLUDED_STATUSES}
            row |= {"phase": setting.phase, "dataset": ranking.dataset}
            row["interval_over"] = estimate.coverage
            if has_superseded:
                row["superseded"] = setting in superseded
            rows.append(row)
    return pd.DataFrame(rows, dtype=object)


def build_recall_table(ranking: Ranking) -> Table | None:
    """Return the best setting's recall of each class; None without stored predictions."""
    if not ranking.ranked_settings or not (ranking.metric or len(ranking.settings) == 1):
        return None
    parts = []
    for split_name in ("val", "test"):
        if classes := compute_class_results(ranking.ranked_settings[0], split_name):
            columns = {
                f"{SPLIT_LABELS[split_name]} images": [f"{x:,}" for x in classes.image_counts],
                f"{SPLIT_LABELS[split_name]} recall %": [f"{100 * x:.1f}" for x in classes.recalls],
            }
            parts.append(pd.DataFrame(columns, index=pd.Index(classes.names, name="class")))
    if not parts:
        return None
    title = f"{ranking.dataset}: recall of each class, for the best setting"
    note = "The share of a class's images that are classified correctly, averaged over seeds."
    return Table(title, pd.concat(parts, axis=1).reset_index(), [note])


def format_excluded_counts(settings: Iterable[Setting]) -> str:
    """Count the trials that are in no mean, as in `1 diverged, 2 failed`."""
    incomplete = [x for x in settings if len(x.complete_trials) < len(x.trials)]
    counts = {x: sum(y.status_counts[x] for y in incomplete) for x in EXCLUDED_STATUSES}
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def format_merge_notes(ranking: Ranking, noun: str) -> list[str]:
    """Say so if each row or cell, as `noun` names it, is the best of several settings."""
    if not (ranking.merged_keys and ranking.metric):
        return []
    label = get_metric(ranking.metric).label
    notes = [f"Each {noun} is the best over {join_words(ranking.merged_keys)}, by {label}."]
    if excluded := format_excluded_counts(ranking.omitted_settings):
        notes.append(f"Among the trials not shown: {excluded}.")
    return notes


def format_metric_notes(settings: Sequence[Setting], metrics: Sequence[str]) -> list[str]:
    """Say what the values of `metrics` are means over, and what their intervals cover."""
    notes = []
    if metrics:
        estimates = (setting.estimate_metric(metrics[0]) for setting in settings)
        if interval_note := format_interval_note(estimates):
            notes.append(f"Mean ± {interval_note}.")
    if fold_sizes := settings[0].trials[0].data.fold_sizes:
        notes.append(f"Each seed is trained on {len(fold_sizes)} folds.")
    if "train_loss" in metrics and has_several_losses(settings):
        notes.append("train_loss is each setting's own loss function, and is not comparable.")
    return notes


def encode_cell(value: Any) -> Any:
    return format_value(value) if isinstance(value, list | tuple | dict) else value


def _describe_order(ranking: Ranking) -> str:
    if not ranking.metric:
        return "unranked, as there is no validation data"
    is_ordered = len(ranking.settings) > 1 and ranking.settings[0].is_rankable
    return f"best first by {get_metric(ranking.metric).label}" if is_ordered else ""


def _describe_primary_settings(ranking: Ranking, primary: Sequence[Setting]) -> str:
    is_confirmed = all(setting.phase == "confirm" for setting in primary)
    title = "the best of the search" if is_confirmed else _describe_order(ranking)
    if ranking.objectives:
        labels = [get_metric(name).label for name in ranking.objectives]
        title = f"the Pareto front of {' against '.join(labels)}"
    return f"{title}, on fresh seeds" if is_confirmed else title


def _choose_metrics(ranking: Ranking, settings: Sequence[Setting], metric: str | None) -> list[str]:
    test_metric = get_metric(ranking.metric or "val_acc").test_name
    names = [ranking.metric, metric or test_metric, *ranking.objectives]
    if test_metric == "test_loss" and not metric:
        names[1] = "test_acc"
    split_name = "val" if ranking.metric else "test"
    classes = compute_class_results(settings[0], split_name)
    if classes and classes.is_imbalanced:
        names += [f"{split_name}_acc", f"{split_name}_balanced_acc"]
    if len({setting.trials[0].parameters for setting in settings}) > 1:
        names.append("parameters")
    names.append("best_epoch")
    return [x for x in dict.fromkeys(names) if x and any(y.get_seed_values(x) for y in settings)]


def _format_column(settings: Sequence[Setting], metric: str) -> list[str]:
    interval_count = MAX_INTERVAL_ROWS if get_metric(metric).digits else 0  # a count gets none
    with_interval, without = settings[:interval_count], settings[interval_count:]
    cells = [format_estimate(setting.estimate_metric(metric), metric) for setting in with_interval]
    return cells + [format_metric_value(x.compute_mean(metric), metric) for x in without]


def _build_table(
    ranking: Ranking,
    settings: Sequence[Setting],
    title: str,
    metric: str | None,
    limit: int | None = None,
) -> Table:
    shown, hidden = settings[:limit], settings[limit or len(settings) :]
    metrics = _choose_metrics(ranking, shown, metric)
    columns: dict[str, list[Any]] = {}
    for key in [*ranking.keys, *ranking.merged_keys]:
        columns[key] = [format_label(setting.values.get(key)) for setting in shown]
    columns["n"] = [setting.seed_count for setting in shown]
    for name in metrics:
        columns[format_heading(name)] = _format_column(shown, name)
    if len({setting.phase for setting in shown}) > 1:
        columns["phase"] = [setting.phase for setting in shown]
    if format_excluded_counts(shown):
        columns["left out"] = [format_excluded_counts([setting]) for setting in shown]

    notes = format_merge_notes(ranking, "row")
    notes += format_metric_notes(shown[:MAX_INTERVAL_ROWS], metrics)
    if ranking.sequential_decision and shown[0].is_primary and len(set(columns["n"])) > 1:
        notes.append("A setting got no more seeds once it was beaten.")
    if len(shown) > MAX_INTERVAL_ROWS:
        notes.append(f"Intervals after row {MAX_INTERVAL_ROWS} are in --format csv.")
    if hidden:
        count = format_count(len(hidden), "more setting")
        if excluded := format_excluded_counts(hidden):
            count += f" (trials: {excluded})"
        notes.append(f"{count}; the compare command lists all.")
    return Table(": ".join(filter(None, [ranking.dataset, title])), pd.DataFrame(columns), notes)
