"""The effects of a grid's keys, as sentences and as tables."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from mnist_sweep.analysis.effects import KeyEffect, compute_effects, find_grid_keys
from mnist_sweep.analysis.interactions import Reversal, find_amplification
from mnist_sweep.analysis.intervals import ALPHA, Estimate
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import group_settings, sort_settings
from mnist_sweep.report.formatting import (
    format_heading,
    format_interval_note,
    format_margin,
    format_metric_value,
    format_rounded,
    is_displayed_positive,
    join_truncated,
    join_words,
)
from mnist_sweep.report.tables import Table, encode_cell, get_display_metric
from mnist_sweep.report.verdict import format_setting_name
from mnist_sweep.spec.metric import get_metric

MAX_INTERACTIONS = 3
MAX_LISTED_LEADERS = 4
EFFECT_COLUMNS = (
    *("key", "value", "baseline", "difference", "low", "high"),
    *("metric", "interval_over", "note", "dataset"),
)


def format_effects(ranking: Ranking, keys: Collection[str] = ()) -> list[str]:
    """Return a heading, a sentence for each key, and one for each interaction.

    Empty unless two or more keys vary, since the verdict covers a single key.

    Args:
        keys: If given, only the sentences about these keys.
    """
    grid_keys, metric = find_grid_keys(ranking), ranking.metric
    shown_keys = [key for key in grid_keys if not keys or key in keys]
    if not metric or len(grid_keys) < 2:
        return []
    all_effects = compute_effects(ranking, exclude_collapsed=True)
    effects = {effect.key: effect for effect in all_effects if effect.key in shown_keys}
    if not effects:
        return []
    heading = f"Effect of each key on {get_metric(metric).label}, averaged over the others"
    margins = [margin for effect in effects.values() for margin in effect.margins.values()]
    if note := format_interval_note(margins):
        heading += f"; ± is a {note}"
        if any(margin.alpha < ALPHA for margin in margins):
            heading += ", widened for a key with more than two values"
    sentences = [f"{heading}:"]
    for key in shown_keys:
        claims = [_format_effect(effects[key], metric)] if key in effects else []
        claims += _format_collapses(ranking, key)
        sentences.append(f"{key}: {'; '.join(claims) or 'not separable from the other keys'}.")
    interactions = _format_interactions(list(effects.values()), metric)
    sentences += itertools.islice(interactions, MAX_INTERACTIONS)
    if collapsed := [format_setting_name(x, ranking) for x in ranking.collapsed_settings]:
        sentences.append(f"Collapsed, and left out of the averages: {join_truncated(collapsed)}.")
    if any(margin.seed_count == 2 and not margin.excludes_zero for margin in margins):
        sentences.append(
            "Two seeds give very wide intervals; a third narrows them about threefold."
        )
    return sentences


def build_raw_effects(
    rankings: Sequence[Ranking], metric: str | None, baselines: Mapping[str, Any]
) -> pd.DataFrame:
    """Return a row for each value other than its key's baseline, unrounded and in stored units."""
    rows = []
    for ranking in rankings:
        shown = get_display_metric(ranking, metric)
        for effect in compute_effects(ranking, shown, baselines):
            for value, difference in effect.differences.items():
                labels = [effect.key, encode_cell(value), encode_cell(effect.baseline)]
                numbers = [difference.mean, difference.low, difference.high]
                note = _format_row_note(effect, value, ranking)
                rows.append([*labels, *numbers, shown, difference.coverage, note, ranking.dataset])
    table = pd.DataFrame(rows, columns=EFFECT_COLUMNS, dtype=object)
    return table.astype(dict.fromkeys(["difference", "low", "high"], float))


def build_effects_table(
    ranking: Ranking, metric: str | None, baselines: Mapping[str, Any]
) -> Table | None:
    metric = get_display_metric(ranking, metric)
    rows: list[list[str]] = []
    differences: list[Estimate] = []
    for effect in compute_effects(ranking, metric, baselines):
        for value, difference in effect.differences.items():
            labels = [effect.key, format_rounded(value), format_rounded(effect.baseline)]
            numbers = [difference.mean, difference.low, difference.high]
            cells = [format_metric_value(number, metric) for number in numbers]
            rows.append([*labels, *cells, _format_row_note(effect, value, ranking)])
            differences.append(difference)
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=[*EFFECT_COLUMNS[:6], "note"])
    if not table["note"].any():
        table = table.drop(columns="note")
    notes = ["Averaged over the other keys."]
    if interval_note := format_interval_note(differences):
        notes.append(f"low and high are the ends of a {interval_note}.")
        notes.append("They are not corrected for multiple tests.")
    title = f"{ranking.dataset}: {format_heading(metric)} of each value minus that of its baseline"
    return Table(title, table, notes)


