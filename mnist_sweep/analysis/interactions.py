"""Finds the pairs of keys for which the effect of one depends on the value of the other."""

import itertools
import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from mnist_sweep.analysis.decision import DEFAULT_MIN_DIFFERENCE
from mnist_sweep.analysis.grid import KeyGrid
from mnist_sweep.analysis.intervals import ALPHA, Estimate, estimate_contrast
from mnist_sweep.analysis.settings import Setting, get_key_values, group_settings


@dataclass(frozen=True)
class Reversal:
    """The best value of `key` changes with the value of `other_key`."""

    key: str
    other_key: str
    leaders: dict[Any, Any]  # the leading value of `key`, by the value of `other_key`


def find_reversals(
    settings: Sequence[Setting], keys: Sequence[str], metric: str, collapsed: Set[Setting]
) -> list[Reversal]:
    """Test each ordered pair of `keys`.

    Args:
        collapsed: Such a setting is evidence only where the two keys alone explain its collapse.
    """
    # A reversal needs two margins of opposite sign, each of which chance gives with alpha / 2.
    alpha = min(ALPHA, math.sqrt(ALPHA / _count_contrasts(settings, keys)))
    reversals = []
    for key, other_key in itertools.permutations(keys, 2):
        cells = group_settings(settings, [key, other_key]).values()
        kept = [x for cell in cells for x in cell if x not in collapsed or collapsed >= set(cell)]
        grids = {
            other_value: grid
            for other_value, grid in _slice_grid(kept, key, other_key, keys, metric).items()
            if len(get_key_values(set(grid.settings) - collapsed, key)) > 1
        }
        leaders = {other_value: grid.find_leader() for other_value, grid in grids.items()}
        if _is_reversed(grids, leaders, alpha):
            reversals.append(Reversal(key, other_key, leaders))
    return reversals


def find_amplification(
    grid: KeyGrid, other_key: str, better: Any, worse: Any
) -> dict[Any, Estimate]:
    """Return the largest and the smallest margin of `better` over `worse`, by `other_key`.

    The result is empty unless the two differ significantly.
    """
    grids = _slice_grid(grid.settings, grid.key, other_key, grid.all_keys, grid.metric)
    margins = {value: part.compute_margin(better, worse) for value, part in grids.items()}
    margins = {value: margin for value, margin in margins.items() if not math.isnan(margin)}
    if len(margins) < 2:
        return {}
    smallest, *_, largest = sorted(margins, key=margins.__getitem__)
    terms = grids[largest].build_terms(better, worse) + grids[smallest].build_terms(worse, better)
    alpha = ALPHA / _count_contrasts(grid.settings, grid.all_keys)
    contrast = estimate_contrast(terms).with_alpha(alpha)
    is_material = abs(contrast.mean) >= DEFAULT_MIN_DIFFERENCE
    if not (contrast.covers_seeds and contrast.excludes_zero and is_material):
        return {}
    return {value: grids[value].estimate_margin(better, worse) for value in (largest, smallest)}


def _slice_grid(
    settings: Sequence[Setting], key: str, other_key: str, keys: Sequence[str], metric: str
) -> dict[Any, KeyGrid]:
    """Return a grid of `key` for each value of `other_key` at which `key` varies."""
    having_key = [setting for setting in settings if other_key in setting.values]
    groups = group_settings(having_key, [other_key])
    values = get_key_values(having_key, other_key)
    grids = {value: KeyGrid(groups[value,], key, keys, metric) for value in values}
    return {value: grid for value, grid in grids.items() if len(grid.values) > 1}


def _is_reversed(grids: dict[Any, KeyGrid], leaders: dict[Any, Any], alpha: float) -> bool:
    """Whether two slices each have a leader that significantly beats the other's."""

    def get_smaller_margin(pair: tuple[Any, Any]) -> float:
        margins = [grids[x].compute_margin(leaders[x], leaders[y]) for x, y in (pair, pair[::-1])]
        return -math.inf if any(map(math.isnan, margins)) else min(margins)

    pairs = [(x, y) for x, y in itertools.combinations(grids, 2) if leaders[x] != leaders[y]]
    if not pairs:
        return False
    pair = max(pairs, key=get_smaller_margin)
    margins = (grids[x].estimate_margin(leaders[x], leaders[y]) for x, y in (pair, pair[::-1]))
    return all(margin.with_alpha(alpha).low > 0 for margin in margins)


def _count_contrasts(settings: Sequence[Setting], keys: Sequence[str]) -> int:
    """Count the two-by-two tables in which an interaction could show."""
    pair_counts = [math.comb(len(get_key_values(settings, key)), 2) for key in keys]
    return max(sum(x * y for x, y in itertools.combinations(pair_counts, 2)), 1)
