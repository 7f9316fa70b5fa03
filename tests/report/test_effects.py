import itertools

import numpy as np
import pytest

from mnist_sweep.analysis.effects import compute_effects
from mnist_sweep.analysis.ranking import rank_settings
from mnist_sweep.messages import UserError
from mnist_sweep.report.effects import build_raw_effects, format_effects
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.store.search import Candidate, SearchLog, Winner
from tests import specs
from tests.analysis.factories import create_seeds, create_sweep, create_trial

KEYS = ["lr", "batch_size"]


@pytest.fixture
def rank_grid(tmp_path):
    """`rank_grid({(lr, batch_size): accuracy})` ranks three seeds of each, with a little noise."""

    def rank(accuracies):
        rng = np.random.default_rng(0)
        trials = []
        for (lr, batch_size), mean in accuracies.items():
            scores = [mean] * 3 if isinstance(mean, str) else rng.normal(mean, 0.001, 3).tolist()
            trials += create_seeds(*scores, lr=lr, batch_size=batch_size)
        return rank_settings(create_sweep(tmp_path, trials, KEYS))[0]

    return rank


def create_additive_grid(lr_effects, batch_effects):
    cells = itertools.product(lr_effects.items(), batch_effects.items())
    return {(lr, batch_size): 0.8 + x + y for (lr, x), (batch_size, y) in cells}


def test_an_effect_is_the_difference_of_means_over_the_other_keys(rank_grid):
    ranking = rank_grid(create_additive_grid({1: 0, 2: 0.05, 3: 0.02}, {8: 0, 16: -0.03}))
    table = build_raw_effects([ranking], None, {"lr": 3})
    assert list(table.columns[:6]) == ["key", "value", "baseline", "difference", "low", "high"]
    assert table.iloc[:, :3].to_numpy().tolist() == [
        ["lr", 1, 3],
        ["lr", 2, 3],
        ["batch_size", 16, 8],
    ]
    assert list(table.difference) == pytest.approx([-0.02, 0.03, -0.03], abs=0.002)
    assert (table.low < table.difference).all() and (table.high < table.difference + 0.01).all()


def test_each_key_gets_a_sentence_and_an_additive_grid_no_interaction(rank_grid):
    ranking = rank_grid(create_additive_grid({1: 0, 2: 0.05, 3: 0.05}, {8: 0, 16: -0.03}))
    _, lr, batch_size = format_effects(ranking)
    assert "cannot be told apart, but" in lr and "beats 1 by" in lr
    assert batch_size.startswith("batch_size: 8 is best; it beats 16 by")


def test_a_best_value_that_moves_with_another_key_replaces_the_average(rank_grid):
    ranking = rank_grid({(1, 8): 0.95, (2, 8): 0.85, (1, 16): 0.85, (2, 16): 0.9})
    sentences = format_effects(ranking)
    assert "lr: no value is always best; it depends on batch_size." in sentences
    assert "The best lr rises with batch_size: 1 with 8, 2 with 16." in sentences


def test_a_lead_that_changes_in_size_is_given_for_both_ends(rank_grid):
    ranking = rank_grid({(1, 8): 0.95, (2, 8): 0.93, (1, 16): 0.92, (2, 16): 0.8})
    (interaction,) = format_effects(ranking)[3:]
    assert interaction.startswith("The lead of lr=1 over 2 is 1") and "batch_size=8" in interaction


def test_a_collapsed_cell_does_not_decide_an_average(rank_grid):
    accuracies = create_additive_grid({1: 0, 2: 0.01, 3: 0}, {8: 0.05, 16: 0}) | {(3, 8): 0.34}
    ranking = rank_grid(accuracies)
    _, lr, batch_size, *_, collapsed = format_effects(ranking)
    assert batch_size.startswith("batch_size: 8 is best") and "2 of 3 combinations" in batch_size
    assert "training collapses with 3 (1 of 2 settings)" in lr
    assert collapsed.endswith("lr=3 batch_size=8.")
    assert "collapsed" in build_raw_effects([ranking], None, {}).note.iloc[-1]


def test_a_value_that_collapses_under_another_key_is_a_reversal(rank_grid):
    small_batch = {(1, 8): 0.95, (2, 8): 0.9, (3, 8): 0.34}
    ranking = rank_grid(small_batch | {(1, 16): 0.8, (2, 16): 0.9, (3, 16): 0.95})
    assert "The best lr rises with batch_size: 1 with 8, 3 with 16." in format_effects(ranking)


@pytest.mark.parametrize("gap", [{}, {(2, 16): "diverged"}])
def test_an_incomplete_grid_compares_only_the_combinations_that_both_values_have(rank_grid, gap):
    ranking = rank_grid({(1, 8): 0.8, (2, 8): 0.82, (1, 16): 0.95} | gap)
    row = build_raw_effects([ranking], None, {}).iloc[0]
    assert row.difference == pytest.approx(0.02, abs=0.002) and row.note == "on 1 of 2 combinations"


def test_two_seeds_that_decide_nothing_get_the_advice_to_add_a_third(tmp_path):
    trials = [
        trial
        for lr, batch_size in itertools.product((1, 2, 3), (8, 16))
        for trial in create_seeds(0.8, 0.8 + lr / 100, lr=lr, batch_size=batch_size)
    ]
    heading, *_, advice = format_effects(*rank_settings(create_sweep(tmp_path, trials, KEYS)))
    assert "widened for a key with more than two values" in heading and "a third" in advice


def test_a_key_that_one_optimizer_lacks_is_averaged_within_the_other(tmp_path):
    trials = create_seeds(0.9, optimizer=specs.adam())
    for momentum, score in (0, 0.7), (0.9, 0.8):
        trials += create_seeds(score, optimizer=specs.sgd(lr=0.001, momentum=momentum))
    results = create_sweep(tmp_path, trials, ["optimizer", "optimizer.momentum"])
    table = build_raw_effects(rank_settings(results), None, {})
    assert dict(zip(table.value, table.difference, strict=True)) == pytest.approx(
        {"sgd": -0.15, 0.9: 0.1}
    )


def test_a_tuned_comparison_has_the_effects_of_its_compared_keys_alone(tmp_path):
    log = SearchLog(1, ["val_acc"], ("model.width", "batch_size"), [Dimension("lr", low=1, high=9)])
    trials = []
    for number, (width, batch_size) in enumerate(itertools.product((8, 16), (8, 16))):
        setting = {"lr": number + 1, "width": width, "batch_size": batch_size}
        candidate = create_trial(0.99, phase="search", **setting)
        trials += [candidate, create_trial(0.8 + width / 200, seed=9, phase="confirm", **setting)]
        log.candidates.append(Candidate(number, str(number), {}, [candidate.id], "complete"))
        log.winners.append(Winner(number, candidate.setting_id, "retrain"))
    results = create_sweep(tmp_path, trials, ["lr", "model.width", "batch_size"], search=log)
    table = build_raw_effects(rank_settings(results), None, {})
    assert list(table.key) == ["model.width", "batch_size"]
    assert list(table.difference) == pytest.approx([0.04, 0])


def test_train_loss_is_not_compared_across_loss_functions(tmp_path):
    losses = [{"kind": "cross_entropy", "label_smoothing": x} for x in (0, 0.1)]
    trials = [create_trial(0.9, loss=loss) for loss in losses]
    (ranking,) = rank_settings(create_sweep(tmp_path, trials, ["loss.label_smoothing"]))
    assert len(compute_effects(ranking, "val_loss")) == 1
    with pytest.raises(UserError, match="different losses"):
        compute_effects(ranking, "train_loss")
