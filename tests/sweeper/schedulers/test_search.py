import dataclasses
import math
from collections import Counter

import pytest

from mnist_sweep.analysis.ranking import rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.schedulers.candidates import select_log
from mnist_sweep.sweeper.schedulers.search import SearchLimits, SearchScheduler
from tests.sweeper.scripted import (
    ScriptedPool,
    interrupt_at_task,
    run_scripted,
    score_learning_rate,
)

SEARCH = "lr=tag(log,interval(1e-4,1))"
COMPARED = f"optimizer=adam,sgd {SEARCH} hydra.sweeper.compare=optimizer"


@pytest.fixture
def search(resolve_command, tmp_path):
    """`search(command, n_trials)` runs a scripted search, and returns its candidates' records."""

    def run(command, n_trials, pool=None, name="sweep"):
        config = resolve_command(f"{command} hydra.sweeper.n_trials={n_trials}")
        succeeded, records = run_scripted(config, tmp_path / name, pool)
        assert succeeded
        return [record for record in records if record.phase == "search"]

    return run


def load_logs(directory, name="sweep"):
    return SweepStore(directory / name).load_searches()


def get_winners(log):
    return [log.candidates[winner.candidate] for winner in log.winners]


def test_compared_values_get_equal_budgets_and_only_their_own_keys(search):
    records = search(f"{COMPARED} optimizer.momentum=interval(0,0.9)", 12, ScriptedPool(2))
    assert Counter(record.settings["optimizer"] for record in records) == {"adam": 6, "sgd": 6}
    momenta = [record.settings.get("optimizer.momentum") for record in records]
    assert momenta.count(None) == 6 and len(set(momenta)) == 7


def test_several_compared_keys_get_a_search_for_each_combination(search, tmp_path):
    command = f"optimizer=adam,sgd model.width=8,16 {SEARCH}"
    records = search(f"{command} hydra.sweeper.compare=[optimizer,model.width]", 8)
    cells = Counter((each.settings["optimizer"], each.settings["model.width"]) for each in records)
    assert list(cells.values()) == [2, 2, 2, 2] and len(load_logs(tmp_path)[0].winners) == 4


@pytest.mark.parametrize("pruner", ["halving", "median", "hyperband"])
def test_each_pruner_saves_epochs_and_keeps_the_best_candidate(search, pruner):
    command = f"{SEARCH} epochs=9 hydra/sweeper/sampler=random hydra/sweeper/pruner={pruner}"
    records = search(command, 20)
    best = max(records, key=lambda record: score_learning_rate(record.spec, 9))
    pruned = [record for record in records if record.status == "pruned"]
    assert best.status == "complete" and len(pruned) >= 5
    assert all(1 <= len(record.history) < 9 for record in pruned)


def test_without_a_pruner_each_candidate_takes_one_task(search):
    pool = ScriptedPool()
    records = search(f"{SEARCH} hydra/sweeper/pruner=none hydra.sweeper.confirm_seeds=0", 5, pool)
    assert [record.status for record in records] == ["complete"] * 5 and len(pool.reports) == 5


def test_only_metrics_cross_to_the_driver_until_a_trial_ends(search):
    pool = ScriptedPool(2)
    records = search(f"{SEARCH} hydra.sweeper.confirm_seeds=0", 8, pool)
    assert sum(report.state is not None for report in pool.reports) == len(records)
    assert len(pool.reports) > 2 * len(records)
    assert len(set(pool.trained_epochs)) == len(pool.trained_epochs)


def test_if_every_candidate_is_pruned_the_best_is_finished_and_confirmed(search, tmp_path):
    pruner = "hydra.sweeper.pruner._target_=optuna.pruners.ThresholdPruner"
    threshold = f"hydra/sweeper/pruner=none {pruner} +hydra.sweeper.pruner.lower=0.999"
    records = search(f"{SEARCH} {threshold}", 5)
    best = max(records, key=lambda record: record.history[0]["val_acc"])
    assert [record for record in records if record.status == "complete"] == [best]
    assert [winner.trial_ids for winner in get_winners(load_logs(tmp_path)[0])] == [[best.id]]


