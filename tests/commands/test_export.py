import json
import sys

import numpy as np
import pytest

from mnist_sweep import UserError
from mnist_sweep.cli import dispatch_command
from tests.infer.stored_trials import define_custom_model, store_trial
from tests.specs import cnn, create_noise_dataset, load_sample, mlp

BRANCHING_NET = """
from torch import nn

class Net(nn.Linear):
    def __init__(self):
        super().__init__(64, 3)

    def forward(self, images):
        return super().forward((images if images.sum() > 0 else -images).flatten(1))
"""


@pytest.mark.integration
@pytest.mark.parametrize("model", [mlp(16), cnn(batch_norm=True, dropout=0.2)])
def test_onnxruntime_gives_the_recorded_accuracy_at_any_batch_size(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    trial, file = (
        store_trial(tmp_path / "x", model=model, epochs=1, batch_size=64),
        tmp_path / "a.onnx",
    )
    assert dispatch_command(["export", str(tmp_path / "x"), "-o", str(file)]) == 0
    session = onnxruntime.InferenceSession(file.read_bytes())  # so, with no file beside it
    batches = np.split(load_sample().images[-1000:] / np.float32(255), [1, 8])
    logits = np.concatenate([session.run(["logits"], {"images": x})[0] for x in batches])
    assert (logits.argmax(axis=1) == load_sample().labels[-1000:]).mean() == trial.metrics[
        "test_acc"
    ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"])[9] == "nine"
    assert sys.prefix.encode() not in file.read_bytes()


@pytest.mark.integration
def test_the_command_prints_only_its_own_two_lines(tmp_path, run_command):
    store_trial(tmp_path / "x", create_noise_dataset(), model=cnn(batch_norm=True))
    process = run_command(tmp_path, "export", "x")
    assert [line.split()[0] for line in process.stderr.splitlines()] == ["Using", "Saved"]
    assert not process.stdout


@pytest.mark.integration
def test_a_model_that_cannot_be_exported_leaves_a_message_and_no_file(tmp_path, capfd):
    store_trial(tmp_path / "x", create_noise_dataset(), model=define_custom_model(BRANCHING_NET))
    arguments = ["export", str(tmp_path / "x"), "-o", str(tmp_path / "a.onnx")]
    with pytest.raises(UserError, match="--allow-code"):
        dispatch_command(arguments)
    with pytest.raises(UserError, match="PyTorch cannot export"):
        dispatch_command([*arguments, "--allow-code"])
    assert not (tmp_path / "a.onnx").exists()
    assert len(capfd.readouterr().err.splitlines()) == 1


def test_without_the_extra_the_message_names_the_packages(tmp_path, monkeypatch):
    store_trial(tmp_path, create_noise_dataset())
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UserError, match="pip install"):
        dispatch_command(["export", str(tmp_path), "-o", str(tmp_path / "a.onnx")])


def test_a_name_with_another_suffix_is_refused():
    with pytest.raises(UserError, match=r"must end in \.onnx"):
        dispatch_command(["export", "-o", "model.pt"])
