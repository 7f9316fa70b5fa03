import dataclasses

import numpy as np
import pytest

from mnist_sweep.analysis.ranking import find_best_trial, rank_settings
from mnist_sweep.analysis.stopping import (
    SeedResults,
    StoppingRule,
    plan_seed_counts,
    replay_rounds,
)
from mnist_sweep.analysis.verdict import compare_with_best
from tests.analysis.factories import (
    DIGITS,
    NO_VALIDATION,
    create_nested_predictions,
    create_seeds,
    create_sweep,
    create_trial,
)
from tests.analysis.simulation import create_sample, simulate_correctness

RULE = StoppingRule()
NOISY = [0.93, 0.88, 0.91, 0.87, 0.92]


def replay(trials):
    seeds = range(RULE.max_seeds)
    settings = {str(x): SeedResults(seeds, create_sample(y)) for x, y in enumerate(trials)}
    return replay_rounds(RULE, 1, settings)


def plan(rule=RULE, **settings):
    records = {record.id: record for trials in settings.values() for record in trials}
    return plan_seed_counts(
        rule, "val_acc", settings, lambda trial_id: create_nested_predictions(records[trial_id])
    )


@pytest.mark.parametrize(
    ("max_seeds", "expected"), [(2, [2]), (3, [3]), (20, [3, 5, 10, 20]), (25, [3, 5, 10, 20, 25])]
)
def test_rounds_end_at_max_seeds(max_seeds, expected):
    assert StoppingRule(max_seeds=max_seeds).round_sizes == expected


def test_every_setting_starts_with_three_seeds():
    assert plan(a=[], b=[]) == {"a": 3, "b": 3}


def test_only_the_settings_that_may_be_the_best_get_more_seeds():
    close = {"a": create_seeds(0.9, 0.9, 0.9, lr=1), "b": create_seeds(*NOISY[:3], lr=2)}
    assert plan(**close, c=create_seeds(0.5, 0.5, 0.5, lr=3)) == {"a": 5, "b": 5, "c": 3}


def test_no_count_rises_once_there_is_a_winner():
    counts = plan(a=create_seeds(0.9, 0.9, 0.9, lr=1), b=create_seeds(0.5, 0.5, 0.5, lr=2))
    assert counts == {"a": 3, "b": 3}


def test_seeds_beyond_the_round_do_not_affect_it():
    behind = create_seeds(0.5, 0.5, 0.5, 0.99, 0.99, lr=2)
    assert plan(a=create_seeds(0.9, 0.9, 0.9, lr=1), b=behind) == {"a": 3, "b": 3}


def test_settings_return_when_the_leader_that_beat_them_diverges():
    leader = create_seeds(0.99, 0.99, 0.99, 0.99, "diverged", lr=1)
    others = {"b": create_seeds(0.5, 0.52, 0.5, lr=2), "c": create_seeds(0.51, 0.5, 0.52, lr=3)}
    assert plan(a=leader, **others) == {"a": 3, "b": 5, "c": 5}


def test_without_validation_data_no_seed_is_added():
    settings = {x: create_seeds(0, 0, 0, lr=lr, data=NO_VALIDATION) for lr, x in enumerate("ab", 1)}
    assert plan(**settings) == {"a": 3, "b": 3}


def test_a_seed_counts_only_with_all_of_its_folds():
    data = dataclasses.replace(DIGITS, fold_sizes=(1000, 1000))

    def create_folds(lr):
        return [
            create_trial(NOISY[seed + lr], seed=seed, lr=lr, folds=2, fold=fold, data=data)
            for seed in range(3)
            for fold in range(2)
        ]

    assert plan(a=create_folds(1), b=create_folds(2)[:-1]) == {"a": 3, "b": 3}
    assert plan(a=create_folds(1), b=create_folds(2)) == {"a": 5, "b": 5}


def test_a_later_comparison_applies_the_stored_rule(tmp_path):
    # The margin is 2.5 standard errors: enough for one test, and not for four.
    trials = create_seeds(*[0.9] * 20, lr=1) + create_seeds(
        *[0.8956 + 0.008, 0.8956 - 0.008] * 10, lr=2
    )
    fixed = create_sweep(tmp_path / "fixed", trials)
    automatic = create_sweep(tmp_path / "auto", trials, stopping_rule=dataclasses.asdict(RULE))
    assert compare_with_best(*rank_settings(fixed)).decision.outcome == "winner"
    assert compare_with_best(*rank_settings(automatic)).decision.reason == "max_seeds"


def test_a_dropped_setting_does_not_outrank_the_finalists_with_its_fewer_seeds(tmp_path):
    trials = [
        *create_seeds(0.95, 0.95, 0.95, 0.6, 0.6, lr=1),
        *create_seeds(0.93, 0.96, 0.95, 0.5, 0.6, lr=2),
        *create_seeds(0.85, 0.85, 0.85, lr=3),
    ]
    results = create_sweep(tmp_path, trials, stopping_rule={"max_seeds": 5})
    assert find_best_trial(results).settings["lr"] == 1


def test_the_runner_up_is_the_second_best_and_not_the_last_to_be_beaten(tmp_path):
    trials = [
        *create_seeds(*[0.95] * 5, lr=1),
        *create_seeds(*[0.9] * 3, lr=2),
        *create_seeds(0.7, 0.8, 0.75, 0.75, 0.75, lr=3),
    ]
    (ranking,) = rank_settings(create_sweep(tmp_path, trials, stopping_rule={"max_seeds": 20}))
    verdict = compare_with_best(ranking)
    assert ranking.sequential_decision.outcome == "winner"
    assert [setting.values["lr"] for setting in ranking.settings] == [1, 2, 3]
    assert verdict.comparator.values["lr"] == 2 and verdict.margin.mean == pytest.approx(0.05)


@pytest.mark.integration
@pytest.mark.parametrize(("setting_count", "repetition_count"), [(2, 1000), (10, 150), (50, 40)])
def test_equal_settings_get_a_winner_at_most_5_times_in_100(setting_count, repetition_count):
    rng, accuracies = np.random.default_rng(0), [0.92] * setting_count
    replays = (
        replay(simulate_correctness(rng, accuracies, RULE.max_seeds, 1000, 0.05))
        for _ in range(repetition_count)
    )
    assert np.mean([decision.outcome == "winner" for _, decision in replays]) <= 0.05


@pytest.mark.integration
def test_the_best_of_twenty_is_found_as_often_as_by_a_fixed_design_with_a_third_of_its_trials():
    rng, outcomes = np.random.default_rng(0), []
    accuracies = [0.95, 0.948, 0.946, *np.linspace(0.94, 0.9, 17)]
    for _ in range(150):
        trials = simulate_correctness(rng, accuracies, RULE.max_seeds, 6000)
        seed_counts, decision = replay(trials)
        is_found = [decision.leader == "0", trials.mean(axis=(1, 2)).argmax() == 0]
        outcomes.append([*is_found, sum(seed_counts.values())])
    automatic_rate, fixed_rate, trial_count = np.mean(outcomes, axis=0)
    assert automatic_rate >= fixed_rate - 0.02  # the simulation's own error
    assert trial_count <= 20 * RULE.max_seeds / 3
