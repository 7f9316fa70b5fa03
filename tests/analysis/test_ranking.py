import dataclasses

import pytest

from mnist_sweep.analysis.ranking import find_best_trial, rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import UserError
from mnist_sweep.report.tables import build_tables
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.store.search import Candidate, SearchLog, Winner
from tests import specs
from tests.analysis.factories import (
    DIGITS,
    NO_VALIDATION,
    OTHER_DIGITS,
    create_nested_predictions,
    create_seeds,
    create_sweep,
    create_trial,
)


def get_column(settings, key):
    return [setting.values[key] for setting in settings]


def create_log(number, candidates, winner_count=1, metrics=("val_acc",)):
    log = SearchLog(number, list(metrics), (), [Dimension("lr", low=0.1, high=9.0)])
    for index, record in enumerate(candidates):
        values = [record.metrics["val_acc"], record.parameters][: len(metrics)]
        params = {"lr": record.settings["lr"]}
        log.candidates.append(Candidate(index, "", params, [record.id], "complete", [], values))
    log.winners = [Winner(x, candidates[x].setting_id, "retrain") for x in range(winner_count)]
    return log


def create_search(directory, confirming_scores):
    """A search that lr=1 won with a biased 0.99, and that lr=2 had won before."""
    candidates = [
        create_trial(0.99, lr=1, phase="search"),
        create_trial(0.98, lr=2, phase="search"),
    ]
    earlier = create_seeds(0.97, 0.97, first=1, lr=2, phase="confirm")
    confirmed = create_seeds(*confirming_scores, first=1, lr=1, phase="confirm")
    trials = candidates + earlier + confirmed
    return create_sweep(directory, trials, search=create_log(1, candidates))


def test_settings_are_ranked_by_their_validation_mean_whatever_is_shown(tmp_path):
    trials = create_seeds(0.99, 0.80, lr=1, test=0.99) + create_seeds(0.90, 0.92, lr=2, test=0.1)
    results = create_sweep(tmp_path, trials)
    assert get_column(rank_settings(results, "test_acc")[0].settings, "lr") == [2, 1]
    assert find_best_trial(results).id == trials[3].id


def test_a_setting_with_a_diverged_seed_is_never_the_best(tmp_path):
    trials = create_seeds(0.99, "diverged", lr=1) + create_seeds(0.5, 0.6, lr=2)
    assert find_best_trial(create_sweep(tmp_path, trials)).settings["lr"] == 2


def test_a_search_is_answered_by_its_current_winner_on_fresh_seeds_alone(tmp_path):
    results = create_search(tmp_path, [0.90, 0.92])
    (best,) = rank_settings(results)[0].ranked_settings
    assert best.compute_mean("val_acc") == pytest.approx(0.91)
    assert find_best_trial(results).metrics["val_acc"] == 0.92


def test_the_best_candidate_stands_in_until_it_is_confirmed(tmp_path):
    assert find_best_trial(create_search(tmp_path, ["pending"])).metrics["val_acc"] == 0.99


def test_the_confirm_trials_remain_the_answer_without_the_log(tmp_path, capsys):
    candidates = [create_trial(0.99, lr=lr, phase="search") for lr in (1, 2)]
    confirmed = create_seeds(0.8, 0.9, first=1, lr=2, phase="confirm")
    assert find_best_trial(create_sweep(tmp_path, candidates + confirmed)).id == confirmed[1].id
    assert "lacks the log" in capsys.readouterr().err


def test_the_winner_of_a_replaced_search_is_not_the_newer_ones_answer(tmp_path):
    for number, (batch_size, score) in enumerate([(8, 0.9), (16, 0.7)], start=1):
        candidate = create_trial(0.99, batch_size=batch_size, phase="search")
        confirmed = create_seeds(score, first=1, batch_size=batch_size, phase="confirm")
        log = create_log(number, [candidate])
        results = create_sweep(tmp_path, [candidate, *confirmed], search=log, command=str(number))
    (ranking,) = rank_settings(results)
    assert get_column(ranking.ranked_settings, "batch_size") == [16]
    assert [log.number for log in ranking.searches] == [2]
    assert "former winners" in build_tables(ranking, None)[-1].title


def test_a_setting_that_is_dominated_on_fresh_seeds_leaves_the_front(tmp_path):
    scores = {8: (0.7, 0.8), 16: (0.8, 0.75), 32: (0.9, 0.9)}  # as a candidate, and confirmed
    candidates = [create_trial(x, width=width, phase="search") for width, (x, _) in scores.items()]
    confirmed = [create_trial(x, width=w, seed=1, phase="confirm") for w, (_, x) in scores.items()]
    log = create_log(1, candidates, 3, ["val_acc", "parameters"])
    (ranking,) = rank_settings(create_sweep(tmp_path, candidates + confirmed, search=log))
    assert get_column(ranking.ranked_settings, "model.width") == [32, 8]


