import dataclasses
import shutil
from pathlib import Path

import pandas as pd
import pytest

from mnist_sweep.cli import dispatch_command
from mnist_sweep.store.sweep_store import SweepStore

FIXTURES = Path(__file__).parents[1] / "store/format_1_options/multirun"


@pytest.fixture
def sweeps_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "images", "interrupted":
        shutil.copytree(FIXTURES / name, tmp_path / "multirun" / name)
    return Path("multirun")


def set_run_fields(root, **fields):
    store = SweepStore(root)
    store.manifest.runs[-1] = dataclasses.replace(store.manifest.runs[-1], **fields)
    store.save_manifest()
    return store


def test_each_sweep_has_its_date_status_best_result_and_command(sweeps_directory, capsys):
    timestamp = "2020-02-15T12:00:00+00:00"
    set_run_fields(sweeps_directory / "images", started_at=timestamp, finished_at=timestamp)
    assert dispatch_command(["list"]) == 0
    heading, best_result, command, next_heading, *_ = capsys.readouterr().out.splitlines()
    best_accuracy = pd.read_csv(FIXTURES / "images/results.csv").val_acc.max()
    assert heading.startswith("2020-02-1") and heading.endswith("images  finished: 2 complete")
    assert f"{best_accuracy:.2%} validation accuracy" in best_result
    assert command.startswith("    python -m mnist_sweep") and "name=images" in command
    assert next_heading.endswith("interrupted: 4 pending")


def test_a_locked_sweep_is_running(sweeps_directory, capsys):
    store = set_run_fields(sweeps_directory / "interrupted", started_at="2020-02-15T12:00:00+00:00")
    with store.acquire_lock():
        dispatch_command(["list"])
    assert "running: 4 pending" in capsys.readouterr().out


def test_a_damaged_sweep_does_not_hide_the_others(sweeps_directory, capsys):
    (sweeps_directory / "images/sweep.json").write_text("{")
    dispatch_command(["list"])
    output = capsys.readouterr()
    assert "images" in output.err and "4 pending" in output.out
