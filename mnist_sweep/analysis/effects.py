"""The effect of each key of a grid, averaged over the other keys."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mnist_sweep.analysis.grid import KeyGrid
from mnist_sweep.analysis.interactions import Reversal, find_reversals
from mnist_sweep.analysis.intervals import ALPHA, Estimate
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting, get_key_values
from mnist_sweep.messages import UserError

MAX_KEY_VALUES = (
    50  # a key with more is sampled and not gridded; pairs of values grow as its square
)


@dataclass(frozen=True)
class KeyEffect:
    grid: KeyGrid
    baseline: Any
    reversals: Sequence[Reversal]  # of this key's best value, by other keys

    @property
    def key(self) -> str:
        return self.grid.key

    @property
    def depends_on(self) -> list[str]:
        return [reversal.other_key for reversal in self.reversals]

    @functools.cached_property
    def differences(self) -> dict[Any, Estimate]:
        """Each other value minus the baseline; NaN if the two share no context."""
        others = [value for value in self.grid.values if value != self.baseline]
        return {value: self.grid.estimate_difference(value, self.baseline) for value in others}

    @functools.cached_property
    def leader(self) -> Any:
        return self.grid.find_leader()

    @functools.cached_property
    def margins(self) -> dict[Any, Estimate]:
        """The leader's margin over each comparable value, smallest first, with Bonferroni."""
        others = [value for value in self.grid.values if value != self.leader]
        margins = [(value, self.grid.estimate_margin(self.leader, value)) for value in others]
        comparable = [(value, margin) for value, margin in margins if not math.isnan(margin.mean)]
        comparable.sort(key=lambda item: item[1].mean)
        return {value: margin.with_alpha(ALPHA / len(others)) for value, margin in comparable}


def compute_effects(
    ranking: Ranking,
    metric: str | None = None,
    baselines: Mapping[str, Any] | None = None,
    *,
    exclude_collapsed: bool = False,
) -> list[KeyEffect]:
    """Return the effect of each key of a grid, or of each compared key of a search.

    Args:
        metric: By default the ranking's, or test accuracy without validation data.
        baselines: By key, the value to subtract. The default is the lowest or the first.
        exclude_collapsed: Leave out `ranking.collapsed_settings`, which would dominate a mean.
    """
    metric = metric or ranking.metric or "test_acc"
    settings = [setting for setting in ranking.ranked_settings if setting.get_seed_values(metric)]
    if metric == "train_loss" and has_several_losses(settings):
        raise UserError("train_loss: these settings minimize different losses; use val_loss")
    keys = find_grid_keys(ranking)
    collapsed = set(ranking.collapsed_settings)
    reversals = find_reversals(settings, keys, metric, collapsed)
    if exclude_collapsed:
        settings = [setting for setting in settings if setting not in collapsed]
    effects = []
    for key in keys:
        grid = KeyGrid(settings, key, keys, metric)
        if len(grid.values) > 1:
            baseline = (baselines or {}).get(key, grid.values[0])
            effect = KeyEffect(grid, baseline, [x for x in reversals if x.key == key])
            effects.append(effect)
    return [effect for effect in effects if effect.margins]


def has_several_losses(settings: Sequence[Setting]) -> bool:
    """Whether the settings' `train_loss` values are of different functions."""
    keys = sorted({key for x in settings for key in x.values if key.split(".")[0] == "loss"})
    return len({setting.get_values(keys) for setting in settings}) > 1


def find_grid_keys(ranking: Ranking) -> list[str]:
    """Return the keys that were crossed, as opposed to tuned."""
    settings = ranking.primary_settings
    is_search = any(setting.phase != "grid" for setting in settings)
    if ranking.objectives:
        return []
    keys = ranking.compared_keys if is_search else ranking.keys
    value_counts = {key: len(get_key_values(settings, key)) for key in keys}
    if any(count > MAX_KEY_VALUES for count in value_counts.values()):
        return []
    return [key for key, count in value_counts.items() if count > 1]
