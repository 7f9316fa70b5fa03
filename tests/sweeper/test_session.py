"""Whole sweeps, with real digits and real workers."""

import shlex
import shutil

import numpy as np
import optuna
import pandas as pd
import pytest
from PIL import Image

import mnist_sweep
from mnist_sweep.store.sweep_store import SweepStore
from tests.running import load_numbers

TINY = "model.width=16", "epochs=2"
GRID = *TINY, "model.dropout=0,0.2", "seed=0,1"
SEARCH = "model.hidden=[16]", "experiment=tuned_optimizers", "hydra.sweeper.n_trials=16"


def get_modification_times(directory, pattern):
    return {path: path.stat().st_mtime_ns for path in directory.glob(pattern)}


@pytest.fixture(scope="module")
def grid_directory(sweep_in, tmp_path_factory):
    directory = tmp_path_factory.mktemp("grid")
    sweep_in(directory, *GRID, "hydra.sweeper.n_jobs=2")
    return directory


@pytest.fixture(scope="module")
def search_directory(sweep_in, tmp_path_factory):
    directory = tmp_path_factory.mktemp("search")
    sweep_in(directory, *SEARCH)
    return directory


def test_a_grid_leaves_a_row_and_a_study_trial_for_each_cell(grid_directory):
    rows = mnist_sweep.load_results(grid_directory)
    assert len(rows.groupby(["model.dropout", "seed"])) == rows.trial.nunique() == 4
    assert list(rows.columns[:5]) == ["trial", "status", "model.dropout", "seed", "val_acc"]
    assert set(rows.status) == {"complete"} and set(rows.parameters) == {785 * 16 + 17 * 26}
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{grid_directory}/study.db")
    assert sorted(trial.value for trial in study.trials) == sorted(rows.val_acc)
    assert all(set(trial.params) == {"model.dropout"} for trial in study.trials)


def test_one_worker_and_two_give_identical_numbers(grid_directory, sweep_in, tmp_path):
    sweep_in(tmp_path, *GRID, "hydra.sweeper.n_jobs=1")
    assert load_numbers(tmp_path) == load_numbers(grid_directory)


def test_a_sweeps_trial_is_what_train_and_evaluate_gives(grid_directory):
    spec, data = mnist_sweep.prepare_trial(["dataset=mnist_5k", *TINY, "threads=1"])
    result, state = mnist_sweep.train_and_evaluate(spec, data)
    store = SweepStore(grid_directory)
    assert store.load_record(spec.id).metrics == result.metrics
    np.testing.assert_equal(store.load_weights(spec.id), state.weights)


def test_repeating_a_finished_command_rewrites_no_result_and_no_view(grid_directory, sweep_in):
    patterns = "trials/*/*", "*.csv", "*.png", "*.html"
    before = [get_modification_times(grid_directory, pattern) for pattern in patterns]
    assert len(sweep_in(grid_directory, *GRID, "hydra.sweeper.n_jobs=2")) == 4
    assert [get_modification_times(grid_directory, pattern) for pattern in patterns] == before


def test_another_command_trains_only_what_is_new(grid_directory, sweep_in, tmp_path):
    directory = shutil.copytree(grid_directory, tmp_path / "copy")
    before = get_modification_times(directory, "trials/*/weights.*")
    rows = sweep_in(directory, *TINY, "optimizer=adam,sgd", "lr=0.001,1e30", "threads=1")
    assert list(rows.status) == ["complete"] * 4 + ["diverged", "complete", "diverged"]
    assert rows.val_acc.isna().equals(rows.status == "diverged") and "not finite" in rows.message[6]
    assert before.items() <= get_modification_times(directory, "trials/*/weights.*").items()
    assert len(pd.read_csv(directory / "results.csv")) == 7


def test_more_epochs_continue_a_finished_trial_with_the_uninterrupted_numbers(
    grid_directory, sweep_in, tmp_path
):
    longer = "model.width=16", "model.dropout=0.2", "epochs=4", "threads=1"
    directory = shutil.copytree(grid_directory, tmp_path / "copy")
    sweep_in(directory, *longer)
    sweep_in(tmp_path / "uninterrupted", *longer)
    assert load_numbers(tmp_path / "uninterrupted").items() <= load_numbers(directory).items()
    *shorter_records, longer_record = SweepStore(directory).load_records()
    # Equal durations show that the first two epochs were not trained again.
    assert longer_record.history[:2] in [record.history for record in shorter_records]


