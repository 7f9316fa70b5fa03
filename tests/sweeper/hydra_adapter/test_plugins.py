"""Hydra's launchers, stock sweepers and callbacks, through the real command."""

import json
import subprocess
import sys

import optuna
import pandas as pd
import pytest

from tests.running import load_numbers

pytestmark = pytest.mark.integration

GRID = "dataset=mnist_5k", "model.hidden=[16]", "epochs=2", "optimizer=adam,sgd"
SEARCH = *GRID, "lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=3"
SECRET = "hunter2"
STORAGE = f"sqlite:///{SECRET}.db"

CALLBACK_MODULE = """
import json
from pathlib import Path
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback

class Recorder(Callback):
    def write(self, *values):
        with open("events.jsonl", "a") as file:
            print(json.dumps(values), file=file)

    def on_multirun_start(self, config, **kwargs):
        self.write("sweep_start")

    def on_job_start(self, config, **kwargs):
        is_directory = Path(HydraConfig.get().runtime.output_dir).is_dir()
        self.write("start", config.optimizer.kind, config.lr, is_directory)

    def on_job_end(self, config, job_return, **kwargs):
        metrics = job_return.return_value
        self.write("end", job_return.overrides[-1], metrics["val_acc"], metrics["val_variable"])

    def on_multirun_end(self, config, **kwargs):
        self.write("sweep_end")

def read_variable(labels, predictions):
    import os
    return float(os.environ["VARIABLE"])
"""

APPLICATION_MODULE = """
import hydra
from mnist_sweep.config_directory import CONFIG_DIRECTORY
from mnist_sweep.sweeper.hydra_adapter.schemas import register_schemas

register_schemas()
hydra.main(str(CONFIG_DIRECTORY), "config", execution_whitelist=[])(lambda config: None)()
"""


@pytest.fixture(scope="module")
def expected_numbers(sweep_in, tmp_path_factory):
    root = tmp_path_factory.mktemp("own_workers")
    sweep_in(root, *GRID)
    return load_numbers(root)


def find_files_with_secret(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return [path for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "overrides",
    [
        f"hydra/launcher=joblib hydra.sweeper.storage={STORAGE}",
        f"hydra/launcher=submitit_local hydra.sweeper.storage={STORAGE}",
        "hydra/sweeper=basic hydra/launcher=joblib",
    ],
)
def test_plugins_give_the_same_numbers_and_store_no_secret(
    overrides, expected_numbers, run_command, tmp_path
):
    process = run_command(tmp_path, "-m", *GRID, *overrides.split(), "name=x")
    root = tmp_path / "multirun/x"
    assert load_numbers(root) == expected_numbers and len(pd.read_csv(root / "results.csv")) == 2
    assert len(list(root.glob("jobs/*/.hydra/config.yaml"))) == 2  # each trial was a Hydra job
    assert "HYDRA" not in process.stdout
    assert find_files_with_secret(root) == []


def test_a_search_under_a_launcher_says_that_it_cannot_prune(run_command, tmp_path):
    stderr = run_command(tmp_path, "-m", *SEARCH, "hydra/launcher=joblib", "name=x").stderr
    rows = pd.read_csv(tmp_path / "multirun/x/results.csv")
    assert list(rows.phase) == ["search"] * 3 + ["confirm"] * 3 and "none is pruned" in stderr
    assert list(rows.test_acc.notna()) == [False] * 3 + [True] * 3


def test_an_experiment_runs_the_stock_optuna_sweeper_with_its_storage(run_command, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/stock.yaml").write_text(
        "# @package _global_\ndefaults: [override /hydra/sweeper: optuna]\n"
        f"hydra: {{mode: MULTIRUN, sweeper: {{storage: '{STORAGE}', study_name: s}}}}"
    )
    run_command(tmp_path, "--config-dir", ".", "experiment=stock", *SEARCH, "name=x")
    rows = pd.read_csv(tmp_path / "multirun/x/results.csv")
    study = optuna.load_study(study_name="s", storage=f"sqlite:///{tmp_path}/{SECRET}.db")
    assert len(rows) == 3 and study.best_value == pytest.approx(1 - rows.val_acc.max())
    assert find_files_with_secret(tmp_path / "multirun") == []


def test_our_workers_honor_job_callbacks_and_env_set(run_command, tmp_path):
    (tmp_path / "recorder.py").write_text(CALLBACK_MODULE)
    overrides = [
        "+hydra.callbacks.recorder._target_=recorder.Recorder",
        "+hydra.job.env_set.VARIABLE=0.25",
        "metrics.variable=recorder.read_variable",
    ]
    run_command(tmp_path, "-m", *GRID, *overrides, "name=x", "hydra.sweeper.n_jobs=1")
    first, *events, last = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    adam_acc, sgd_acc = pd.read_csv(tmp_path / "multirun/x/results.csv").val_acc
    assert (first, last) == (["sweep_start"], ["sweep_end"])
    assert sorted(events) == [
        ["end", "optimizer=adam", pytest.approx(adam_acc), 0.25],
        ["end", "optimizer=sgd", pytest.approx(sgd_acc), 0.25],
        ["start", "adam", 0.001, True],
        ["start", "sgd", 0.01, True],
    ]


def test_a_hydra_application_finds_our_sweeper(expected_numbers, tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION_MODULE)
    command = [sys.executable, "application.py", "-m", *GRID, "name=x"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert load_numbers(tmp_path / "multirun/x") == expected_numbers
