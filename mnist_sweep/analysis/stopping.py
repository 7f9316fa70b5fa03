"""The stopping rule of `seed=auto`: rounds of more seeds for the settings that may be the best.

Every decision is replayed from the first seeds of each setting. So it does not depend on the order
in which trials end, and `compare` later reaches the outcome that stopped the sweep.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mnist_sweep.analysis.decision import (
    DEFAULT_MIN_DIFFERENCE,
    Criteria,
    Decision,
    Reason,
    decide_outcome,
    is_limited_by_images,
)
from mnist_sweep.analysis.intervals import Estimate, Sample
from mnist_sweep.analysis.metrics import build_sample, group_by_seed
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.spec.state import Arrays
from mnist_sweep.store.record import TrialRecord


@dataclass(frozen=True)
class StoppingRule:
    min_difference: float = DEFAULT_MIN_DIFFERENCE  # in the metric's stored units
    max_seeds: int = 20

    @property
    def round_sizes(self) -> list[int]:
        """The number of seeds that a remaining setting has after each round."""
        sizes = [3, 5]
        while sizes[-1] < self.max_seeds:
            sizes.append(2 * sizes[-1])
        return [*(size for size in sizes if size < self.max_seeds), self.max_seeds]

    def create_criteria(self, sign: int, comparison_count: int) -> Criteria:
        return Criteria(sign, comparison_count, len(self.round_sizes), self.min_difference)


class SeedResults(NamedTuple):
    """What the rule knows of one setting."""

    ended_seeds: Sequence[int]  # ascending; includes those that failed
    sample: Sample
    has_diverged: bool = False


class Replay(NamedTuple):
    seed_counts: dict[str, int]  # that the rule calls for so far
    decision: Decision | None  # None while seeds are missing, or with nothing to compare


def plan_seed_counts(
    rule: StoppingRule,
    metric: str,
    settings: Mapping[str, Sequence[TrialRecord]],
    load_predictions: Callable[[str], Arrays],
) -> dict[str, int]:
    """Return the number of seeds that each setting should have after the next round.

    Args:
        rule: When to stop.
        metric: The validation metric that ranks the settings.
        settings: The ended trials of each setting, by setting id; empty before the first round.
        load_predictions: Returns the per-image validation values of a trial id.

    The sweep is finished when no count exceeds the number of seeds that have ended.
    """
    if not all(settings.values()):
        return dict.fromkeys(settings, rule.round_sizes[0])
    splits: dict[Hashable, dict[str, SeedResults]] = defaultdict(dict)
    for setting_id, trials in settings.items():
        sample = build_sample(trials, metric, lambda trial_id, _: load_predictions(trial_id))
        splits[trials[0].data.split_id][setting_id] = collect_seed_results(trials, sample)
    seed_counts: dict[str, int] = {}
    for results in splits.values():
        seed_counts |= replay_rounds(rule, get_metric(metric).sign, results).seed_counts
    return seed_counts


def collect_seed_results(trials: Sequence[TrialRecord], sample: Sample) -> SeedResults:
    ended = [trial for trial in trials if trial.status != "pending"]
    has_diverged = any(trial.status == "diverged" for trial in ended)
    return SeedResults(list(group_by_seed(ended)), sample, has_diverged)


def replay_rounds(rule: StoppingRule, sign: int, settings: Mapping[str, SeedResults]) -> Replay:
    """Apply `rule` to settings of one split, up to its outcome or the first unfinished round."""
    first_size = rule.round_sizes[0]
    seed_counts = dict.fromkeys(settings, first_size)
    # A diverged setting is left out of every round, so the ones that it had beaten return.
    remaining = [
        name
        for name, (seeds, sample, has_diverged) in sorted(settings.items())
        if not has_diverged and sample.scores.keys() & seeds[:first_size]
    ]
    if len(remaining) < 2:
        return Replay(seed_counts, None)
    criteria = rule.create_criteria(sign, len(remaining) - 1)
    margins_by_leader: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for size in rule.round_sizes:
        seed_counts |= dict.fromkeys(remaining, size)
        if any(len(settings[name].ended_seeds) < size for name in remaining):
            return Replay(seed_counts, None)
        samples = {
            name: settings[name].sample.select_seeds(settings[name].ended_seeds[:size])
            for name in remaining
        }
        decision = decide_outcome(samples, criteria)
        remaining = [decision.leader, *decision.unbeaten]
        beaten = {name: x for name, x in decision.margins.items() if name not in remaining}
        margins_by_leader[decision.leader] |= beaten
        if decision.reason not in ("few_seeds", "one_seed"):
            break
    else:
        needs_images = is_limited_by_images(decision.margins[decision.comparator], criteria, 0)
        reason: Reason = "validation_size" if needs_images else "max_seeds"
        decision = dataclasses.replace(decision, reason=reason)
    # The last setting to be beaten is often the noisiest, and not the runner-up.
    margins = margins_by_leader[decision.leader] | decision.margins
    ranked = sorted(margins, key=lambda name: -sign * settings[name].sample.mean)
    decision = dataclasses.replace(decision, margins={name: margins[name] for name in ranked})
    return Replay(seed_counts, decision)
