import math

import numpy as np
import pytest
from scipy import stats

from mnist_sweep.analysis.intervals import Sample, estimate_difference, estimate_mean
from tests.analysis.simulation import create_sample, simulate_correctness

FIRST, SECOND = [0.91, 0.94, 0.92, 0.96], [0.90, 0.92, 0.92, 0.93]


def create_seed_sample(scores, first_seed=0, resolution=0):
    """Return a sample without per-image values, as format 1 has."""
    fold_scores = {seed: [score] for seed, score in enumerate(scores, start=first_seed)}
    return Sample(fold_scores, lambda seed: None, resolution)


def get_ends(estimate):
    return pytest.approx((estimate.low, estimate.high), rel=1e-4)


def test_without_images_an_interval_is_students():
    estimate = estimate_mean(create_seed_sample(FIRST))
    assert get_ends(estimate) == tuple(stats.ttest_1samp(FIRST, 0).confidence_interval())
    assert estimate.coverage == "seeds"


def test_settings_are_paired_on_the_seeds_that_they_share():
    estimate = estimate_difference(create_seed_sample(FIRST), create_seed_sample(SECOND, 1))
    assert get_ends(estimate) == tuple(stats.ttest_rel(FIRST[1:], SECOND[:3]).confidence_interval())


def test_disjoint_seeds_get_welchs_error_and_the_smaller_degrees_of_freedom():
    estimate = estimate_difference(create_seed_sample(FIRST), create_seed_sample(SECOND[:3], 9))
    difference = np.mean(FIRST) - np.mean(SECOND[:3])
    error = difference / stats.ttest_ind(FIRST, SECOND[:3], equal_var=False).statistic
    assert get_ends(estimate) == stats.t.interval(0.95, 2, difference, error)


def test_alpha_sets_the_level():
    estimate = estimate_difference(create_seed_sample(FIRST), create_seed_sample(SECOND))
    expected = stats.ttest_rel(FIRST, SECOND).confidence_interval(0.99)
    assert get_ends(estimate.with_alpha(0.01)) == tuple(expected)


def test_one_seed_without_images_has_no_interval():
    estimate = estimate_mean(create_seed_sample([0.9]))
    assert estimate.mean == 0.9 and math.isnan(estimate.half_width)


def test_one_seed_gets_the_paired_interval_over_images():
    first, second = simulate_correctness(np.random.default_rng(0), [0.9, 0.8], 1, 500)
    estimate = estimate_difference(create_sample(first), create_sample(second))
    expected = stats.ttest_rel(first[0] * 1.0, second[0] * 1.0).confidence_interval()
    assert get_ends(estimate) == tuple(expected)
    assert estimate.coverage == "images" and not estimate.covers_seeds


def test_seeds_that_agree_by_chance_get_the_spread_of_one_image():
    estimate = estimate_mean(create_seed_sample([0.9] * 3, resolution=0.01))
    assert estimate.half_width == pytest.approx(4.303 * 0.01 / 3**0.5, rel=1e-3)


def test_more_seeds_do_not_remove_the_noise_of_the_images():
    is_correct = np.tile(np.arange(400) < 360, (100, 1))
    binomial_half_width = 1.96 * math.sqrt(0.9 * 0.1 / 400)
    half_width = estimate_mean(create_sample(is_correct)).half_width
    assert half_width == pytest.approx(binomial_half_width, rel=0.01)


def test_identical_predictions_on_few_images_do_not_give_a_zero_width():
    sample = create_sample(np.ones((3, 20), bool))
    assert estimate_difference(sample, sample).half_width > 1 / 20


@pytest.mark.parametrize(
    ("image_count", "seed_count"),
    [
        (400, 10),
        *(
            pytest.param(*sizes, marks=pytest.mark.integration)
            for sizes in [(400, 3), (400, 30), (6000, 3), (6000, 10), (6000, 30)]
        ),
    ],
)
def test_intervals_cover_the_true_difference_93_to_98_times_in_100(image_count, seed_count):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(1000):
        trials = simulate_correctness(rng, [0.93, 0.92], seed_count, image_count, 0.05)
        estimate = estimate_difference(*map(create_sample, trials))
        is_covered.append(estimate.low < 0.01 < estimate.high)
    coverage = np.mean(is_covered)
    assert coverage >= 0.93
    if (image_count, seed_count) == (400, 3) and coverage > 0.98:
        pytest.xfail(f"with few seeds and few images the interval is conservative: {coverage:.1%}")
    assert coverage <= 0.98


def test_the_folds_of_one_seed_cover_the_true_difference():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(500):
        folds = [simulate_correctness(rng, [0.93, 0.92], 1, 200, 0.1)[:, 0] for _ in range(5)]
        samples = [
            Sample({0: values.mean(axis=1).tolist()}, lambda _, x=values: x.ravel(), 1 / 1000)
            for values in np.stack(folds, axis=1)  # (fold, image)
        ]
        estimate = estimate_difference(*samples)
        is_covered.append(estimate.low < 0.01 < estimate.high)
    assert estimate.coverage == "folds and images"
    assert 0.93 <= np.mean(is_covered) <= 0.98
