"""Contrasts between the values of a key, averaged over the other keys of a grid."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mnist_sweep.analysis.intervals import Estimate, Term, estimate_contrast
from mnist_sweep.analysis.settings import Setting, get_key_values, group_settings
from mnist_sweep.spec.metric import get_metric


@dataclass(frozen=True)
class KeyGrid:
    """Settings arranged by one key's value, and by context: the values of the other keys.

    Two values are compared only in the contexts that both have, so that an incomplete grid does
    not credit one key with the effect of another.
    """

    settings: Sequence[Setting]
    key: str
    all_keys: Sequence[str]
    metric: str

    @functools.cached_property
    def values(self) -> list[Any]:
        return get_key_values((x for x in self.settings if self.key in x.values), self.key)

    @functools.cached_property
    def _cells(self) -> dict[Any, dict[Hashable, list[Setting]]]:
        """By value, then by context."""
        by_value = group_settings((x for x in self.settings if self.key in x.values), [self.key])
        # A key that one value lacks, as Adam lacks momentum, is averaged over within the others.
        context_keys = [
            key
            for key in self.all_keys
            if key != self.key
            and all(any(key in x.values for x in group) for group in by_value.values())
        ]
        return {value: group_settings(by_value[value,], context_keys) for value in self.values}

    @functools.cached_property
    def _cell_means(self) -> dict[Any, dict[Hashable, float]]:
        return {
            value: {
                context: fmean(setting.compute_mean(self.metric) for setting in cell)
                for context, cell in cells.items()
            }
            for value, cells in self._cells.items()
        }

    def find_shared_contexts(self, first: Any, second: Any) -> list[Hashable]:
        others = self._cells.get(second, {})
        return [context for context in self._cells.get(first, {}) if context in others]

    def select_settings(self, first: Any, second: Any) -> list[Setting]:
        """Return the settings that the contrast of two values averages."""
        contexts = self.find_shared_contexts(first, second)
        cells = [self._cells[value][context] for value in (first, second) for context in contexts]
        return [setting for cell in cells for setting in cell]

    def count_contexts(self) -> int:
        return len({context for cells in self._cells.values() for context in cells})

    def compute_margin(self, first: Any, second: Any) -> float:
        """Return by how much `first` is better on average; NaN if they share no context."""
        means = self._cell_means
        contexts = self.find_shared_contexts(first, second)
        if not contexts:
            return math.nan
        difference = fmean(means[first][x] - means[second][x] for x in contexts)
        return get_metric(self.metric).sign * difference

    def find_leader(self) -> Any:
        """Return the value whose worst margin over another is the highest."""

        def get_worst_margin(value: Any) -> float:
            margins = (self.compute_margin(value, x) for x in self.values if x != value)
            return min((x for x in margins if not math.isnan(x)), default=-math.inf)

        return max(self.values, key=get_worst_margin)

    def build_terms(self, first: Any, second: Any, scale: float = 1) -> list[Term]:
        """Return the weighted settings of `scale * (first - second)`."""
        contexts = self.find_shared_contexts(first, second)
        terms = []
        for weight, value in (scale, first), (-scale, second):
            for cell in (self._cells[value][context] for context in contexts):
                share = weight / (len(contexts) * len(cell))
                terms += [(share, setting.get_sample(self.metric)) for setting in cell]
        return terms

    def estimate_difference(self, first: Any, second: Any, scale: float = 1) -> Estimate:
        terms = self.build_terms(first, second, scale)
        return estimate_contrast(terms) if terms else Estimate(math.nan)

    def estimate_margin(self, first: Any, second: Any) -> Estimate:
        """Estimate by how much `first` is better."""
        return self.estimate_difference(first, second, get_metric(self.metric).sign)