def test_a_candidate_is_scored_by_its_mean_over_seeds_and_folds(search, tmp_path):
    pool = ScriptedPool(2, lambda spec, epoch: spec.lr / 2 + spec.seed / 10 + spec.fold / 100)
    records = search(f"{SEARCH} seed=0,1,2 folds=2 epochs=2 hydra/sweeper/pruner=none", 3, pool)
    (log,) = load_logs(tmp_path)
    assert len(records) == 18
    for candidate in log.candidates:
        assert candidate.values == pytest.approx([candidate.params["lr"] / 2 + 0.105])


def test_a_diverged_seed_prunes_the_other_seeds_of_its_candidate(search):
    def score(spec, epoch):
        return math.nan if (spec.lr, spec.seed, epoch) == (0.1, 1, 2) else spec.lr

    records = search("lr=0.01,0.1 seed=0,1 hydra/sweeper/pruner=median", 2, ScriptedPool(1, score))
    outcomes = [(each.status, each.message) for each in records if each.settings["lr"] == 0.1]
    assert outcomes[0] == ("pruned", "another of its seeds diverged")
    assert outcomes[1] == ("diverged", "the loss was not finite in epoch 2")


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "nsgaii", "qmc"])
def test_an_interrupted_search_on_one_worker_ends_identically(resolve_command, tmp_path, sampler):
    space = f"{COMPARED} optimizer.momentum=interval(0,0.9) hydra.sweeper.n_trials=26"
    config = resolve_command(f"{space} hydra/sweeper/sampler={sampler}")
    _, expected = run_scripted(config, tmp_path / "uninterrupted")
    for task_number in (3, 20, 31):
        with pytest.raises(KeyboardInterrupt):
            run_scripted(
                config, tmp_path / "sweep", ScriptedPool(fault=interrupt_at_task(task_number))
            )
    assert run_scripted(config, tmp_path / "sweep") == (True, expected)


def test_n_trials_is_the_total_of_the_directory(search, capsys):
    before, pool = search(SEARCH, 6), ScriptedPool()
    assert search(SEARCH, 6, pool) == before and not pool.trained_epochs
    assert "Raise hydra.sweeper.n_trials" in capsys.readouterr().err
    after = search(SEARCH, 9, ScriptedPool(2))
    assert after[:6] == before and len({record.settings["lr"] for record in after}) == 9


def test_a_narrower_range_continues_the_search_within_it(search, tmp_path):
    search(SEARCH, 6)
    added = search("lr=tag(log,interval(1e-3,0.1))", 10)[6:]
    assert len(added) == 4 and all(1e-3 <= record.settings["lr"] <= 0.1 for record in added)
    assert len(load_logs(tmp_path)) == 1


def test_a_value_that_is_added_later_gets_the_same_budget(search):
    search(COMPARED, 6)
    records = search(COMPARED.replace("adam,sgd", "adam,sgd,adamw"), 6)
    assert set(Counter(record.settings["optimizer"] for record in records).values()) == {3}


def test_a_changed_setting_of_a_later_compared_value_starts_a_new_search(search, tmp_path):
    def score(spec, epoch):
        return score_learning_rate(spec, epoch) - getattr(spec.optimizer, "momentum", 0) / 10

    search(f"{COMPARED} optimizer.momentum=0", 8, ScriptedPool(1, score))
    records = search(f"{COMPARED} optimizer.momentum=0.95", 8, ScriptedPool(1, score))
    momenta = Counter(record.settings.get("optimizer.momentum") for record in records)
    assert momenta == {None: 4, 0: 4, 0.95: 4}  # Adam's candidates are reused
    by_id = {record.id: record for record in records}
    _, sgd_winner = get_winners(load_logs(tmp_path)[1])
    assert by_id[sgd_winner.trial_ids[0]].settings["optimizer.momentum"] == 0.95


def test_returning_to_an_earlier_search_makes_its_winners_the_answer_again(search, tmp_path):
    for momentum in 0, 0.95, 0:
        search(f"{COMPARED} optimizer.momentum={momentum}", 4)
        (ranking,) = rank_settings(Results([SweepStore(tmp_path / "sweep")]))
        momenta = {setting.values.get("optimizer.momentum") for setting in ranking.ranked_settings}
        assert momenta == {None, momentum}


