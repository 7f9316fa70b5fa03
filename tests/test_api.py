"""The Python functions: in this process, in a script, and in a real Jupyter kernel."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mnist_sweep
from mnist_sweep import UserError
from mnist_sweep.store.sweep_store import SweepStore

ROOT = Path(__file__).parents[1]

DEFINITIONS = """
import numpy as np
import torch
from torch import nn
import mnist_sweep

WIDTH = 4

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(36, WIDTH), nn.Linear(WIDTH, 2))

    def forward(self, images):
        return self.layers(images)

class Descent(torch.optim.SGD):
    pass

class SquaredError(nn.Module):
    def forward(self, logits, labels):
        return (logits - nn.functional.one_hot(labels, 2)).square().mean()

labels = torch.arange(100) % 2
images = torch.rand(100, 1, 6, 6, generator=torch.manual_seed(0)) / 2 + labels.view(-1, 1, 1, 1) / 2
"""


def create_data(image_count=60):
    labels = np.arange(image_count) % 2
    images = np.random.default_rng(0).integers(128, size=(image_count, 6, 6))
    return (images + 127 * labels[:, None, None]).astype(np.uint8), labels


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def execute_notebook(tmp_path):
    """`execute_notebook(notebook, **options)` runs it in a real kernel, in `tmp_path`."""
    nbclient = pytest.importorskip("nbclient")
    pytest.importorskip("ipykernel")

    def execute(notebook, **options):
        resources = {"metadata": {"path": tmp_path}}
        return nbclient.NotebookClient(notebook, resources=resources, **options).execute()

    return execute


def test_a_mapping_sweeps_arrays_and_reports_each_epoch():
    class Recorder(mnist_sweep.Callback):
        epochs = ()

        def on_epoch_end(self, record, metrics):
            self.epochs += ((record.settings["lr"], metrics["epoch"]),)

    recorder = Recorder()
    overrides = {"lr": [0.1, 0.01], "model": "linear", "epochs": 2, "hydra.sweeper.n_jobs": 1}
    rows = mnist_sweep.sweep(overrides, data=create_data(), callbacks=[recorder])
    assert list(rows.lr) == [0.1, 0.01] and set(rows.status) == {"complete"}
    assert sorted(recorder.epochs) == [(0.01, 1), (0.01, 2), (0.1, 1), (0.1, 2)]
    assert rows.equals(mnist_sweep.load_results(rows.attrs["folder"]))
    assert list(mnist_sweep.compare(where={"lr": 0.01}).table.val_acc) == [rows.val_acc[1]]


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: mnist_sweep.sweep("dataset=mnist", data=create_data()), "keep one"),
        (lambda: mnist_sweep.sweep(callbacks=[print]), "instances of mnist_sweep.Callback"),
        (lambda: mnist_sweep.sweep("name='a"), "No closing quotation"),
        (lambda: mnist_sweep.sweep("--cfg job"), "for the command line"),
        (lambda: mnist_sweep.prepare_trial({"seed": [0, 1]}), "several trials"),
        (lambda: mnist_sweep.prepare_trial({"folds": 3}), "several trials"),
    ],
)
def test_invalid_calls_are_refused(call, expected_message):
    with pytest.raises(UserError, match=expected_message):
        call()


@pytest.mark.integration
def test_a_script_without_a_main_guard_runs_once_with_its_own_classes(tmp_path):
    call = """
print("top level")
overrides = {"model": [Net, "mlp"], "optimizer": Descent, "loss": SquaredError, "name": "x"}
mnist_sweep.sweep(overrides, data=torch.utils.data.TensorDataset(images, labels))
"""
    (tmp_path / "script.py").write_text(DEFINITIONS + call)
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "top level\n"
    rows = mnist_sweep.load_results("x")
    assert rows[["model", "optimizer", "loss", "status"]].values.tolist() == [
        ["Net", "Descent", "SquaredError", "complete"],
        ["mlp", "Descent", "SquaredError", "complete"],
    ]


@pytest.mark.integration
def test_a_script_that_names_itself_as_a_target_is_refused(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/net.yaml").write_text("_target_: script.Net")
    call = 'mnist_sweep.sweep("model=net", data=(images, labels), config_dir=".")'
    (tmp_path / "script.py").write_text(DEFINITIONS + call)
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert process.returncode == 1 and 'if __name__ == "__main__"' in process.stderr


@pytest.mark.integration
def test_interrupting_the_kernel_leaves_a_sweep_that_resumes(execute_notebook):
    nbformat = pytest.importorskip("nbformat")
    interrupted_cell = """
import os, signal

class Interrupter(mnist_sweep.Callback):
    def on_trial_end(self, record):
        os.kill(os.getpid(), signal.SIGINT)

overrides = {"model": [Net, "mlp"], "seed": [0, 1], "epochs": 3, "name": "cell"}
mnist_sweep.sweep(overrides, data=(images, labels), callbacks=[Interrupter()])
"""
    sources = [
        DEFINITIONS,
        interrupted_cell,
        'print(list(mnist_sweep.load_results("cell").status).count("complete"))',
        "results = mnist_sweep.sweep(overrides, data=(images, labels))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    cells = execute_notebook(notebook, allow_error_names=["KeyboardInterrupt"]).cells
    assert cells[1].outputs[-1].ename == "KeyboardInterrupt"
    assert 1 <= int(cells[2].outputs[0].text) < 4
    assert [record.status for record in SweepStore.open("cell").load_records()] == ["complete"] * 4


@pytest.mark.integration
def test_the_example_notebook_shows_a_verdict_and_a_figure(execute_notebook):
    nbformat = pytest.importorskip("nbformat")
    notebook = execute_notebook(nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4))
    *_, comparison_cell, figure_cell = notebook.cells
    html = comparison_cell.outputs[-1].data["text/html"]
    assert "optimizer=SignMomentum" in html and "balanced accuracy" in html
    assert "image/png" in figure_cell.outputs[-1].data


@pytest.mark.integration
def test_the_manuals_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    (tmp_path / "manual.py").write_text("\n".join(examples))
    output = subprocess.check_output([sys.executable, "manual.py"], text=True)
    assert "model=Net" in output and float(output.split()[-1]) > 0.85