def _format_row_note(effect: KeyEffect, value: Any, ranking: Ranking) -> str:
    """Say why a row's average could mislead."""
    grid = effect.grid
    if math.isnan(effect.differences[value].mean):
        return "never run with the baseline's other keys"
    notes = []
    if effect.depends_on:
        notes.append(f"depends on {join_words(effect.depends_on)}")
    averaged = grid.select_settings(value, effect.baseline)
    if not set(ranking.collapsed_settings).isdisjoint(averaged):
        notes.append("includes a collapsed setting")
    shared_count = len(grid.find_shared_contexts(value, effect.baseline))
    if shared_count < grid.count_contexts():
        notes.append(f"on {shared_count} of {grid.count_contexts()} combinations")
    return "; ".join(notes)


def _format_effect(effect: KeyEffect, metric: str) -> str:
    leader = format_rounded(effect.leader)
    closest, furthest = next(iter(effect.margins)), next(reversed(effect.margins))
    is_tested = all(margin.covers_seeds for margin in effect.margins.values())
    beaten = [value for value, margin in effect.margins.items() if margin.low > 0]

    def format_leads(*values: Any) -> str:
        return join_words([_format_lead(effect, value, metric) for value in dict.fromkeys(values)])

    if effect.depends_on:
        claim = f"no value is always best; it depends on {join_words(effect.depends_on)}"
    elif not is_displayed_positive(effect.margins[furthest].mean, metric):
        claim = "no value is ahead"
    elif not is_tested:
        claim = f"on this seed, {leader} leads {format_leads(closest, furthest)}"
    elif len(beaten) == len(effect.margins):
        claim = f"{leader} is best; it beats {format_leads(closest, furthest)}"
    elif beaten:
        tied = [format_rounded(value) for value in effect.margins if value not in beaten]
        claim = (
            f"{join_words([leader, *tied])} cannot be told apart, "
            f"but {leader} beats {format_leads(beaten[-1])}"
        )
    else:
        claim = f"{leader} leads {format_leads(furthest)}, which is within the noise"
    return claim


def _format_collapses(ranking: Ranking, key: str) -> list[str]:
    """Name the values that collapse or diverge more often than others, which a mean would hide."""
    settings = [setting for setting in ranking.primary_settings if key in setting.values]
    unstable = {x for x in settings if x.status_counts["diverged"]} | {*ranking.collapsed_settings}
    groups = group_settings(sort_settings(settings, [key]), [key]).values()
    counts = [(group, len(unstable.intersection(group))) for group in groups]
    lowest_rate = min(count / len(group) for group, count in counts)
    values = [
        f"{format_rounded(group[0].values[key])} ({count} of {len(group)} settings)"
        for group, count in counts
        if count / len(group) > lowest_rate
    ]
    return [f"training collapses with {join_words(values)}"] if values else []


def _format_lead(effect: KeyEffect, value: Any, metric: str) -> str:
    lead = f"{format_rounded(value)} by {format_margin(effect.margins[value], metric)}"
    shared_count = len(effect.grid.find_shared_contexts(effect.leader, value))
    if shared_count < effect.grid.count_contexts():
        lead += f" (on the {shared_count} of {effect.grid.count_contexts()} combinations with both)"
    return lead


def _format_interactions(effects: Sequence[KeyEffect], metric: str) -> Iterator[str]:
    """Yield a sentence for each pair of keys that interact, reversals first."""
    described: set[frozenset[str]] = set()
    reversals = [reversal for effect in effects for reversal in effect.reversals]
    # The learning rate is tuned for the other keys, and not the other way round.
    for reversal in sorted(reversals, key=lambda reversal: reversal.key != "lr"):
        pair = frozenset([reversal.key, reversal.other_key])
        if pair not in described:
            described.add(pair)
            yield _format_reversal(reversal)
    for effect in effects:
        worst = next(reversed(effect.margins))
        for other_key in effect.grid.all_keys:
            pair = frozenset([effect.key, other_key])
            if other_key == effect.key or pair in described or effect.depends_on:
                continue
            if margins := find_amplification(effect.grid, other_key, effect.leader, worst):
                described.add(pair)
                leads = [
                    f"{format_margin(margin, metric)} with {other_key}={format_rounded(value)}"
                    for value, margin in margins.items()
                ]
                yield (
                    f"The lead of {effect.key}={format_rounded(effect.leader)} over "
                    f"{format_rounded(worst)} is {leads[0]}, but {leads[1]}."
                )


def _format_reversal(reversal: Reversal) -> str:
    leaders = list(reversal.leaders.values())
    relation = "depends on"
    if all(isinstance(value, int | float) for value in (*reversal.leaders, *leaders)):
        if leaders == sorted(leaders):
            relation = "rises with"
        elif leaders == sorted(leaders, reverse=True):
            relation = "falls with"
    examples = [
        f"{format_rounded(x)} with {format_rounded(y)}" for y, x in reversal.leaders.items()
    ]
    if len(examples) > MAX_LISTED_LEADERS:
        examples = [*examples[:2], "...", examples[-1]]
    return f"The best {reversal.key} {relation} {reversal.other_key}: {', '.join(examples)}."