@pytest.mark.parametrize("changed", ["sources", "data"])
def test_changed_code_or_data_of_a_later_compared_value_starts_a_new_search(
    resolve_command, tmp_path, changed
):
    space = {
        "sources": "--config-dir examples/own_model model=mlp,residual hydra.sweeper.compare=model",
        "data": "val_fraction=0.1,0.2 hydra.sweeper.compare=val_fraction",
    }[changed]
    config = resolve_command(f"{space} {SEARCH} hydra.sweeper.n_trials=4")
    run_scripted(config, tmp_path / "sweep")
    assert select_log(config, load_logs(tmp_path)).number == 1
    if changed == "sources":
        config.sources["residual.Residual"] = {"residual.py": "# edited"}
    else:
        key = next(key for key, info in config.data.items() if info.val_count == 800)
        config.data[key] = dataclasses.replace(config.data[key], fingerprint="0" * 16)
    assert select_log(config, load_logs(tmp_path)).number == 2


@pytest.mark.parametrize("content", [None, b'{"number": 1, "metr'])
def test_a_lost_log_is_rebuilt_with_the_same_winners(search, tmp_path, content):
    before = search(COMPARED, 12, ScriptedPool(2))
    (expected,), path = load_logs(tmp_path), tmp_path / "sweep/searches/1.json"
    path.write_bytes(content) if content else path.unlink()
    pool = ScriptedPool()
    assert search(COMPARED, 12, pool) == before and not pool.trained_epochs
    (rebuilt,) = load_logs(tmp_path)
    assert (rebuilt.candidates, rebuilt.winners) == (expected.candidates, expected.winners)


def test_matching_grid_trials_count_as_candidates(search, resolve_command, tmp_path):
    run_scripted(resolve_command("lr=0.01,0.3,5 epochs=5,2"), tmp_path / "sweep")
    assert len(search(SEARCH, 5)) == 3
    (log,) = load_logs(tmp_path)
    assert [candidate.params for candidate in log.candidates[:2]] == [{"lr": 0.01}, {"lr": 0.3}]
    assert get_winners(log) == log.candidates[:1]


def test_initial_points_are_tried_first_even_after_the_budget_is_spent(search):
    records = search(f"{SEARCH} hydra.sweeper.initial=[{{lr:0.5}},{{lr:0.002}}]", 4)
    assert [record.settings["lr"] for record in records[:2]] == [0.5, 0.002]
    records = search(f"{SEARCH} hydra.sweeper.initial=[{{lr:0.5}},{{lr:0.07}}]", 4)
    assert [record.settings["lr"] for record in records[4:]] == [0.07]


def test_a_finite_space_is_exhausted_without_repeats(search):
    records = search("optimizer=adam,sgd optimizer.momentum=range(0,0.9,0.3)", 50)
    momenta = [record.settings.get("optimizer.momentum", -1) for record in records]
    assert sorted(momenta) == [-1, 0, 0.3, 0.6]


def test_a_timeout_leaves_equal_budgets_and_is_spent_once(resolve_command, tmp_path):
    config = resolve_command(f"{COMPARED} hydra.sweeper.timeout=1e-6 hydra.sweeper.confirm_seeds=0")
    for _ in range(2):
        _, records = run_scripted(config, tmp_path)
        assert [record.settings["optimizer"] for record in records] == ["adam", "sgd"]


def test_is_done_starts_nothing(resolve_command):
    config = resolve_command(SEARCH)
    log = select_log(config, [])
    scheduler = SearchScheduler(config, log, {}, SearchLimits(1), plan_seed_counts=None)
    assert not scheduler.is_done() and not log.candidates
    assert scheduler.next_request(can_start_trial=False) is None and not log.candidates
    assert scheduler.next_request(can_start_trial=True).spec.id == log.candidates[0].trial_ids[0]


def test_the_log_is_written_whole_twice_however_many_candidates_there_are(search, monkeypatch):
    written_sizes, save_search = [], SweepStore.save_search

    def record_size(store, log):
        written_sizes.append(len(log.candidates))
        save_search(store, log)

    monkeypatch.setattr(SweepStore, "save_search", record_size)
    search(SEARCH, 10)
    assert written_sizes == [0, 10]
