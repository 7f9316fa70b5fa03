"""`retrain` and `refit`."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import mnist_sweep
from mnist_sweep import UserError
from mnist_sweep.cli import dispatch_command
from mnist_sweep.data.load import load_dataset
from mnist_sweep.store.sweep_store import SweepStore
from tests.infer.stored_trials import store_trial
from tests.specs import create_noise_dataset, create_spec

FIXTURES = Path(__file__).parents[1] / "store/format_1_options"


def test_stored_code_needs_allow_code():
    root = FIXTURES / "multirun/arrays"
    trial_id = mnist_sweep.load_results(root).query("model == 'gated'").trial.iloc[0]
    for command in "retrain", "refit":
        with pytest.raises(UserError, match=r"gated\..*--allow-code"):
            dispatch_command([command, str(root), "--trial", trial_id])


@pytest.mark.parametrize("command", ["retrain", "refit"])
def test_changed_data_is_refused(command, tmp_path):
    path, images = tmp_path / "data.npz", create_noise_dataset().images
    np.savez(path, x_train=images, y_train=np.arange(len(images)) % 2)
    dataset = {"kind": "npz", "path": str(path)}
    data = load_dataset(create_spec(create_noise_dataset(), dataset=dataset).dataset)
    store_trial(tmp_path / "x", data, dataset=dataset, epochs=1)
    np.savez(path, x_train=images, y_train=1 - np.arange(len(images)) % 2)
    with pytest.raises(UserError, match=r"data\.npz has changed.*add dataset\.path="):
        dispatch_command([command, str(tmp_path / "x")])


@pytest.mark.integration
def test_retrain_keeps_the_metric_and_accepts_changed_data_that_is_selected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = create_noise_dataset().images
    np.savez("data.npz", x_train=images, y_train=np.arange(len(images)) % 2)
    mnist_sweep.sweep("dataset.path=data.npz epochs=1 hydra.sweeper.metric=val_loss name=x")
    np.savez("data.npz", x_train=images, y_train=1 - np.arange(len(images)) % 2)
    assert dispatch_command(["retrain", "x", "dataset.path=data.npz", "name=y"]) == 0
    assert SweepStore.open("y").manifest.runs[-1].metric == "val_loss"


@pytest.mark.integration
def test_the_printed_command_works_in_a_colleagues_copy(run_command, tmp_path):
    author, colleague = tmp_path / "author", tmp_path / "colleague"
    shutil.copytree(FIXTURES / "config", author / "config")
    shutil.copy(FIXTURES / "bars.npz", author)
    overrides = "dataset.path=bars.npz", "model=gated", "lr=0.1,0.01", "epochs=2", "name=x"
    stdout = run_command(author, "-m", "--config-dir", "config", *overrides).stdout
    best = mnist_sweep.compare(author / "multirun/x").outcomes[0]["best"]
    expected = mnist_sweep.load_results(author / "multirun/x").query(f"lr == {best['lr']}")
    shutil.rmtree(author / "config")
    author.rename(colleague)

    _, _, _, *arguments = shlex.split(stdout.partition("best trial again:")[2])
    run_command(colleague, *arguments, "name=again")
    actual = mnist_sweep.load_results(colleague / "multirun/again")
    columns = ["trial", "model", "val_loss", "train_loss"]
    assert actual[columns].values.tolist() == expected[columns].values.tolist()


@pytest.mark.integration
@pytest.mark.parametrize("override", ["early_stopping=val_loss", "folds=2"])
def test_refit_trains_on_the_training_and_validation_images(
    override, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(256, size=(90, 6, 6), dtype=np.uint8)
    labels = np.arange(90) % 2  # random, so validation loss is soon at its lowest
    data = {"train": (images[:60], labels[:60]), "val": (images[60:], labels[60:])}
    rows = mnist_sweep.sweep(f"{override} lr=0.01 epochs=9 name=x", data=data)

    assert dispatch_command(["refit", "x"]) == 0
    assert "has no test images, so a model" in capsys.readouterr().err
    (record,) = SweepStore.open("x_refit").load_records()
    assert (record.data.train_count, record.data.val_count, record.spec.lr) == (90, 0, 0.01)
    assert len(record.history) == (9 if override == "folds=2" else rows.best_epoch[0])
