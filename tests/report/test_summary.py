import dataclasses
import json
import re

import numpy as np
import pytest

from mnist_sweep.report.summary import build_sections, print_summary
from mnist_sweep.report.views import render_summary_views
from tests import specs
from tests.analysis.factories import (
    NO_VALIDATION,
    create_nested_predictions,
    create_predictions,
    create_seeds,
    create_sweep,
    create_trial,
)

SHAPE = ["model.depth", "model.width"]
PIVOT = {"metric": "test_error_pct", "pivot": SHAPE}
SIDE_BY_SIDE = {"metric": "test_error_pct", "side_by_side": [["2 x 8", "1 x 16"], ["3 x 8", ""]]}
IMBALANCED_LABELS = np.repeat([0, 1, 2], [900, 55, 45])


@pytest.fixture
def summarize(tmp_path, capsys):
    def get_summary(*arguments, **options):
        print_summary(create_sweep(tmp_path / "multirun/x", *arguments, **options))
        return re.sub(" +", " ", capsys.readouterr().out)

    return get_summary


def create_clear_pair():
    """The differences are 4, 5 and 6 points, and Student's t for three seeds is 4.303."""
    return create_seeds(0.80, 0.81, 0.82, lr=1) + create_seeds(0.84, 0.86, 0.88, lr=2, test=0.6)


def test_a_winner_comes_with_its_score_its_margin_and_the_test_result(summarize):
    text = summarize(create_clear_pair())
    assert "lr=2 wins with 86.00% validation accuracy: it beats lr=1 by 5.00 points" in text
    assert "(95% interval 2.52 to 7.48 over 3 seeds only)" in text
    assert "On the test set its lead is 10.00 ± " in text


def test_verdict_json_holds_the_outcome_and_its_intervals(tmp_path):
    views = render_summary_views(create_sweep(tmp_path, create_clear_pair()))
    (outcome,) = json.loads(next(content for name, content in views if name == "verdict.json"))
    assert (outcome["outcome"], outcome["best"]) == ("winner", {"lr": 2})
    margin = [outcome["margin"][key] for key in ("mean", "low", "high")]
    assert margin == pytest.approx([0.05, 0.0252, 0.0748], abs=1e-4)
    assert outcome["test_margin"]["mean"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("trials", "reason"),
    [
        ([create_trial(0.9)], "one_setting"),
        ([create_trial("failed")], "no_results"),
        ([create_trial(0, data=NO_VALIDATION)], "no_validation_data"),
        ([create_trial(0.8, lr=1), create_trial(0.9, lr=2)], "one_seed"),
    ],
)
def test_an_outcome_without_a_comparison_is_strict_json_with_a_reason(tmp_path, trials, reason):
    (section,) = build_sections(create_sweep(tmp_path, trials))
    outcome = json.loads(json.dumps(section.outcome, allow_nan=False))
    assert (outcome["outcome"], outcome["reason"]) == ("undecided", reason)


def test_a_lead_within_the_noise_is_no_win(summarize):
    text = summarize(create_seeds(0.80, 0.85, 0.82, lr=1) + create_seeds(0.84, 0.81, 0.83, lr=2))
    assert "cannot be told apart from lr=1" in text and "wins" not in text


@pytest.mark.parametrize(
    ("scores", "other_scores", "expected"),
    [
        ((0.84, 0.86, 0.88, 0.99), (0.80, 0.81, 0.82), "by 5.00 points on the seeds that they"),
        ((0.84, 0.81, 0.99), (0.80, 0.83), "1.00 points ahead on the seeds that they share"),
        ((0.84, 0.99), (0.80,), "4.00 points ahead of lr=1 on the seed that they share"),
    ],
)
def test_a_margin_that_omits_seeds_says_so(summarize, scores, other_scores, expected):
    assert expected in summarize(create_seeds(*scores, lr=2) + create_seeds(*other_scores, lr=1))


def test_no_setting_leads_in_an_exact_tie(summarize):
    trials = create_seeds(0.9, 0.9, 0.9, lr=1) + create_seeds(0.9, 0.9, 0.9, lr=2)
    text = summarize(trials, predict=create_nested_predictions)
    assert "equally good" in text and "leads" not in text


def test_settings_that_are_level_have_no_negative_lead(summarize):
    trials = [
        create_trial(0.9, lr=lr, seed=seed, losses=[loss])
        for lr, losses in {1: (0.2, 0.4), 2: (0.4, 0.2)}.items()
        for seed, loss in enumerate(losses)
    ]
    text = summarize(trials, metric="val_loss")
    assert "is level with" in text and "-0.00" not in text


