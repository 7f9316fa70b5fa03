import shutil

import numpy as np
import pytest
import torch

from mnist_sweep import UserError, load_model
from mnist_sweep.infer.logits import compute_logits
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.store.sweep_store import SweepStore
from tests.custom.references import define
from tests.infer.stored_trials import define_custom_model, store_trial
from tests.specs import LINEAR, cnn, create_noise_dataset, load_sample, mlp, sgd

TEST_IMAGES = load_sample().images[-70:]
NET = """
from pathlib import Path
from torch import nn

Path({marker_file!r}).touch()

def Net():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
"""


def compute_accuracy(model, data):
    images, labels = torch.tensor(data.images[-data.test_count :]), data.labels[-data.test_count :]
    with torch.no_grad():
        return (model(images / 255).argmax(dim=1).numpy() == labels).mean()


@pytest.mark.parametrize(
    "model",
    [
        (LINEAR),
        (mlp(20, 12)),
        (mlp(16, batch_norm=True, dropout=0.3, activation="gelu")),
        (cnn(kernel=5, padding=0)),
        (cnn(batch_norm=True, norm_after="pool", dropout=0.2)),
    ],
)
def test_the_saved_weights_give_the_recorded_accuracy_exactly(model, tmp_path):
    normalization = {"mean": [0.4], "std": [0.2]}
    trial = store_trial(tmp_path, model=model, normalization=normalization, epochs=1, batch_size=64)
    assert compute_accuracy(load_model(tmp_path), load_sample()) == trial.metrics["test_acc"] > 0.4
    logits = compute_logits(open_trial(SweepStore(tmp_path), None, allow_code=False), TEST_IMAGES)
    expected = load_model(tmp_path)(torch.tensor(TEST_IMAGES) / 255).detach()
    np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_each_color_keeps_its_own_normalization(tmp_path):
    data, constants = (
        create_noise_dataset((3, 8, 8)),
        {"mean": [0.1, 0.5, 0.9], "std": [0.1, 0.2, 0.4]},
    )
    trial = store_trial(tmp_path, data, model=cnn(), normalization=constants)
    logits = load_model(tmp_path)(torch.tensor(data.images[-data.test_count :]) / 255)
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(data.labels[-data.test_count :]))
    assert loss.item() == pytest.approx(trial.metrics["test_loss"], rel=1e-5)


@pytest.mark.integration
def test_a_real_sweep_that_was_moved_gives_its_best_trial_or_the_named_one(sweep_in, tmp_path):
    rows = sweep_in(tmp_path / "old", "model=linear", "epochs=1", "lr=1e-6,0.003,1e-5")
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    assert (
        compute_accuracy(load_model(moved), load_sample())
        == rows.test_acc[rows.val_acc.idxmax()]
        > 0.8
    )
    assert (
        compute_accuracy(load_model(moved, rows.trial[0][:6]), load_sample())
        == rows.test_acc[0]
        < 0.5
    )
    for prefix, reason in ("", "matches 3 trials"), ("../x", "no such trial"):
        with pytest.raises(UserError, match=reason):
            load_model(moved, prefix)


def test_a_users_code_runs_only_when_allowed(tmp_path):
    marker_file, root = tmp_path / "ran", tmp_path / "sweep"
    trial = store_trial(
        root,
        model=define_custom_model(NET.format(marker_file=str(marker_file))),
        batch_size=64,
        epochs=1,
    )
    assert (
        compute_accuracy(load_model(root, allow_code=True), load_sample())
        == trial.metrics["test_acc"]
    )
    marker_file.unlink()
    file = root / "trials" / trial.id / "trial.json"
    file.write_text(file.read_text().replace("import nn", "import nn  # not yet imported"))
    with pytest.raises(UserError, match="allow_code=True"):
        load_model(root)
    assert not marker_file.exists()
    load_model(root, allow_code=True)
    assert marker_file.exists()


def test_a_diverged_trial_is_refused(tmp_path):
    trial = store_trial(tmp_path, create_noise_dataset(), optimizer=sgd(lr=1e30))
    with pytest.raises(UserError, match="diverged"):
        load_model(tmp_path, trial.id)


def test_weights_that_lack_a_layer_are_refused_and_not_initialized(tmp_path):
    deep, shallow = (
        store_trial(tmp_path, create_noise_dataset(), model=m) for m in (mlp(3), LINEAR)
    )
    shutil.copy(*(tmp_path / "trials" / x.id / "weights.safetensors" for x in (shallow, deep)))
    with pytest.raises(UserError, match=r"dense2\.weight"):
        load_model(tmp_path, deep.id)
    with pytest.raises(UserError, match="weights do not match"):
        compute_logits(
            open_trial(SweepStore(tmp_path), deep.id, allow_code=False),
            create_noise_dataset().images,
        )


@pytest.mark.integration
def test_inference_runs_no_code_of_a_custom_optimizer_or_loss(tmp_path):
    marker_file = tmp_path / "ran"
    prelude = f"import torch\nopen({str(marker_file)!r}, 'w').close()\n"
    optimizer = define("Mine", f"{prelude}Mine = torch.optim.SGD") | {"lr": 0.01}
    loss = define("Loss", f"{prelude}Loss = torch.nn.CrossEntropyLoss")
    record = store_trial(tmp_path / "sweep", create_noise_dataset(), optimizer=optimizer, loss=loss)
    marker_file.unlink()
    file = tmp_path / "sweep/trials" / record.id / "trial.json"
    file.write_text(file.read_text().replace("import torch", "import torch  # not yet imported"))
    trial = open_trial(SweepStore(tmp_path / "sweep"), None, allow_code=False)
    assert compute_logits(trial, create_noise_dataset().images).shape == (113, 3)
    load_model(tmp_path / "sweep")
    assert not marker_file.exists()