def test_trials_on_a_replaced_data_file_are_labelled_and_not_ranked(tmp_path):
    dataset = {"kind": "npz", "path": "digits.npz"}
    old = create_trial(0.99, dataset=dataset)
    new = create_trial(0.5, dataset=dataset, data=OTHER_DIGITS)
    create_sweep(tmp_path, [old], data={"digits": DIGITS.fingerprint})
    results = create_sweep(tmp_path, [new], data={"digits": OTHER_DIGITS.fingerprint})
    (ranking,) = rank_settings(results)
    assert find_best_trial(results).id == new.id and len(ranking.settings) == 1
    assert list(results.trials.superseded) == [True, False]
    superseded = build_tables(ranking, None)[-1]
    assert "superseded" in superseded.title and list(superseded.rows["val_acc %"]) == ["99.00"]


def test_folds_are_averaged_into_one_setting_and_pool_their_images(tmp_path):
    data = dataclasses.replace(DIGITS, fold_sizes=(1000, 1000))
    scores = {(0, 0): 0.8, (0, 1): 0.9, (1, 0): 0.7, (1, 1): 0.8, (2, 0): 0.1, (2, 1): "failed"}
    trials = [create_trial(y, seed=x[0], fold=x[1], folds=2, data=data) for x, y in scores.items()]
    results = create_sweep(tmp_path, trials, predict=create_nested_predictions)
    (setting,) = rank_settings(results)[0].settings
    assert setting.get_seed_values("val_acc") == pytest.approx({0: 0.85, 1: 0.75})
    assert setting.get_sample("val_acc").load_image_values(0).shape == (2000,)
    assert setting.get_sample("test_acc").load_image_values(0).shape == (1000,)
    assert list(results.trials.fold) == [0, 1] * 3


@pytest.mark.parametrize("other", [OTHER_DIGITS, dataclasses.replace(DIGITS, val_count=500)])
def test_other_data_or_another_split_is_ranked_apart_under_another_name(tmp_path, other):
    results = create_sweep(tmp_path, [create_trial(0.9), create_trial(0.8, data=other)])
    assert len({ranking.dataset for ranking in rank_settings(results)}) == 2
    with pytest.raises(UserError, match=r"different data.*--trial"):
        find_best_trial(results)


def test_without_validation_data_the_order_is_that_of_planning(tmp_path):
    trials = [create_trial(0, test=0.1 * lr, lr=lr, data=NO_VALIDATION) for lr in (2, 3, 1)]
    results = create_sweep(tmp_path, trials)
    assert get_column(rank_settings(results)[0].settings, "lr") == [2, 3, 1]
    with pytest.raises(UserError, match=r"no validation data.*--trial"):
        find_best_trial(results)


def test_the_only_trial_needs_no_validation_data(tmp_path):
    only = create_trial(0, data=NO_VALIDATION)
    assert find_best_trial(create_sweep(tmp_path, [only])).id == only.id


def test_keys_that_follow_from_a_swept_key_are_not_shown(tmp_path):
    trials = [create_trial(0.9), create_trial(0.8, optimizer=specs.sgd(), threads=2)]
    results = create_sweep(tmp_path, trials, ["optimizer", "seed"])
    assert rank_settings(results)[0].keys == ["optimizer"]


def test_a_rerun_with_another_key_is_distinguished_and_not_averaged(tmp_path):
    create_sweep(tmp_path, [create_trial(0.9, lr=1), create_trial(0.8, lr=2)])
    results = create_sweep(tmp_path, [create_trial(0.7, lr=1, batch_size=8)], command="again")
    (ranking,) = rank_settings(results)
    assert ranking.keys == ["lr", "batch_size"]
    assert [len(setting.trials) for setting in ranking.settings] == [1, 1, 1]


def test_the_fixed_keys_of_two_sweeps_are_all_shown(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    create_sweep(
        first, [create_trial(0.9, lr=1, width=8)], [], fixed_keys=["lr", "model.width", "epochs"]
    )
    create_sweep(second, [create_trial(0.8, lr=2)], [], fixed_keys=["optimizer.lr"])
    assert rank_settings(Results.open([first, second]))[0].keys == ["lr", "model.width"]


def test_a_trial_in_two_directories_counts_once_from_where_it_got_further(tmp_path):
    create_sweep(tmp_path / "a", create_seeds(0.9, "pending"))
    create_sweep(tmp_path / "b", create_seeds(0.9, 0.8))
    (ranking,) = rank_settings(Results.open([tmp_path / "a", tmp_path / "b"]))
    assert ranking.settings[0].get_seed_values("val_acc") == {0: 0.9, 1: 0.8}
