"""Interrupts, kills, full disks and damaged files, with the real command."""

import json
import os
import shlex
import shutil
import signal

import optuna
import pandas as pd
import psutil
import pytest

import mnist_sweep
from mnist_sweep.store.sweep_store import SweepStore
from tests.running import (
    count_ended_trials,
    has_exited,
    load_numbers,
    start_command,
    start_paused_command,
    wait_until,
)

pytestmark = pytest.mark.integration
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or limits")

SETTING = "dataset=mnist_5k", "model.hidden=[32]", "epochs=3"
GRID = *SETTING, "seed=range(12)", "threads=1"


@pytest.fixture(scope="module")
def baseline_directory(sweep_in, tmp_path_factory):
    directory = tmp_path_factory.mktemp("baseline")
    sweep_in(directory, *GRID)
    return directory


@pytest.fixture
def directory(baseline_directory, tmp_path):
    return shutil.copytree(baseline_directory, tmp_path / "moved here")


def count_study_trials(directory):
    return len(optuna.load_study(study_name=None, storage=f"sqlite:///{directory}/study.db").trials)


@posix_only
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_current_rows_and_a_command_that_continues(
    signal_number, baseline_directory, run_command, tmp_path
):
    root = tmp_path / "multirun/it's mine"
    with start_paused_command(tmp_path, "-m", *GRID, 'name="it\'s mine"') as driver:
        workers = driver.children()
        driver.send_signal(signal_number)
        stderr = driver.communicate()[1]
    assert driver.returncode == 130 and "Traceback" not in stderr
    assert workers and all(map(has_exited, workers))
    statuses = pd.read_csv(root / "results.csv").status
    assert statuses.value_counts().to_dict() == {"complete": 1, "pending": 11}
    run_command(tmp_path, *shlex.split(stderr.partition("python -m mnist_sweep")[2]))
    assert load_numbers(root) == load_numbers(baseline_directory)


def test_a_killed_grid_ends_with_the_same_bits_and_leaves_no_worker(
    baseline_directory, run_command, tmp_path
):
    with start_paused_command(tmp_path, "-m", *GRID, "name=x") as driver:
        workers = driver.children()
    wait_until(lambda: all(map(has_exited, workers)))
    assert workers and count_ended_trials(tmp_path / "multirun/x") == 1
    run_command(tmp_path, "-m", *GRID, "name=x")
    assert load_numbers(tmp_path / "multirun/x") == load_numbers(baseline_directory)


def test_a_killed_search_on_one_worker_ends_like_an_uninterrupted_one(sweep_in, tmp_path):
    options = "hydra.sweeper.n_trials=14", "hydra.sweeper.n_jobs=1"
    root, search = tmp_path / "multirun/x", (*SETTING, "lr=interval(1e-4,0.01)", *options)
    with start_paused_command(tmp_path, "-m", *search, "name=x") as driver:
        workers = driver.children()
    assert len(workers) == 1 and count_ended_trials(root) == 1
    mnist_sweep.resume(root)
    sweep_in(tmp_path / "uninterrupted", *search)
    assert load_numbers(root) == load_numbers(tmp_path / "uninterrupted")
    assert count_study_trials(root) == 14


class KillOneWorker(mnist_sweep.Callback):
    """Suspends a worker before it has a task, and kills it once the other has ended a trial."""

    victim = None

    def on_sweep_start(self, store):
        children = psutil.Process().children()
        self.victim = next(
            child for child in children if "executors.worker" in str(child.cmdline())
        )
        self.victim.suspend()

    def on_trial_end(self, record):
        if not has_exited(self.victim):
            self.victim.kill()


