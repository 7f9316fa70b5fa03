import itertools
from types import SimpleNamespace

import pytest

from mnist_sweep.sweeper.executors import tasks
from mnist_sweep.sweeper.executors.base import WorkerDiedError, WorkerLostError
from mnist_sweep.sweeper.runtime import dispatcher, trial_manager
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.sweeper.runtime.grouping import ResourceEstimate
from tests.sweeper.scripted import ScriptedPool, run_scripted, score_learning_rate

GRID = "seed=range(12) epochs=3"
SEARCH = "lr=tag(log,interval(1e-4,1)) hydra.sweeper.n_trials=8"


class EventLog(Callback):
    def __init__(self):
        self.events = []

    def on_trial_start(self, record):
        self.events.append((record.id, "start"))

    def on_epoch_end(self, record, metrics):
        self.events.append((record.id, metrics["epoch"]))

    def on_trial_end(self, record):
        self.events.append((record.id, record.status))


def estimate_as(group_key=None, memory=1, seconds_per_epoch=0.001):
    return lambda spec: ResourceEstimate(group_key, memory, seconds_per_epoch)


def raise_once(error, task_number):
    counter = itertools.count()

    def fault(pool, worker_index):
        if next(counter) == task_number:
            raise error

    return fault


def list_statuses(records):
    return sorted(record.status for record in records)


@pytest.fixture
def one_epoch_tasks(monkeypatch):
    monkeypatch.setattr(dispatcher, "REPORT_SECONDS", 1e-9)


@pytest.mark.parametrize(("memory", "expected_count"), [(10, 4), (30, 2), (90, 1)])
def test_memory_limits_how_many_trials_run_at_once(
    resolve_command, tmp_path, one_epoch_tasks, capsys, memory, expected_count
):
    pool = ScriptedPool(4)
    options = {"estimate_resources": estimate_as(memory=memory)}
    succeeded, _ = run_scripted(
        resolve_command(GRID), tmp_path, pool, get_memory_limit=lambda _: ("cpu", 100), **options
    )
    running_counts = itertools.accumulate(
        {1: 1, 2: 0, 3: -1}[epoch] for _, epoch in pool.trained_epochs
    )
    assert succeeded and max(running_counts) == expected_count
    assert ("fit in memory" in capsys.readouterr().err) == (expected_count < 4)


def test_seeds_that_wait_for_each_other_do_not_deadlock_on_memory(resolve_command, tmp_path):
    options = {
        "estimate_resources": estimate_as(memory=90),
        "get_memory_limit": lambda _: ("cpu", 100),
    }
    assert run_scripted(
        resolve_command(f"{SEARCH} seed=0,1"), tmp_path, ScriptedPool(2), **options
    )[0]


def test_no_more_workers_are_used_than_there_are_trials(resolve_command, tmp_path):
    pool = ScriptedPool(12)
    search = "lr=interval(0.001,0.1) hydra.sweeper.n_trials=2 hydra.sweeper.confirm_seeds=1"
    run_scripted(resolve_command(search), tmp_path, pool)
    assert set(pool.hosts) == {0, 1}


def test_a_dead_worker_fails_its_running_trial_and_restarts_its_paused_ones(
    resolve_command, tmp_path
):
    pool = ScriptedPool(1, fault=raise_once(WorkerDiedError("killed"), task_number=4))
    command = "lr=0.01,0.02 seed=0,1,2 hydra.sweeper.n_trials=2 hydra.sweeper.confirm_seeds=0"
    succeeded, records = run_scripted(resolve_command(command), tmp_path, pool)
    assert not succeeded and list_statuses(records[:3]) == ["failed", "pruned", "pruned"]
    assert [len(record.history) for record in records[:3]] == [2, 1, 2]


def test_a_lost_host_fails_no_trial_and_repeats_no_callback(
    resolve_command, tmp_path, one_epoch_tasks
):
    pool, log = ScriptedPool(2, fault=raise_once(WorkerLostError(), task_number=3)), EventLog()
    succeeded, records = run_scripted(resolve_command(GRID), tmp_path, pool, [log])
    assert succeeded and len(pool.trained_epochs) > 12 * 3
    for record in records:
        events = [event for trial_id, event in log.events if trial_id == record.id]
        assert events == ["start", 1, 2, 3, "complete"]


def test_a_restart_continues_from_the_checkpoint(
    resolve_command, tmp_path, one_epoch_tasks, monkeypatch
):
    monkeypatch.setattr(trial_manager, "CHECKPOINT_SECONDS", 0)
    pool = ScriptedPool(fault=raise_once(WorkerLostError(), task_number=2))
    assert run_scripted(resolve_command("epochs=4"), tmp_path, pool)[0]
    assert [epoch for _, epoch in pool.trained_epochs] == [1, 2, 3, 4]


def test_an_epoch_longer_than_the_checkpoint_interval_is_saved_at_once(
    resolve_command, tmp_path, monkeypatch
):
    clock = itertools.count(step=100)  # each reading is later than the interval
    monkeypatch.setattr(tasks, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    pool = ScriptedPool()
    run_scripted(resolve_command("epochs=3"), tmp_path, pool)
    assert [report.state.epoch for report in pool.reports] == [1, 2, 3]


def test_a_trial_that_progresses_outlasts_any_number_of_lost_hosts(
    resolve_command, tmp_path, one_epoch_tasks, monkeypatch
):
    monkeypatch.setattr(trial_manager, "CHECKPOINT_SECONDS", 0)
    is_lost = itertools.cycle([False, True])

    def lose_every_second_host(pool, worker_index):
        if next(is_lost):
            raise WorkerLostError

    pool = ScriptedPool(fault=lose_every_second_host)
    assert run_scripted(resolve_command("epochs=8"), tmp_path, pool)[0]


def test_a_trial_whose_host_is_always_lost_fails(resolve_command, tmp_path):
    def lose_host(pool, worker_index):
        raise WorkerLostError("node lost")

    _, records = run_scripted(resolve_command("epochs=1"), tmp_path, ScriptedPool(fault=lose_host))
    assert [(record.status, record.message) for record in records] == [("failed", "node lost")]


def test_trials_with_one_group_key_train_together_on_each_worker(resolve_command, tmp_path):
    pool = ScriptedPool(2)
    assert run_scripted(resolve_command(GRID), tmp_path, pool, estimate_resources=estimate_as("a"))[
        0
    ]
    assert pool.group_sizes == [6] * 6


def test_running_out_of_memory_splits_the_group_and_fails_no_trial(resolve_command, tmp_path):
    pool = ScriptedPool(group_capacity=5)
    _, records = run_scripted(
        resolve_command(GRID), tmp_path, pool, estimate_resources=estimate_as("a")
    )
    assert list_statuses(records) == ["complete"] * 12 and max(pool.group_sizes) == 5


def test_a_trial_that_does_not_fit_alone_fails(resolve_command, tmp_path):
    pool = ScriptedPool(group_capacity=0)
    config = resolve_command("seed=0,1,2")
    _, records = run_scripted(config, tmp_path, pool, estimate_resources=estimate_as("a"))
    assert [record.message for record in records] == ["MemoryError: the device is full"] * 3


def test_an_error_in_a_group_fails_only_the_trial_that_causes_it(resolve_command, tmp_path):
    pool = ScriptedPool(1, lambda spec, epoch: score_learning_rate(spec, epoch) / (spec.seed != 7))
    _, records = run_scripted(
        resolve_command(GRID), tmp_path, pool, estimate_resources=estimate_as("a")
    )
    assert [record.config["seed"] for record in records if record.status != "complete"] == [7]
