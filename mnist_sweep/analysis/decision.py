"""Multiple comparisons with the best: which settings the leader beats, and what follows."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from mnist_sweep.analysis.intervals import ALPHA, Estimate, Sample, Variance, estimate_difference

DEFAULT_MIN_DIFFERENCE = 0.005
MIN_POOLED_PAIRS = 4
MAX_POOLED_PAIRS = 64

Outcome = Literal["winner", "equivalent", "undecided"]
Reason = Literal["one_seed", "few_seeds", "max_seeds", "validation_size"]  # for "undecided"


@dataclass(frozen=True)
class Criteria:
    sign: int  # of the metric
    comparison_count: int  # one less than the number of settings that could have led
    round_count: int = 1  # how often the results are tested as seeds are added
    min_difference: float = DEFAULT_MIN_DIFFERENCE

    @property
    def alpha(self) -> float:
        """The error rate of one comparison in one round (Bonferroni)."""
        return ALPHA / (self.comparison_count * self.round_count)

    @property
    def equivalence_alpha(self) -> float:
        """Equivalence needs every pair to pass, so more pairs cannot make it likelier."""
        return ALPHA / self.round_count


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: Reason | None
    leader: str
    margins: dict[str, Estimate]  # the leader's over each other setting, best first
    criteria: Criteria

    @functools.cached_property
    def unbeaten(self) -> list[str]:
        """The other settings that may be the best."""
        return [name for name, margin in self.margins.items() if not _is_significant(margin)]

    @property
    def comparator(self) -> str:
        """The best setting that the leader does not beat; if it beats all, the runner-up."""
        return next(iter(self.unbeaten or self.margins))


def decide_outcome(samples: Mapping[str, Sample], criteria: Criteria) -> Decision:
    """Compare the setting that has the best mean with each of the one or more others.

    A false winner must beat the true best. Each of the k - 1 others does so with a probability of
    at most 2.5% / (k - 1), so the error rate holds although the leader is chosen from the results.
    """
    ranked = sorted(samples, key=lambda name: -criteria.sign * samples[name].mean)
    leader, *others = ranked
    pooled = _pool_seed_variance([samples[name] for name in ranked])

    def estimate_margin(first: str, second: str) -> Estimate:
        margin = estimate_difference(samples[first], samples[second], criteria.sign)
        return _moderate_seed_variance(margin.with_alpha(criteria.alpha), pooled)

    margins = {name: estimate_margin(leader, name) for name in others}
    decision = Decision("winner", None, leader, margins, criteria)
    if not (unbeaten := decision.unbeaten):
        return decision
    if not margins[decision.comparator].covers_seeds:
        return dataclasses.replace(decision, outcome="undecided", reason="one_seed")
    pairs = itertools.combinations([leader, *unbeaten], 2)
    if all(_is_negligible(estimate_margin(*pair), criteria) for pair in pairs):
        return dataclasses.replace(decision, outcome="equivalent")
    is_futile = all(is_limited_by_images(margins[name], criteria, 2) for name in unbeaten)
    reason: Reason = "validation_size" if is_futile else "few_seeds"
    return dataclasses.replace(decision, outcome="undecided", reason=reason)


def is_limited_by_images(margin: Estimate, criteria: Criteria, tolerance: float) -> bool:
    """Whether unlimited seeds would leave `margin` neither significant nor negligible.

    Args:
        tolerance: How far further seeds may move the margin, in its standard errors over seeds.
    """
    if margin.coverage != "seeds and images":
        return False
    shift = tolerance * math.sqrt(margin.seed_variance)
    limit = dataclasses.replace(margin, seed_variances=(), min_seed_variance=0)
    largest = dataclasses.replace(limit, mean=margin.mean + shift)
    smallest = dataclasses.replace(limit, mean=max(abs(margin.mean) - shift, 0))
    return not _is_significant(largest) and not _is_negligible(smallest, criteria)


def _is_significant(margin: Estimate) -> bool:
    return margin.covers_seeds and margin.low > 0


def _is_negligible(margin: Estimate, criteria: Criteria) -> bool:
    half_width = margin.with_alpha(criteria.equivalence_alpha).half_width
    return margin.covers_seeds and abs(margin.mean) + half_width < criteria.min_difference


def _pool_seed_variance(ranked: Sequence[Sample]) -> Variance | None:
    """Return the typical variance of a difference on one seed, from neighbours in rank."""
    pairs = itertools.islice(itertools.pairwise(ranked), MAX_POOLED_PAIRS)
    differences = [x for x in itertools.starmap(estimate_difference, pairs) if x.covers_seeds]
    if len(differences) < MIN_POOLED_PAIRS:
        return None
    degrees = median(x.seed_variances[0].degrees_of_freedom for x in differences)
    median_to_mean = (1 - 2 / (9 * degrees)) ** -3  # of a chi-squared variable
    variance = median_to_mean * median(
        x.seed_variances[0].value * x.seed_count for x in differences
    )
    # A median is less efficient than a mean, and neighbouring pairs share a setting.
    return Variance(variance, max(degrees, len(differences) * degrees / 3))


def _moderate_seed_variance(margin: Estimate, pooled: Variance | None) -> Estimate:
    """Raise the seed variance to the pooled one if its degrees of freedom narrow the interval.

    Three seeds alone give two, and Student's quantile for 50 comparisons would be 45. Variance
    above the pooled level keeps its own degrees of freedom, so a noisy setting stays uncertain.
    """
    if not pooled or not margin.covers_seeds:
        return margin
    (own,) = margin.seed_variances
    typical = pooled._replace(value=pooled.value / margin.seed_count)
    excess = own._replace(value=max(own.value - typical.value, 0))
    moderated = dataclasses.replace(margin, seed_variances=(typical, excess))
    return min(margin, moderated, key=lambda estimate: estimate.half_width)