def test_missing_mistakes_and_predictions_are_computed_again(grid_directory, tmp_path):
    directory = shutil.copytree(grid_directory, tmp_path / "copy")
    expected, store = SweepStore(grid_directory), SweepStore(directory)
    first, second = store.list_trial_ids()[:2]
    (store.get_trial_directory(first) / "mistakes.safetensors").write_bytes(b"\x10\0\0")
    (store.get_trial_directory(second) / "predictions.safetensors").unlink()
    mnist_sweep.resume(directory)
    assert store.load_records() == expected.load_records()
    np.testing.assert_equal(store.load_mistakes(first), expected.load_mistakes(first))
    np.testing.assert_equal(store.load_predictions(second), expected.load_predictions(second))


def test_changed_data_supersedes_the_old_trials(sweep_in, tmp_path):
    _, digits = mnist_sweep.prepare_trial("dataset=mnist_5k")
    path, directory = tmp_path / "own.npz", tmp_path / "sweep"
    for labels in digits.labels[::10] % 2, digits.labels[::10]:  # the old task is the easier
        np.savez(path, x_train=digits.images[::10, 0], y_train=labels)
        rows = sweep_in(directory, *TINY, "dataset=npz", f"dataset.path='{path}'")
    store = SweepStore(directory)
    assert list(rows.parameters) == [13002 - 8 * 17, 13002]
    assert store.find_superseded(store.load_records()) == {rows.trial[0]}


@pytest.mark.integration
def test_renamed_class_directories_rename_the_stored_classes(sweep_in, run_command, tmp_path):
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)):
        class_directory = tmp_path / "images" / "ab"[index % 2]
        class_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(class_directory / f"{index}.png")
    command = *TINY, "dataset=folder", f"dataset.path='{tmp_path}/images'"
    sweep_in(tmp_path / "sweep", *command)
    (tmp_path / "images/b").rename(tmp_path / "images/bird")
    assert len(sweep_in(tmp_path / "sweep", *command)) == 1
    assert "bird" in run_command(tmp_path, "predict", "sweep", "images/a/0.png").stdout


def test_only_a_searchs_confirmed_winners_are_evaluated_on_the_test_set(search_directory):
    rows = mnist_sweep.load_results(search_directory)
    candidates, confirmed = rows[rows.phase == "search"], rows[rows.phase == "confirm"]
    assert candidates.test_acc.isna().all() and confirmed.test_acc.notna().all()
    assert candidates.query("status == 'pruned'").epochs_run.between(1, 4).sum() >= 4
    for optimizer, group in candidates.query("status == 'complete'").groupby("optimizer"):
        winner_rows = confirmed[confirmed.optimizer == optimizer]
        assert sorted(winner_rows.seed) == [1000, 1001, 1002]
        assert set(winner_rows.lr) <= set(group.lr[group.val_acc == group.val_acc.max()])


def test_a_deleted_search_log_is_reported_and_changes_no_winner(search_directory, tmp_path, capsys):
    directory = shutil.copytree(search_directory, tmp_path / "copy")
    (directory / "searches/1.json").unlink()
    expected = mnist_sweep.compare(search_directory).table.query("phase == 'confirm'")
    actual = mnist_sweep.compare(directory).table
    assert "lacks the log of 16 trials" in capsys.readouterr().err
    assert list(actual.lr[:2]) == list(expected.lr) and set(actual.phase[:2]) == {"confirm"}


def test_a_grid_finishes_a_pruned_trial_and_scores_a_candidate(
    search_directory, sweep_in, tmp_path
):
    directory = shutil.copytree(search_directory, tmp_path / "copy")
    rows = mnist_sweep.load_results(directory)
    adam_rows = rows.query("phase == 'search' and optimizer == 'adam' and status != 'diverged'")
    chosen = adam_rows.groupby("status").head(1)
    rows = sweep_in(directory, "model.hidden=[16]", f"lr={','.join(map(repr, chosen.lr))}")
    finished = rows.set_index("trial").loc[chosen.trial]
    assert list(finished.epochs_run) == [5, 5] and finished.test_acc.notna().all()