def test_one_seed_gets_a_lower_limit_and_the_command_that_decides(summarize):
    trials = [create_trial(0.8, lr=1), create_trial(0.9, lr=2)]
    text = summarize(trials, predict=create_nested_predictions, command="run -m lr=1,2 seed=0")
    # 1.96 standard errors of a share of 0.1 among 1,000 images
    assert "10.00 points ahead of lr=1 (the images alone give ± 1.86)" in text
    assert "seed noise is unknown" in text and "\n run -m lr=1,2 name=x seed=auto\n" in text


def test_no_command_is_offered_for_settings_of_different_commands(summarize):
    summarize([create_trial(0.8, lr=1)], command="python -m mnist_sweep lr=1 name=x")
    text = summarize([create_trial(0.9, lr=2)], command="python -m mnist_sweep lr=2 name=x")
    assert "sweep these settings with seed=auto" in text and "python" not in text


def test_max_seeds_is_named_with_the_command_that_raises_it(summarize):
    trials = create_seeds(0.80, 0.85, 0.82, lr=1) + create_seeds(0.84, 0.81, 0.83, lr=2)
    command = "run -m 'lr=choice(1, 2)' seed=auto hydra.sweeper.max_seeds=3 name=x"
    text = summarize(trials, command=command, stopping_rule={"max_seeds": 3})
    assert "The limit of 3 seeds is reached" in text
    assert "run -m 'lr=choice(1, 2)' seed=auto name=x hydra.sweeper.max_seeds=6\n" in text


