import dataclasses

import pytest

from mnist_sweep.cli import dispatch_command
from mnist_sweep.messages import UserError
from tests.report.simulation import DIGITS, SimulatedTrial, simulate_grid, write_sweep


def run_plot(*arguments):
    assert dispatch_command(["plot", *map(str, arguments)]) == 0


@pytest.mark.integration
def test_a_real_search_gets_its_own_figures(tmp_path, sweep_in):
    space = ["lr=tag(log,interval(1e-3,1e-2))", "model.width=int(interval(4,16))", "epochs=1"]
    options = ["n_trials=10", "metric=[val_acc,parameters]", "confirm_seeds=2", "n_jobs=1"]
    sweep_in(tmp_path, *space, *(f"hydra.sweeper.{option}" for option in options))
    run_plot(tmp_path)
    names = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert names >= {"front", "progress", "keys", "importances", "loss", "confusion", "mistakes"}


def test_the_options_reach_the_figures(tmp_path):
    values = {"optimizer": ["adam", "sgd"], "lr": [0.1, 0.01], "batch_size": [16, 64]}
    write_sweep(tmp_path, simulate_grid(values, seed_count=1))
    options = "--where batch_size=16 --metric val_loss --x optimizer --color lr --format svg"
    run_plot(tmp_path, *options.split())
    svg = (tmp_path / "figures/result.svg").read_text()
    assert "Validation loss by optimizer and learning rate" in svg
    assert "learning rate 0.01" in svg


def test_the_output_directory_is_created_and_gets_the_requested_format(tmp_path):
    write_sweep(tmp_path / "sweep", [SimulatedTrial("failed", {})])
    run_plot(tmp_path / "sweep", "-o", tmp_path / "new/directory", "--format", "pdf")
    (path,) = (tmp_path / "new/directory").iterdir()
    assert path.read_bytes().startswith(b"%PDF")


def test_the_figures_of_two_data_sets_do_not_overwrite_each_other(tmp_path):
    other_data = dataclasses.replace(DIGITS, fingerprint="1" * 16)
    write_sweep(tmp_path, [SimulatedTrial("failed", {}, data) for data in (DIGITS, other_data)])
    run_plot(tmp_path)
    assert {path.name for path in tmp_path.glob("figures/*")} == {"nothing.png", "nothing_2.png"}


def test_a_symlink_in_a_sweep_directory_is_not_written_through(tmp_path):
    write_sweep(tmp_path / "sweep", [SimulatedTrial(0.9, {})])
    (tmp_path / "sweep/figures").symlink_to(tmp_path)
    with pytest.raises(UserError, match="link"):
        run_plot(tmp_path / "sweep")
