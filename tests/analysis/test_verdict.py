import pytest

from mnist_sweep.analysis.conditions import parse_conditions
from mnist_sweep.analysis.ranking import rank_settings
from mnist_sweep.analysis.verdict import compare_with_best
from tests.analysis.factories import create_seeds, create_sweep, create_trial


def get_verdict(results, *where):
    conditions = parse_conditions(where, results.records)
    return compare_with_best(*rank_settings(results, conditions=conditions))


def test_a_lead_of_one_image_on_every_seed_is_no_win(tmp_path):
    trials = create_seeds(0.901, 0.911, 0.921, lr=1) + create_seeds(0.900, 0.910, 0.920, lr=2)
    assert get_verdict(create_sweep(tmp_path, trials)).decision.outcome != "winner"


def test_a_winner_must_beat_more_than_the_runner_up(tmp_path):
    steady = create_seeds(0.95, 0.95, 0.95, lr=1) + create_seeds(0.9, 0.9, 0.9, lr=2)
    verdict = get_verdict(create_sweep(tmp_path, steady + create_seeds(0.99, 0.7, 0.95, lr=3)))
    assert verdict.decision.outcome == "undecided" and verdict.comparator.values["lr"] == 3


def test_the_lower_loss_wins(tmp_path):
    trials = [
        create_trial(0.9, seed=seed, lr=lr, losses=[loss])
        for lr, losses in {1: (0.50, 0.51, 0.52), 2: (0.20, 0.22, 0.23)}.items()
        for seed, loss in enumerate(losses)
    ]
    verdict = get_verdict(create_sweep(tmp_path, trials, metric="val_loss"))
    assert verdict.decision.outcome == "winner" and verdict.best.values["lr"] == 2
    assert verdict.margin.mean == pytest.approx(0.88 / 3)


def test_where_keeps_the_correction_for_the_settings_that_it_hides(tmp_path):
    pair = create_seeds(0.80, 0.81, 0.82, lr=1) + create_seeds(0.83, 0.85, 0.87, lr=2)
    others = [x for lr in (3, 4) for x in create_seeds(0.1, 0.1, 0.1, lr=lr)]
    assert get_verdict(create_sweep(tmp_path / "pair", pair)).decision.outcome == "winner"
    filtered = get_verdict(create_sweep(tmp_path / "all", pair + others), "lr=1,2")
    assert filtered.decision.criteria.comparison_count == 3
    assert filtered.margin.alpha == pytest.approx(0.05 / 3)


def test_the_test_set_reports_the_chosen_contrast_and_does_not_choose(tmp_path):
    trials = create_seeds(0.9, 0.9, lr=1, test=0.6) + create_seeds(0.5, 0.5, lr=2, test=0.7)
    verdict = get_verdict(create_sweep(tmp_path, trials))
    assert verdict.best.values["lr"] == 1 and verdict.test_margin.mean == pytest.approx(-0.1)