@posix_only
def test_a_killed_worker_fails_one_trial_and_resume_retries_it(baseline_directory, tmp_path):
    overrides = [*GRID, "hydra.sweeper.n_jobs=2", f"hydra.sweep.dir='{tmp_path}'"]
    rows = mnist_sweep.sweep(overrides, callbacks=[KillOneWorker()])
    assert rows.status.value_counts().to_dict() == {"complete": 11, "failed": 1}
    assert "the worker was killed" in rows.query("status == 'failed'").message.item()
    mnist_sweep.resume(tmp_path)
    assert load_numbers(tmp_path) == load_numbers(baseline_directory)


def test_a_second_sweep_on_one_directory_is_refused(directory, run_command):
    with SweepStore(directory).acquire_lock():
        assert "another sweep is running" in run_command(directory, "resume", ".", status=1).stderr


@posix_only
def test_a_full_disk_gets_a_message_and_loses_no_finished_trial(directory, baseline_directory):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # weights are twice that

    arguments = "-m", *SETTING, "seed=12", "hydra.sweep.dir=."
    with start_command(directory, *arguments, preexec_fn=limit_file_size) as driver:
        stderr = driver.communicate()[1]
    assert driver.returncode == 1 and "Traceback" not in stderr
    assert "weights.safetensors" in stderr and "resume" in stderr
    mnist_sweep.resume(directory)
    assert count_ended_trials(directory) == 13
    assert load_numbers(baseline_directory).items() <= load_numbers(directory).items()


def test_damaged_files_are_named_and_rebuilt(directory, baseline_directory, run_command):
    first, second, third, fourth = sorted(directory.glob("trials/*"))[:4]
    truncated = [first / "weights.safetensors", second / "trial.json", directory / "study.db"]
    for path in truncated:
        path.write_bytes(path.read_bytes()[:200])
    (third / "weights.safetensors").unlink()
    (third / "checkpoint.safetensors").write_bytes(b"\x10\0\0")
    zeroed = fourth / "weights.safetensors"
    zeroed.write_bytes(zeroed.read_bytes()[:-4096] + bytes(4096))
    (directory / "results.csv").write_text("my notes")
    (directory / "history.csv").unlink()
    stderr = run_command(directory, "resume", ".").stderr
    for path in *truncated, zeroed, third / "checkpoint.safetensors":
        assert f"{path.relative_to(directory)} is damaged" in stderr
    assert load_numbers(directory) == load_numbers(baseline_directory)
    assert len(pd.read_csv(directory / "results.csv")) == count_study_trials(directory) == 12
    assert len(pd.read_csv(directory / "history.csv")) == 36 and "history.csv is missing" in stderr
    assert [path.read_text() for path in directory.glob("results.edited*")] == ["my notes"]


def test_a_result_without_weights_outlasts_a_refused_resume(directory, run_command):
    before = mnist_sweep.load_results(directory)
    for path in directory.glob("trials/*/weights.safetensors"):
        path.unlink()
    stderr = run_command(directory, "resume", ".", "--device", "cuda:99", status=1).stderr
    assert "cuda:99" in stderr
    pd.testing.assert_frame_equal(mnist_sweep.load_results(directory), before)


def test_a_view_that_cannot_be_replaced_gets_a_message(directory, run_command):
    (directory / "results.csv").unlink()
    (directory / "results.csv").mkdir()  # stands in for a spreadsheet's lock, which root ignores
    process = run_command(directory, "resume", ".", status=1)
    assert "results.csv was not written" in process.stderr and "val_acc" in process.stdout


def test_a_newer_format_is_refused_and_left_untouched(directory, run_command):
    manifest = json.loads((directory / "sweep.json").read_text())
    (directory / "sweep.json").write_text(json.dumps(manifest | {"format": 99}))
    before = {path: path.stat().st_mtime_ns for path in directory.rglob("*")}
    for arguments in ["resume", "."], ["-m", *GRID, "hydra.sweep.dir=."]:
        assert "format version 99" in run_command(directory, *arguments, status=1).stderr
    assert before == {path: path.stat().st_mtime_ns for path in directory.rglob("*")}
