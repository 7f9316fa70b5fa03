"""`format_1_options` is a working directory of the format-1 release. Never regenerate it.

Its sweeps use SGD, AdamW, every schedule and augmentation, a custom model, an npz file and an image
directory, on both engines. Those in `interrupted` hold a checkpoint after the first of 3 epochs.
"""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mnist_sweep

METRICS = ["train_loss", "val_loss", "val_acc", "test_loss", "test_acc"]

# Format 1 drew dropout masks and augmentations from torch's generator. These trials keep their ids
# and stored rows, but train again with the draws of `train/random.py`.
REDRAWN_TRIALS = ["3a019d54bf7a", "344712f831d3", "6a0d77b69e93"]


@pytest.fixture
def directory(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(__file__).parent / "format_1_options", tmp_path / "copy")
    monkeypatch.chdir(copy)
    return copy


def read_results(path):
    return pd.read_csv(path, dtype={"trial": str}).set_index("trial")


def assert_same_metrics(actual, expected):
    """The tolerance covers the rounding of another CPU or BLAS."""
    pd.testing.assert_frame_equal(actual.loc[expected.index, METRICS], expected[METRICS], rtol=1e-4)


@pytest.mark.parametrize("name", ["arrays", "images"])
@pytest.mark.integration
def test_resume_keeps_every_row_and_retrains_nothing(name, directory, run_command):
    sweep_directory = directory / "multirun" / name
    expected = read_results(sweep_directory / "results.csv")
    trial_files = {path: path.read_bytes() for path in sweep_directory.glob("trials/*/*")}
    stderr = run_command(directory, "resume", name, "--allow-code").stderr
    actual = read_results(sweep_directory / "results.csv")
    pd.testing.assert_frame_equal(actual[expected.columns], expected)
    assert {path: path.read_bytes() for path in trial_files} == trial_files
    assert "damaged" not in stderr and "corrupt" not in stderr


def test_checkpoints_continue_to_the_uninterrupted_metrics(directory, run_command):
    history_path = directory / "multirun/interrupted/history.csv"
    first_epochs = read_results(history_path)
    run_command(directory, "resume", "interrupted", "--allow-code")
    actual = read_results(directory / "multirun/interrupted/results.csv")
    assert_same_metrics(actual, read_results(directory / "uninterrupted.csv"))
    # A trial that restarted from epoch 0 would have a new duration for its first epoch.
    assert read_results(history_path).query("epoch == 1").seconds.equals(first_epochs.seconds)


@pytest.mark.parametrize("name", ["arrays", "images"])
@pytest.mark.integration
def test_stored_commands_give_the_same_ids_and_metrics(name, directory):
    sweep_directory = directory / "multirun" / name
    expected = read_results(sweep_directory / "results.csv")
    runs = json.loads((sweep_directory / "sweep.json").read_text())["runs"]
    shutil.rmtree(sweep_directory)
    for run in runs:
        arguments = shlex.split(run["command"].removeprefix("python -m mnist_sweep"))
        if "model.batch_norm=true" in arguments:
            # A bias before batch norm has a gradient of rounding errors alone, which Adam turns
            # into full steps. Only the engine that stored this trial repeats them.
            arguments.append("engine=torch")
        actual = mnist_sweep.sweep(arguments).set_index("trial")
    assert list(actual.index) == list(expected.index)
    assert list(actual.status) == list(expected.status)
    assert_same_metrics(actual, expected.drop(REDRAWN_TRIALS, errors="ignore"))


@pytest.mark.parametrize("name", ["arrays", "images"])
def test_stored_weights_give_the_recorded_test_loss(name, directory):
    import torch

    source = {"arrays": "npz dataset.path=bars.npz", "images": "folder dataset.path=images"}[name]
    spec, data = mnist_sweep.prepare_trial(f"dataset={source}")
    test_indices = slice(-spec.data.test_count, None)
    images = torch.tensor(data.images[test_indices]) / 255
    labels = torch.tensor(data.labels[test_indices])
    for row in mnist_sweep.load_results(name).query("status == 'complete'").itertuples():
        logits = mnist_sweep.load_model(name, row.trial, allow_code=True)(images)
        loss = torch.nn.functional.cross_entropy(logits, labels).item()
        assert loss == pytest.approx(row.test_loss, rel=1e-4)
