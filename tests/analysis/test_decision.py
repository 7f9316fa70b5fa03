import numpy as np
import pytest

from mnist_sweep.analysis.decision import Criteria, decide_outcome
from tests.analysis.simulation import create_sample, simulate_correctness

integration = pytest.mark.integration


def decide(trials, **criteria):
    samples = {str(index): create_sample(values) for index, values in enumerate(trials)}
    return decide_outcome(samples, Criteria(1, len(trials) - 1, **criteria))


@pytest.mark.parametrize(
    ("seed_deviations", "seed_count", "repetition_count"),
    [
        pytest.param([0.015] * 2, 3, 500, id="two"),
        pytest.param([0.1] * 2, 3, 2000, id="two, where seeds dominate", marks=integration),
        pytest.param([0.015] * 2, 30, 2000, id="two, where images dominate", marks=integration),
        pytest.param([0.05] * 10, 3, 300, id="ten", marks=integration),
        pytest.param([0.01] * 9 + [0.2], 3, 300, id="ten, one of them noisy", marks=integration),
        pytest.param([0.05] * 50, 3, 100, id="fifty", marks=integration),
    ],
)
def test_equal_settings_get_a_winner_at_most_5_times_in_100(
    seed_deviations, seed_count, repetition_count
):
    rng, accuracies = np.random.default_rng(0), [0.92] * len(seed_deviations)
    decisions = [
        decide(simulate_correctness(rng, accuracies, seed_count, 1000, seed_deviations))
        for _ in range(repetition_count)
    ]
    assert np.mean([decision.outcome == "winner" for decision in decisions]) <= 0.05
    assert np.mean(["0" in [x.leader, *x.unbeaten] for x in decisions]) >= 0.95


def test_a_lead_of_one_point_is_found_with_five_seeds():
    rng = np.random.default_rng(0)
    decisions = [decide(simulate_correctness(rng, [0.96, 0.97], 5, 6000)) for _ in range(50)]
    assert np.mean([(x.outcome, x.leader) == ("winner", "1") for x in decisions]) > 0.9


def test_three_seeds_exclude_most_of_a_large_grid():
    accuracies = np.linspace(0.97, 0.87, 54)
    decision = decide(simulate_correctness(np.random.default_rng(0), accuracies, 3, 6000, 0.03))
    assert len(decision.unbeaten) < 54 / 3


def test_settings_within_min_difference_are_equivalent():
    trials = simulate_correctness(np.random.default_rng(0), [0.98, 0.98, 0.9], 20, 6000)
    decision = decide(trials)
    assert decision.outcome == "equivalent" and "2" not in decision.unbeaten
    assert decide(trials, min_difference=0.0001).outcome == "undecided"


def test_one_seed_names_no_winner_whatever_the_lead():
    decision = decide(simulate_correctness(np.random.default_rng(0), [0.99, 0.5], 1, 1000))
    assert (decision.outcome, decision.reason) == ("undecided", "one_seed")


def test_seeds_cannot_help_where_settings_differ_on_the_same_few_images():
    first, second = np.ones((2, 5, 200), bool)
    first[:, :10] = second[:, 10:21] = False
    assert decide([first, second]).reason == "validation_size"
