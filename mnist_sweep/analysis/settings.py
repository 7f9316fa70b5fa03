"""A setting: the trials that differ only in seed and fold. No others are ever averaged."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnist_sweep.analysis.intervals import Estimate, Sample, estimate_mean
from mnist_sweep.analysis.metrics import PredictionLoader, build_sample
from mnist_sweep.spec.state import Status
from mnist_sweep.store.record import Phase, TrialRecord

ALIASES = {"optimizer.lr": "lr"}
NON_SETTING_KEYS = {"seed", "fold", "engine", "device", "threads", *ALIASES}

_CONTAINERS = frozenset([list, tuple, dict])

# What a format-1 trial was trained with, for the keys that its record lacks.
_FORMAT_1_VALUES = {
    "loss": "cross_entropy",
    "loss.label_smoothing": 0.0,
    "loss.class_weight": "none",
    "early_stopping": "none",
    "precision": "float32",
}


@dataclass(eq=False)
class Setting:
    trials: list[TrialRecord]
    load_predictions: PredictionLoader
    is_primary: bool = False  # a grid's cell or a current search's winner, and not a candidate
    _samples: dict[str, Sample] = field(default_factory=dict)
    _estimates: dict[str, Estimate] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.trials[0].setting_id

    @property
    def phase(self) -> Phase:
        return self.trials[-1].phase

    @functools.cached_property
    def split_id(self) -> Hashable:
        """Settings are ranked against each other only where this is equal."""
        return self.trials[0].data.split_id

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        """Its keys. `setting` distinguishes what no other key does, such as two model versions."""
        values = self.trials[0].settings | {"setting": self.id}
        return values if "loss" in values else values | _FORMAT_1_VALUES

    @functools.cached_property
    def status_counts(self) -> Counter[Status]:
        return Counter(trial.status for trial in self.trials)

    @functools.cached_property
    def complete_trials(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.status == "complete"]

    @property
    def seed_count(self) -> int:
        """How many seeds are complete, in every fold."""
        return len(self.get_seed_values("epochs_run"))

    @functools.cached_property
    def is_rankable(self) -> bool:
        """False if a seed diverged or was pruned, since the mean of the others would be biased."""
        is_censored = self.status_counts["diverged"] or self.status_counts["pruned"]
        return self.seed_count > 0 and not is_censored

    def get_values(self, keys: Iterable[str]) -> tuple[Hashable, ...]:
        return tuple(map(self._hashable_values.get, keys))

    @functools.cached_property
    def _hashable_values(self) -> dict[str, Hashable]:
        values = self.values.items()
        return {key: _make_hashable(x) if type(x) in _CONTAINERS else x for key, x in values}

    def get_sample(self, metric: str) -> Sample:
        if metric not in self._samples:
            self._samples[metric] = build_sample(self.trials, metric, self.load_predictions)
        return self._samples[metric]

    def get_seed_values(self, metric: str) -> dict[int, float]:
        """Return the metric of each complete seed, averaged over its folds."""
        return self.get_sample(metric).scores

    def compute_mean(self, metric: str) -> float:
        return self.get_sample(metric).mean

    def estimate_metric(self, metric: str) -> Estimate:
        if metric not in self._estimates:
            self._estimates[metric] = estimate_mean(self.get_sample(metric))
        return self._estimates[metric]

    def get_curves(self, metric: str) -> NDArray[np.float64]:
        """Return (complete trial, epoch), with NaN after a trial has stopped early."""
        histories = [trial.history for trial in self.complete_trials]
        curves = np.full((len(histories), max(map(len, histories), default=0)), np.nan)
        for curve, history in zip(curves, histories, strict=True):
            curve[: len(history)] = [row.get(metric, math.nan) for row in history]
        return curves


def build_settings(
    records: Iterable[TrialRecord], load_predictions: PredictionLoader
) -> list[Setting]:
    """Group the trials. A candidate is selection-biased, so it stays apart from its fresh seeds."""
    groups: dict[tuple[str, bool], list[TrialRecord]] = defaultdict(list)
    for record in records:
        groups[record.setting_id, record.phase == "search"].append(record)
    return [
        Setting(trials, load_predictions, is_primary=any(x.phase == "grid" for x in trials))
        for trials in groups.values()
    ]


def find_distinguishing_keys(settings: Sequence[Setting], chosen: Iterable[str]) -> list[str]:
    """Return the `chosen` keys that vary, and any others that it takes to tell rows apart."""
    known = dict.fromkeys(key for setting in settings for key in setting.values)
    usable = [key for key in known if key not in NON_SETTING_KEYS]
    chosen = dict.fromkeys(ALIASES.get(key, key) for key in chosen)
    keys = [key for key in chosen if key in usable and _is_varying(settings, key)]

    def count_rows(columns: list[str]) -> int:
        return len({(x.split_id, x.phase == "search", x.get_values(columns)) for x in settings})

    row_count = count_rows(keys)
    # A recipe explains more than the keys that it sets, and an id explains nothing.
    for key in sorted(usable, key=lambda key: (key == "setting", key != "recipe")):
        if row_count == len(settings):
            break
        extended_count = count_rows([*keys, key])
        if extended_count > row_count:
            keys.append(key)
            row_count = extended_count
    return keys


def find_descriptive_keys(settings: Sequence[Setting], chosen: Iterable[str]) -> list[str]:
    """Return a few keys that name a setting when there is no other to distinguish it from."""
    present = {key for setting in settings for key, x in setting.values.items() if x is not None}
    usable = present - NON_SETTING_KEYS
    keys = dict.fromkeys(ALIASES.get(key, key) for key in chosen)
    data_prefixes = ("dataset", "val_fraction", "folds")
    descriptive = [key for key in keys if key in usable and not key.startswith(data_prefixes)]
    return descriptive[:4] or ["model", "optimizer"]


def get_key_values(settings: Iterable[Setting], key: str) -> list[Any]:
    """Return the key's values: numbers ascending, after any others in the order of planning."""
    planned = sorted(settings, key=lambda setting: setting.trials[0].number)
    values = list(dict.fromkeys(setting.get_values([key])[0] for setting in planned))
    return sorted(values, key=lambda value: value if isinstance(value, int | float) else -math.inf)


def sort_settings(settings: Sequence[Setting], keys: Sequence[str]) -> list[Setting]:
    """Sort by each key in turn, in the order of `get_key_values`."""
    indices = [
        {value: index for index, value in enumerate(get_key_values(settings, key))} for key in keys
    ]
    return sorted(settings, key=lambda x: list(map(dict.__getitem__, indices, x.get_values(keys))))


def group_settings(
    settings: Iterable[Setting], keys: Sequence[str]
) -> dict[Hashable, list[Setting]]:
    groups: dict[Hashable, list[Setting]] = defaultdict(list)
    for setting in settings:
        groups[setting.get_values(keys)].append(setting)
    return dict(groups)


def _is_varying(settings: Sequence[Setting], key: str) -> bool:
    """Whether the key has two values on one split. The keys of the data itself never do."""
    pairs = {(setting.split_id, setting.get_values([key])) for setting in settings}
    return len(pairs) > len({split_id for split_id, _ in pairs})


def _make_hashable(value: Any) -> Hashable:
    if isinstance(value, list | tuple):
        return tuple(map(_make_hashable, value))
    return repr(value) if isinstance(value, dict) else value
