"""Confidence intervals that treat seeds and images as crossed random effects.

A mean, a difference, a key's main effect and an interaction are all weighted sums of settings, and
so all reduce to one (seed, image) matrix. `docs/statistics.md` derives the formulas.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
MAX_IMAGE_SEEDS = 32  # whose per-image values are read; more would barely change the image variance
MIN_EXPANSION_DEGREES = 300  # from here on, two terms give Student's quantile to four digits

# The noise that an interval accounts for. With "images" it is a lower limit on the uncertainty.
Coverage = Literal["seeds and images", "folds and images", "seeds", "images", "nothing"]


@dataclass(frozen=True)
class Sample:
    """One setting's results on one metric."""

    fold_scores: Mapping[int, Sequence[float]]  # by seed; one score without cross-validation
    load_image_values: Callable[[int], NDArray[Any] | None]  # of a seed, over all of its folds
    resolution: float = 0  # the change in the score from one more correct image

    @functools.cached_property
    def scores(self) -> dict[int, float]:
        return {seed: fmean(scores) for seed, scores in self.fold_scores.items()}

    @functools.cached_property
    def mean(self) -> float:
        return fmean(self.scores.values()) if self.scores else math.nan

    def select_seeds(self, seeds: Collection[int]) -> Self:
        selected = {seed: scores for seed, scores in self.fold_scores.items() if seed in seeds}
        return dataclasses.replace(self, fold_scores=selected)


Term = tuple[float, Sample]  # a weight, and what it multiplies


class Variance(NamedTuple):
    """One independent part of an estimate's variance."""

    value: float = 0
    degrees_of_freedom: float = math.inf


@dataclass(frozen=True)
class Estimate:
    """A mean with a two-sided interval at the level `1 - alpha`."""

    mean: float  # NaN without results
    coverage: Coverage = "nothing"
    seed_variances: tuple[Variance, ...] = ()  # these shrink as seeds are added
    min_seed_variance: float = 0  # what disagreement between seeds on single images implies
    image_variance: Variance = dataclasses.field(default_factory=Variance)
    seed_count: int = 0
    is_paired: bool = True
    alpha: float = ALPHA

    @functools.cached_property
    def half_width(self) -> float:
        """NaN if `coverage` is "nothing".

        Seeds and images each get their own quantile (Banerjee). Joint degrees of freedom would
        be overestimated whenever a few seeds agree by chance, and coverage would fall to 92%.
        """
        if self.coverage == "nothing":
            return math.nan
        seed_half_width = max(
            _compute_half_width(self.seed_variances, self.alpha),
            _compute_half_width([Variance(self.min_seed_variance)], self.alpha),
        )
        return math.hypot(seed_half_width, _compute_half_width([self.image_variance], self.alpha))

    @property
    def low(self) -> float:
        return self.mean - self.half_width

    @property
    def high(self) -> float:
        return self.mean + self.half_width

    @property
    def seed_variance(self) -> float:
        return max(sum(part.value for part in self.seed_variances), self.min_seed_variance)

    @property
    def covers_seeds(self) -> bool:
        """Whether the noise of training is measured, by several seeds or by one seed's folds."""
        return self.coverage not in ("images", "nothing")

    @property
    def excludes_zero(self) -> bool:
        return abs(self.mean) > self.half_width

    def with_alpha(self, alpha: float) -> Self:
        return dataclasses.replace(self, alpha=alpha)


def estimate_mean(sample: Sample) -> Estimate:
    return estimate_contrast([(1, sample)])


def estimate_difference(first: Sample, second: Sample, sign: int = 1) -> Estimate:
    """Estimate `sign * (first - second)`."""
    return estimate_contrast([(sign, first), (-sign, second)])


def estimate_contrast(terms: Sequence[Term]) -> Estimate:
    """Estimate a weighted sum of settings that were scored on the same images.

    The settings are paired on the seeds that they all share. If they share too few to measure seed
    noise, each keeps its own seeds and counts as independent.
    """
    seed_sets = [set(sample.scores) for _, sample in terms]
    fewest = min(map(len, seed_sets))
    if not fewest:
        return Estimate(math.nan)
    shared_seeds = set.intersection(*seed_sets)
    if len(shared_seeds) >= min(fewest, 2):
        blocks = [_summarize_block(terms, sorted(shared_seeds))]
    else:
        blocks = [_summarize_block([term], sorted(term[1].scores)) for term in terms]
    return _combine_blocks(blocks, max(sample.resolution for _, sample in terms))


class _Block(NamedTuple):
    """The statistics of a weighted sum of settings on seeds that they share."""

    mean: float
    seed_count: int
    seed_variance: Variance | None  # None if it cannot be measured
    min_seed_variance: float
    image_means: NDArray[Any] | None  # (image,), over seeds; None if they are not stored
    image_mean_noise: float  # the part of the variance of `image_means` that is due to seeds