def test_a_small_validation_set_is_named_with_the_command_that_enlarges_it(summarize):
    def predict(record):
        return create_predictions(np.arange(1000) // 100 != record.settings["lr"])

    trials = create_seeds(0.9, 0.9, 0.9, lr=1) + create_seeds(0.9, 0.9, 0.9, lr=2)
    text = summarize(trials, predict=predict, command="run -m lr=1,2 seed=0,1,2 name=x")
    assert "More seeds cannot help, as 1,000 validation images are too few" in text
    assert "run -m lr=1,2 seed=0,1,2 folds=5\n" in text


def test_without_validation_data_there_are_test_results_and_no_verdict(summarize):
    text = summarize([create_trial(0, test=0.4 * lr, lr=lr, data=NO_VALIDATION) for lr in (1, 2)])
    assert "unranked" in text and text.endswith("1 1 40.00\n 2 1 80.00\n")


def test_trials_that_are_in_no_mean_are_counted_and_explained(summarize):
    text = summarize(create_seeds(0.9, "diverged", "failed", "pending", lr=1, message="no memory"))
    assert "1 1 90.00 50.00 1 diverged, 1 failed, 1 pending" in text
    assert "1 trial failed: no memory" in text and "no setting can be named the best" in text


def test_a_long_table_is_truncated_but_still_counts_what_diverged(summarize):
    trials = [create_trial(0.9, lr=lr) for lr in range(1, 40)]
    text = summarize([*trials, create_trial("diverged", lr=99)])
    assert "10 more settings (trials: 1 diverged)" in text


def test_imbalance_shows_balanced_accuracy_and_the_lowest_recall(summarize):
    is_correct = np.arange(1000) < 964  # 9 of the 45 images of class c
    arrays = create_predictions(is_correct, IMBALANCED_LABELS)
    text = summarize([create_trial(0.964)], predict=lambda _: arrays)
    assert "val_balanced_acc %" in text and "imbalanced (20:1)" in text
    assert "73.3% balanced accuracy, and a recall of 20% on class c" in text
    assert "no better than" not in text


def test_the_majority_rate_is_pointed_out(summarize):
    arrays = create_predictions(IMBALANCED_LABELS == 0, IMBALANCED_LABELS)
    text = summarize([create_trial(0.9)], predict=lambda _: arrays)
    assert "no better than always predicting the largest class, a (90.0%)" in text


def test_the_recall_table_has_each_class_of_the_best_setting(tmp_path):
    arrays = create_predictions(np.arange(1000) < 964, IMBALANCED_LABELS)
    (section,) = build_sections(
        create_sweep(tmp_path, [create_trial(0.964)], predict=lambda _: arrays)
    )
    expected = [["a", "900", "100.0"], ["b", "55", "100.0"], ["c", "45", "20.0"]]
    assert section.recall_table.rows.to_numpy().tolist() == expected


def test_early_stopping_gets_a_column_and_histories_may_differ_in_length(summarize):
    trials = [
        dataclasses.replace(x, metrics=x.metrics | {"best_epoch": epoch}, history=x.history[:epoch])
        for x, epoch in zip(create_seeds(0.9, 0.9, losses=[0.5] * 4), (2, 4), strict=True)
    ]
    assert re.search(r"best_epoch\n.*\n.* 3\n", summarize(trials))


@pytest.mark.parametrize(
    ("curves", "expected"),
    [
        ([(0.5, 0.3, 0.4, 0.45)], {"over-fits"}),
        ([(0.5, 0.4, 0.3)], {"improving"}),
        ([(0.5, 0.3, 0.3)], set()),
        ([(0.4, 0.5, 0.3)], set()),
        ([(0.5, 0.4, 0.3)] * 3, {"improving"}),
        ([(0.5, 0.4, 0.1), (0.5, 0.4, 0.41), (0.5, 0.4, 0.42)], set()),
        ([(0.5, 0.3, 0.9), (0.5, 0.3, 0.29), (0.5, 0.3, 0.28)], set()),
    ],
)
def test_a_curves_trend_is_reported_only_if_every_seed_shows_it(summarize, curves, expected):
    trials = [create_trial(0.9, losses=losses, seed=seed) for seed, losses in enumerate(curves)]
    assert set(re.findall("over-fits|improving", summarize(trials))) == expected


@pytest.mark.parametrize(("best", "advice"), [(1, ["lower"]), (2, []), (3, ["higher"])])
def test_a_winner_at_the_edge_is_pointed_out(summarize, best, advice):
    text = summarize([create_trial(0.9 if lr == best else 0.8, lr=lr) for lr in (1, 2, 3)])
    assert re.findall(r"edge of its range \(1 to 3\); try (\w+)", text) == advice


def test_an_option_that_names_a_number_can_be_at_the_edge(summarize):
    options = {"low": 1, "default": 2, "high": 3}
    trials = [create_trial(lr / 4, lr=lr, labels={"learning_rate": x}) for x, lr in options.items()]
    assert "The best lr is 3, at the edge" in summarize(trials, ["learning_rate"])


def test_advice_names_the_optimizer_that_it_holds_for(summarize):
    trials = [
        create_trial(0.9 if lr == best else 0.8, optimizer=create_optimizer(), lr=lr)
        for create_optimizer, best in [(specs.adam, 2), (specs.sgd, 3)]
        for lr in (1, 2, 3)
    ]
    text = summarize(trials, ["optimizer", "lr"])
    assert re.findall(r"The best lr (.*), at the edge", text) == ["for optimizer=sgd is 3"]


def test_depth_goes_down_and_width_across_and_the_star_follows_validation(summarize):
    cells = {(2, 16): (0.9, 0.95), (2, 8): (0.8, 0.99), (1, 16): (0.7, 0.97)}
    trials = [create_trial(x, test=y, depth=d, width=w) for (d, w), (x, y) in cells.items()]
    text = summarize([*trials, create_trial("diverged", depth=1, width=8)], SHAPE, table=PIVOT)
    assert "model.width 8 16\n" in text
    assert " 1 – (1 diverged) 3.00\n 2 1.00 * 5.00\n" in text


def test_one_depth_gets_a_plain_table_of_the_same_metric(summarize):
    trials = [create_trial(0.9, width=8, test=0.98), create_trial(0.8, width=16)]
    text = summarize(trials, SHAPE, table=PIVOT)
    assert "model.width n val_acc % test_error_pct" in text and " 8 1 90.00 2.00" in text


def test_deep_stands_beside_shallow_with_parameter_counts(summarize):
    trials = [create_trial(0.9, test=0.98, depth=2, width=8), create_trial(0.8, test=0.97)]
    text = summarize(trials, SHAPE, table=SIDE_BY_SIDE)
    assert "layers x size parameters error layers x size parameters error" in text
    assert f"2 x 8 {65 * 8 + 9 * 8 + 9 * 3} * 2.00 1 x 16 {65 * 16 + 17 * 3:,} 3.00" in text
    assert "3 x 8" not in text


def test_a_network_that_the_layout_lacks_is_not_dropped(summarize):
    trials = [create_trial(0.9, depth=2, width=8), create_trial(0.8, depth=4, width=5)]
    assert " 4 5 1 80.00" in summarize(trials, SHAPE, table=SIDE_BY_SIDE)
