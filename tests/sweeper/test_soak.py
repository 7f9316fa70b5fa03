import itertools
import random
import time

import optuna
import pytest

import mnist_sweep
from tests.running import has_exited, load_numbers, start_command, wait_until

pytestmark = pytest.mark.slow

KILL_COUNT = 50  # for grids, and as many for searches
SMALL = "dataset=mnist_5k", "model.hidden=[32]"
GRID = *SMALL, "epochs=25", "optimizer=adam,sgd", "seed=range(8)"
SEARCH = *SMALL, "epochs=16", "experiment=tuned_optimizers", "hydra.sweeper.n_trials=30", "seed=0,1"


def iter_killed_sweeps(overrides, directory):
    """Kill the command at random times and start it again. Yield each sweep that ends."""
    generator, kill_count = random.Random(0), 0
    start_time = time.monotonic()
    with start_command(directory, "-m", *overrides, "name=baseline") as driver:
        driver.communicate()
    duration = time.monotonic() - start_time
    for number in itertools.count():
        root = directory / f"multirun/{number}"
        while True:
            arguments = "-m", *overrides, f"name={number}"
            if (root / "sweep.json").exists() and generator.random() < 0.5:
                arguments = "resume", str(root)
            with start_command(directory, *arguments) as driver:
                deadline = time.monotonic() + generator.uniform(0.05, 0.8) * duration
                is_last_run = kill_count == KILL_COUNT
                while driver.poll() is None and (is_last_run or time.monotonic() < deadline):
                    time.sleep(0.005)
                if driver.returncode is not None:
                    assert driver.returncode == 0, driver.stderr.read()
                    break
                workers = driver.children()
                kill_count += 1
            wait_until(lambda workers=workers: all(map(has_exited, workers)))
        yield root
        if kill_count == KILL_COUNT:
            return


def count_study_trials(root):
    summaries = optuna.get_all_study_summaries(f"sqlite:///{root}/study.db")
    return [summary.n_trials for summary in summaries]


def test_grids_survive_kills_at_random_times(tmp_path):
    for root in iter_killed_sweeps(GRID, tmp_path):
        assert load_numbers(root) == load_numbers(tmp_path / "multirun/baseline")
        assert count_study_trials(root) == [16]


def test_searches_survive_kills_at_random_times(tmp_path):
    for root in iter_killed_sweeps(SEARCH, tmp_path):
        rows = mnist_sweep.load_results(root)
        assert rows.phase.value_counts().to_dict() == {"search": 60, "confirm": 6}
        assert set(rows.status) <= {"complete", "pruned", "diverged"}
        assert count_study_trials(root) == [15, 15]
