"""Whole sweeps with user code."""

import shutil
from pathlib import Path

import pytest

import mnist_sweep

pytestmark = pytest.mark.integration

EXAMPLES = Path(__file__).parents[2] / "examples"
ONE_WORKER = "hydra.sweeper.n_jobs=1"  # each worker takes seconds to import torch
FAILING_MODEL = """
from pathlib import Path
from torch import nn

class Failing(nn.Linear):
    def __init__(self, flag_path):
        super().__init__(784, 10)
        self.flag_path = Path(flag_path)

    def forward(self, images):
        is_training_batch = self.training and len(images) == 64
        if is_training_batch and self.flag_path.exists():
            raise ArithmeticError("[red]on purpose")
        return super().forward(images.flatten(1))
"""


def test_example_model_is_swept_and_an_edit_makes_new_trials(sweep_in, tmp_path):
    config_directory = shutil.copytree(EXAMPLES / "own_model", tmp_path / "config")
    grid = ["--config-dir", str(config_directory), "model=mlp,residual", "model.blocks=1,2"]
    grid += ["epochs=1", ONE_WORKER]
    rows = sweep_in(tmp_path / "sweep", *grid)
    assert list(rows.model) == ["mlp", "residual", "residual"]
    assert (rows.val_acc > 0.8).all()
    assert list(rows.parameters) == [118_282, 118_282, 118_282 + 128 * 129]
    source = config_directory / "residual.py"
    source.write_text(source.read_text().replace("relu", "tanh"))
    rows = sweep_in(tmp_path / "sweep", *grid)
    assert list(rows.model) == ["mlp", *["residual"] * 4]
    assert rows.val_loss.is_unique


def test_search_with_example_optimizer_and_loss_confirms_early_stopped_winners(sweep_in, tmp_path):
    rows = sweep_in(
        tmp_path / "sweep",
        *("--config-dir", str(EXAMPLES / "custom_optimizer"), "optimizer=lion,muon", "loss=focal"),
        *("lr=tag(log,interval(3e-4,3e-3))", "model.width=16", "batch_size=256", "epochs=6"),
        *("early_stopping=val_loss", "early_stopping.patience=1", ONE_WORKER),
        *("hydra.sweeper.compare=optimizer", "hydra.sweeper.n_trials=4"),
        "hydra.sweeper.confirm_seeds=2",
    )
    confirmed = rows.query("phase == 'confirm'")
    assert sorted(confirmed.optimizer) == ["lion", "lion", "muon", "muon"]
    assert (confirmed.test_acc > 0.5).all()
    assert (confirmed.best_epoch <= confirmed.epochs_run).all()


@pytest.fixture
def failing_arguments(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "failing.py").write_text(FAILING_MODEL)
    (tmp_path / "model/failing.yaml").write_text("_target_: failing.Failing\nflag_path: flag\n")
    (tmp_path / "flag").touch()
    return "-m", "--config-dir", ".", "dataset=mnist_5k", "epochs=1", "name=x", ONE_WORKER


def test_trial_that_raises_fails_alone_and_resumes_only_with_allow_code(
    failing_arguments, run_command, tmp_path
):
    root = tmp_path / "multirun/x"
    stderr = run_command(tmp_path, *failing_arguments, "model=failing,linear", status=1).stderr
    rows = mnist_sweep.load_results(root)
    assert list(rows.status) == ["failed", "complete"]
    assert rows.message[0] == "ArithmeticError: [red]on purpose"
    assert rows.message[0] in stderr
    assert "in forward" in (root / "trials" / rows.trial[0] / "traceback.txt").read_text()

    (tmp_path / "flag").unlink()
    (tmp_path / "failing.py").unlink()
    assert "--allow-code" in run_command(tmp_path, "resume", "x", status=1).stderr
    assert mnist_sweep.load_results(root).status[0] == "failed"
    run_command(tmp_path, "resume", "x", "--allow-code")
    assert set(mnist_sweep.load_results(root).status) == {"complete"}


def test_sweep_of_failing_trials_aborts_and_completes_after_a_fix(
    failing_arguments, run_command, tmp_path
):
    arguments = *failing_arguments, "model=failing", "seed=range(20)"
    run_command(tmp_path, *arguments, status=1)
    statuses = mnist_sweep.load_results(tmp_path / "multirun/x").status.value_counts()
    assert statuses["pending"] > 10

    (tmp_path / "failing.py").write_text(FAILING_MODEL.replace("self.training", "False"))
    run_command(tmp_path, *arguments)
    assert list(mnist_sweep.load_results(tmp_path / "multirun/x").status) == ["complete"] * 20


def test_code_that_a_stock_search_replaces_is_superseded_and_not_resumed(
    failing_arguments, run_command, tmp_path
):
    run_command(tmp_path, *failing_arguments, "model=failing", status=1)
    (tmp_path / "failing.py").write_text(FAILING_MODEL.replace("self.training", "False"))
    search = "hydra/sweeper=optuna", "lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=1"
    arguments = [argument for argument in failing_arguments if argument != ONE_WORKER]
    run_command(tmp_path, *arguments, "model=failing", *search)
    rows = mnist_sweep.resume(tmp_path / "multirun/x", allow_code=True)
    assert list(rows.status) == ["complete"]


def test_optimizer_config_without_lr_is_refused_with_the_fix(tmp_path):
    (tmp_path / "optimizer").mkdir()
    (tmp_path / "optimizer/nadam.yaml").write_text("_target_: torch.optim.NAdam\n")
    with pytest.raises(mnist_sweep.UserError, match=r"optimizer=nadam: .*`lr: 0.001`"):
        mnist_sweep.prepare_trial(["--config-dir", str(tmp_path), "optimizer=nadam"])