def _summarize_block(terms: Sequence[Term], seeds: Sequence[int]) -> _Block:
    weights = np.array([weight for weight, _ in terms])
    fold_scores = np.array([[sample.fold_scores[seed] for seed in seeds] for _, sample in terms])
    scores = (weights[:, None, None] * fold_scores).sum(axis=0)  # (seed, fold)
    seed_count, fold_count = scores.shape
    values = _sum_image_values(terms, seeds[:MAX_IMAGE_SEEDS])  # (seed, image)
    image_means = None if values is None else values.mean(axis=0)

    seed_variance, min_seed_variance, image_mean_noise = None, 0.0, 0.0
    if seed_count > 1:
        variance = float(scores.mean(axis=1).var(ddof=1))
        if values is not None:
            residual = float((values - image_means).var(axis=1, ddof=1).sum()) / (len(values) - 1)
            min_seed_variance = residual / (seed_count * values.shape[1])
            image_mean_noise = residual / len(values)
        seed_variance = Variance(variance / seed_count, seed_count - 1)
    elif fold_count > 1:
        # Each fold has its own images, so the spread of the folds includes the image noise.
        variance = float(scores.var(ddof=1)) / fold_count
        if values is not None:
            image_mean_noise = float(values.var(ddof=1))
            min_seed_variance = image_mean_noise / values.size
        seed_variance = Variance(variance, fold_count - 1)
    mean = float(scores.mean())
    return _Block(mean, seed_count, seed_variance, min_seed_variance, image_means, image_mean_noise)


def _sum_image_values(terms: Sequence[Term], seeds: Sequence[int]) -> NDArray[Any] | None:
    """Return the weighted sum as (seed, image); None unless every trial has per-image values."""
    total: NDArray[Any] | None = None
    for weight, sample in terms:
        for row, seed in enumerate(seeds):
            values = sample.load_image_values(seed)
            if values is None or len(values) < 2:
                return None
            if total is None:
                total = np.zeros((len(seeds), len(values)), np.float32)
            if len(values) != total.shape[1]:
                return None
            total[row] += np.float32(weight) * values
    return total


def _combine_blocks(blocks: Sequence[_Block], resolution: float) -> Estimate:
    seed_count = min(block.seed_count for block in blocks)
    measured = [block.seed_variance for block in blocks if block.seed_variance]
    image_means = [block.image_means for block in blocks if block.image_means is not None]
    has_seeds = len(measured) == len(blocks)
    has_images = len(image_means) == len(blocks) and len(set(map(len, image_means))) == 1

    seed_variance = sum(part.value for part in measured)
    image_variance = Variance()
    coverage: Coverage
    if has_images:
        coverage = "images"
        if has_seeds:
            coverage = "seeds and images" if seed_count > 1 else "folds and images"
        image_count = len(image_means[0])
        spread = float(np.sum(image_means, axis=0).var(ddof=1))
        noise = sum(block.image_mean_noise for block in blocks)
        # At least one image, since identical predictions on this sample do not prove equality.
        variance = max((spread - noise) / image_count, resolution**2)
        image_variance = Variance(variance, image_count - 1)
    else:
        coverage = "seeds" if has_seeds else "nothing"
        seed_variance = max(seed_variance, resolution**2 / seed_count)  # seeds can agree by chance
    # With Welch's degrees of freedom, 2 seeds against 10 would be wrong one time in ten.
    degrees_of_freedom = min((part.degrees_of_freedom for part in measured), default=math.inf)
    return Estimate(
        mean=sum(block.mean for block in blocks),
        coverage=coverage,
        seed_variances=(Variance(seed_variance, degrees_of_freedom),),
        min_seed_variance=sum(block.min_seed_variance for block in blocks),
        image_variance=image_variance,
        seed_count=seed_count,
        is_paired=len(blocks) == 1,
    )


def _compute_half_width(parts: Sequence[Variance], alpha: float) -> float:
    """Student's half-width for a sum of variances, with Satterthwaite's degrees of freedom."""
    variance = sum(part.value for part in parts)
    denominator = sum(part.value**2 / part.degrees_of_freedom for part in parts)
    degrees_of_freedom = variance**2 / denominator if denominator else math.inf
    return _get_t_critical_value(degrees_of_freedom, alpha) * math.sqrt(variance)


def _get_t_critical_value(degrees_of_freedom: float, alpha: float) -> float:
    if degrees_of_freedom >= MIN_EXPANSION_DEGREES:  # saves a one-seed sweep the import of SciPy
        z = NormalDist().inv_cdf(1 - alpha / 2)
        return z + (z**3 + z) / (4 * degrees_of_freedom)
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 1 - alpha / 2))
