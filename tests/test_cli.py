import subprocess
import sys

import optuna
import pandas as pd
import pytest
import yaml

from mnist_sweep import UserError
from mnist_sweep.cli import dispatch_command

MAIN_JOB = "-m", "optimizer=adam,sgd"


@pytest.mark.integration
@pytest.mark.needs_data("mnist")
def test_the_main_job_trains_both_optimizers_on_full_mnist(run_command, tmp_path):
    process = run_command(tmp_path, *MAIN_JOB)
    (root,) = tmp_path.glob("multirun/*")
    rows = pd.read_csv(root / "results.csv", dtype={"trial": str})
    assert list(rows.optimizer) == ["adam", "sgd"] and set(rows.dataset) == {"mnist"}
    assert (rows.test_acc >= 0.965).all()
    assert list(pd.read_csv(root / "history.csv").epoch) == [1, 2, 3, 4, 5] * 2
    assert (root / "summary.png").read_bytes().startswith(b"\x89PNG")
    assert all((root / "trials" / trial / "weights.safetensors").exists() for trial in rows.trial)
    assert len(optuna.load_study(study_name=None, storage=f"sqlite:///{root}/study.db").trials) == 2
    best, other = rows.sort_values("val_acc", ascending=False).optimizer
    assert process.stdout.index(best) < process.stdout.index(other)
    assert root.name in process.stderr and "[2/2]" in process.stderr


@pytest.mark.integration
def test_without_data_the_main_job_uses_the_sample_and_keeps_it(run_command, tmp_path):
    process = run_command(tmp_path, *MAIN_JOB, "name=x", env={"MNIST_SWEEP_DATA": str(tmp_path)})
    assert "Using mnist_5k" in process.stderr and "mnist_5k" in process.stdout
    run_command(tmp_path, *MAIN_JOB, "name=x")  # with full MNIST, where this machine has it
    assert list(pd.read_csv(tmp_path / "multirun/x/results.csv").dataset) == ["mnist_5k"] * 2


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("lr=0.1,0.01", "lr=0.1,0.01: add -m"),
        ("comprae", "comprae: no such command; did you mean compare?"),
        ("-m dataset=mnist_5k model.depth=1,2,-1", "model.depth=-1: must be 0 or more"),
        ("--lr 0.1", "key=value"),
        ("resume", "there is no sweep"),
        ("recipe=softmax", "mnist is not on disk"),
    ],
)
def test_invalid_input_is_refused(command, expected_message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MNIST_SWEEP_DATA", str(tmp_path))
    with pytest.raises(UserError, match=expected_message):
        dispatch_command(command.split())
    assert not (tmp_path / "multirun").exists()


def test_a_refusal_is_one_line_and_needs_no_slow_import(run_command, tmp_path):
    environment = {"PYTHONPROFILEIMPORTTIME": "1"}
    process = run_command(tmp_path, "-m", "lr=0.1,-1", status=1, env=environment)
    *import_lines, message = process.stderr.splitlines()
    assert all(line.startswith("import time:") for line in import_lines)
    assert (message, process.stdout) == ("error: lr=-1: must be above 0", "")
    modules = {line.split("|")[-1].strip() for line in import_lines}
    assert "hydra" in modules and not modules & {"torch", "pandas", "optuna", "matplotlib", "numba"}


def test_help_shows_commands_and_overrides(capsys):
    assert dispatch_command(["--help"]) == 0
    output = capsys.readouterr().out
    assert all(text in output for text in ("resume", "refit", "adam, adamw, muon", "model.depth"))


def test_cfg_job_prints_what_would_train(capsys):
    dispatch_command(["recipe=softmax", "batch=large", "--cfg", "job", "--resolve"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["batch_size"], config["lr"], config["epochs"]) == (256, 0.1, 30)


def test_cfg_hydra_prints_the_sweepers_keys(capsys):
    dispatch_command([*MAIN_JOB, "--cfg", "hydra", "--package", "hydra.sweeper"])
    assert yaml.safe_load(capsys.readouterr().out)["confirm_seeds"] == 3


@pytest.mark.integration
def test_the_driver_never_imports_torch(tmp_path):
    program = (
        "import sys, mnist_sweep;"
        "rows = mnist_sweep.sweep('dataset=mnist_5k epochs=1 engine=torch device=cpu');"
        "print(rows.status[0], 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output == "complete False\n"