@pytest.mark.integration
def test_the_printed_command_retrains_the_winner_exactly(search_directory, run_command, tmp_path):
    lines = run_command(search_directory, "resume", ".").stdout.splitlines()
    line = next(line for line in lines if "python -m" in line and "optimizer=sgd" in line)
    run_command(tmp_path, *shlex.split(line.partition("python -m mnist_sweep")[2]), "name=again")
    retrained = load_numbers(tmp_path / "multirun/again")
    assert len(retrained) == 3 and retrained.items() <= load_numbers_of_winners(search_directory)


def load_numbers_of_winners(directory):
    records = SweepStore(directory).load_records()
    return load_numbers(directory, [each for each in records if each.phase == "confirm"]).items()


@pytest.mark.integration
def test_a_config_for_the_stock_optuna_sweeper_runs_unchanged(sweep_in, write_configs, tmp_path):
    experiment = """# @package _global_
defaults:
  - override /hydra/sweeper/sampler: tpe
hydra:
  sweeper:
    sampler: {seed: 123, n_startup_trials: 2}
    direction: maximize
    study_name: sphere
    storage: null
    n_trials: 4
    n_jobs: 1
    max_failure_rate: 0.0
    params:
      batch_size: range(32,129,32)
      lr: choice(0.001, 0.01)
      optimizer.weight_decay: interval(0, 0.001)
"""
    flags = shlex.split(write_configs({"experiment/stock": experiment}))
    rows = sweep_in(tmp_path / "sweep", *flags, "experiment=stock", *TINY)
    assert (rows.phase == "search").sum() == 4 and set(rows.batch_size) <= {32, 64, 96, 128}


@pytest.mark.integration
def test_a_storage_gets_the_study_and_its_url_is_not_stored(sweep_in, tmp_path):
    storage = f"sqlite:///{tmp_path}/shared.db"
    options = f"hydra.sweeper.storage='{storage}'", "hydra.sweeper.study_name=mine"
    rows = sweep_in(tmp_path / "sweep", *TINY, "lr=0.001,0.01", *options)
    study = optuna.load_study(study_name="mine", storage=storage)
    assert [trial.value for trial in study.trials] == list(rows.val_acc)
    assert "shared.db" not in (tmp_path / "sweep/sweep.json").read_text()


@pytest.mark.integration
def test_several_objectives_give_the_pareto_front_without_pruning(sweep_in, tmp_path):
    space = "model.width=tag(log,int(interval(2,32)))", "hydra.sweeper.n_trials=12", "epochs=2"
    rows = sweep_in(tmp_path, "experiment=pareto", *space, "hydra.sweeper.confirm_seeds=1")
    tried = rows[rows.phase == "search"]
    assert set(tried.status) == {"complete"}
    undominated = {
        row.lr
        for row in tried.itertuples()
        if ((tried.val_acc >= row.val_acc) & (tried.parameters <= row.parameters)).sum() == 1
    }
    assert set(rows.lr[rows.phase == "confirm"]) == undominated


@pytest.mark.integration
def test_auto_seeds_drop_a_poor_setting_and_do_not_depend_on_the_workers(sweep_in, tmp_path):
    command = *TINY, "lr=1e-6,0.003,0.004", "seed=auto", "hydra.sweeper.min_difference=0.015"
    for worker_count in 1, 2:
        rows = sweep_in(
            tmp_path / f"{worker_count}", *command, f"hydra.sweeper.n_jobs={worker_count}"
        )
    seed_counts = rows.groupby("lr").seed.nunique()
    assert seed_counts[1e-6] < seed_counts[0.003] == seed_counts[0.004]
    assert load_numbers(tmp_path / "1") == load_numbers(tmp_path / "2")
    assert len(mnist_sweep.resume(tmp_path / "2")) == len(rows)


@pytest.mark.integration
def test_a_search_with_folds_confirms_its_winners_on_automatic_seeds(sweep_in, tmp_path):
    options = "hydra.sweeper.n_trials=4", "hydra.sweeper.confirm_seeds=auto", "folds=2"
    rows = sweep_in(tmp_path, *TINY, "experiment=tuned_optimizers", *options)
    confirmed = rows[rows.phase == "confirm"]
    assert (rows.phase == "search").sum() == 8 and confirmed.seed.min() == 1000
    assert set(confirmed.groupby(["optimizer", "seed"]).fold.sum()) == {0 + 1}
    assert (confirmed.groupby("optimizer").seed.nunique() >= 3).all()
