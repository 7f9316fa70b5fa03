"""Formats settings as overrides, and metrics in their display units."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mnist_sweep.analysis.conditions import format_rounded as format_rounded
from mnist_sweep.analysis.intervals import Estimate
from mnist_sweep.spec.metric import get_metric

MAX_LISTED_ITEMS = 3

_INTERVAL_NOTES = {
    "seeds and images": "95% interval over seeds and images",
    "folds and images": "95% interval over folds and images",
    "seeds": "95% interval over seeds only",
    "images": "95% interval over images only (one seed, so a lower limit)",
}

_EXCEPTION_NOTES = {
    "folds and images": "over folds and images where there is one seed",
    "seeds": "over seeds only where no predictions are stored",
    "images": "over images only where there is one seed",
}


def format_label(value: Any) -> str:
    """Format a key's value, or a dash for a trial that has no such key."""
    return "–" if value is None else format_rounded(value)


def format_settings(settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    """Format `key=value` for each of `keys` that the trial has."""
    present = (key for key in keys if settings.get(key) is not None)
    return " ".join(f"{key}={format_rounded(settings[key])}" for key in present)


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def join_truncated(items: Sequence[str]) -> str:
    """Join the first few `items`, which may hold commas, and count the rest."""
    if len(items) <= 2:
        return join_words(items)
    omitted_count = len(items) - MAX_LISTED_ITEMS
    if omitted_count > 1:
        items = [*items[:MAX_LISTED_ITEMS], f"and {omitted_count:,} more"]
    return "; ".join(items)


def format_metric_with_unit(metric: str) -> str:
    spec = get_metric(metric)
    return f"{spec.label} ({spec.unit})" if spec.unit else spec.label


def format_heading(metric: str) -> str:
    """Format a column's heading, with the unit if it differs from the stored one."""
    spec = get_metric(metric)
    return metric if spec.display_scale == 1 else f"{metric} {spec.unit}"


def format_metric_value(value: float, metric: str) -> str:
    spec = get_metric(metric)
    return "–" if math.isnan(value) else f"{value * spec.display_scale:z,.{spec.digits}f}"


def format_estimate(estimate: Estimate, metric: str) -> str:
    mean = format_metric_value(estimate.mean, metric)
    if estimate.half_width > 0:
        return f"{mean} ± {format_metric_value(estimate.half_width, metric)}"
    return mean


def format_score(value: float, metric: str) -> str:
    """Format a value with its unit and name, as in `97.50% validation accuracy`."""
    spec = get_metric(metric)
    unit = spec.unit if spec.unit in ("", "%") else f" {spec.unit}"
    return f"{format_metric_value(value, metric)}{unit} {spec.label}"


def format_margin(margin: Estimate | float, metric: str) -> str:
    """Format a difference, as in `0.50 ± 0.20 points`."""
    if isinstance(margin, Estimate):
        amount = format_estimate(margin, metric)
    else:
        amount = format_metric_value(margin, metric)
    return f"{amount} points" if get_metric(metric).unit == "%" else amount


def is_displayed_positive(value: float, metric: str) -> bool:
    spec = get_metric(metric)
    return round(value * spec.display_scale, spec.digits) > 0


def format_interval_note(estimates: Iterable[Estimate]) -> str:
    """Name the noise that the intervals cover; empty if none of `estimates` has an interval."""
    coverages = {estimate.coverage for estimate in estimates}
    notes = [note for coverage, note in _INTERVAL_NOTES.items() if coverage in coverages]
    if len(notes) < 2:
        return "".join(notes)
    exceptions = [note for coverage, note in _EXCEPTION_NOTES.items() if coverage in coverages]
    return f"{notes[0]} ({'; '.join(exceptions[1 - len(notes) :])})"
