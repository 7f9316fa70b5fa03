"""Each `format_N` is as a release wrote it. Never regenerate one; add one for a new version."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import mnist_sweep

STORED = sorted(Path(__file__).parent.glob("format_[0-9]"))


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


def test_a_stored_directory_opens_whole_and_resumes_without_training(directory, run_command):
    expected = pd.read_csv(directory / "results.csv", dtype={"trial": str})
    assert {"grid", "search", "confirm"} == set(expected.phase) and "pruned" in set(expected.status)
    trials = {path: path.read_bytes() for path in directory.glob("trials/*/*")}
    stderr = run_command(directory, "resume", ".").stderr
    actual = pd.read_csv(directory / "results.csv", dtype={"trial": str})
    pd.testing.assert_frame_equal(actual[expected.columns], expected)
    assert trials == {path: path.read_bytes() for path in trials}
    assert "damaged" not in stderr and (directory / "report.html").exists()


def test_a_stored_directory_compares_and_predicts(directory, run_command):
    assert "val_acc" in run_command(directory, "compare", ".").stdout
    predicted = run_command(directory, "predict", ".", "--index", "0", "--format", "csv").stdout
    assert ",1,0,zero," in predicted.splitlines()[1]


def test_stored_weights_give_their_recorded_accuracy(directory):
    import torch

    _, data = mnist_sweep.prepare_trial("dataset=mnist_5k")
    images, labels = torch.tensor(data.images[-1000:]) / 255, data.labels[-1000:]
    for row in mnist_sweep.load_results(directory).dropna(subset="test_acc").itertuples():
        predictions = mnist_sweep.load_model(directory, row.trial)(images).argmax(dim=1).numpy()
        assert (predictions == labels).mean() == pytest.approx(
            row.test_acc, abs=0.0011
        )  # other CPUs


@pytest.mark.integration
def test_an_interrupted_format_2_sweep_ends_with_the_uninterrupted_results(tmp_path, monkeypatch):
    """It has folds, early stopping, a custom optimizer and metric, a journal and a checkpoint."""
    source = Path(__file__).parent / "format_2_options"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "copy"))
    finished = {path: path.read_bytes() for path in Path().glob("*/*/trials/*/weights.*")}
    expected = pd.read_csv("uninterrupted.csv", dtype={"trial": str})
    actual = mnist_sweep.resume("interrupted", allow_code=True)
    columns = ["trial", "status", "phase", "val_loss", "test_loss", "val_agreement"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], rtol=1e-4)
    assert len(finished) == 5 and finished == {path: path.read_bytes() for path in finished}
