"""The conditions of `--where`."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mnist_sweep.analysis.metrics import get_metric_value
from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.metric import list_metrics
from mnist_sweep.store.record import TrialRecord

MAX_LISTED_VALUES = 10


@dataclass(frozen=True)
class Condition:
    key: str
    text: str  # one value, or several with commas between them

    def __str__(self) -> str:
        return f"{self.key}={self.text}"

    def matches_value(self, value: Any) -> bool:
        """Whether `value` equals an alternative as a number, as an override, or as displayed."""
        alternatives = [self.text] if self.text.startswith("[") else self.text.split(",")
        if {format_value(value), format_rounded(value)} & {self.text, *alternatives}:
            return True
        for alternative in alternatives:
            with contextlib.suppress(ValueError):
                if float(alternative) == value:
                    return True
        return False

    def matches_trial(self, record: TrialRecord) -> bool:
        return self.matches_value(_get_filter_value(record, self.key))


def format_rounded(value: Any) -> str:
    """Format a key's value. A typed number keeps its digits, and a sampled one keeps four."""
    if not isinstance(value, float):
        return format_value(value)
    return f"{value:g}" if float(f"{value:g}") == value else f"{value:.4g}"


def get_filter_values(record: TrialRecord) -> dict[str, Any]:
    """Return every value of the trial that a condition can name, by key."""
    metrics = {metric.name: get_metric_value(record, metric.name) for metric in list_metrics()}
    reported = {name: value for name, value in metrics.items() if value is not None}
    labels = {"trial": record.id, "status": record.status, "phase": record.phase}
    return reported | labels | record.settings


def parse_conditions(texts: Sequence[str], records: Sequence[TrialRecord]) -> list[Condition]:
    """Parse each `KEY=VALUE` of `texts`.

    Raises:
        UserError: A key is unknown, or none of `records` matches all the conditions.
    """
    conditions = []
    remaining = records
    for text in texts:
        key, separator, value = text.partition("=")
        if not separator:
            raise UserError(f"--where {text}: write KEY=VALUE")
        if not any(key in get_filter_values(record) for record in records):
            hint = format_suggestion(key, {x for y in records for x in get_filter_values(y)})
            raise UserError(f"--where {text}: no trial has this key; {hint}")
        condition = Condition(key, value)
        matching = list(filter(condition.matches_trial, remaining))
        if not matching:
            values = dict.fromkeys(format_value(_get_filter_value(x, key)) for x in remaining)
            listed = ", ".join(list(values)[:MAX_LISTED_VALUES])
            raise UserError(f"--where {text}: no trial matches; {key} has the values {listed}")
        conditions.append(condition)
        remaining = matching
    return conditions


def _get_filter_value(record: TrialRecord, key: str) -> Any:
    if key in record.settings:
        return record.settings[key]
    return get_filter_values(record).get(key)
