import numpy as np
import pandas as pd
import pytest

from tests.specs import create_noise_dataset


def read_results(directory):
    return pd.read_csv(directory / "results.csv").sort_values(["optimizer", "seed"])


def test_a_sweep_with_the_triton_engine_matches_the_torch_engine(
    triton_device, run_command, tmp_path
):
    data = create_noise_dataset()
    np.savez(tmp_path / "noise.npz", x_train=data.images[:, 0], y_train=data.labels)
    grid = ["-m", "dataset=npz", "dataset.path=noise.npz", "optimizer=adam,sgd", "seed=0,1"]
    grid += ["model.hidden=[9]", "epochs=1", "hydra.sweeper.n_jobs=1"]
    run_command(tmp_path, *grid, "engine=triton", f"device={triton_device}", "hydra.sweep.dir=a")
    run_command(tmp_path, *grid, "engine=torch", "device=cpu", "hydra.sweep.dir=b")
    actual, expected = read_results(tmp_path / "a"), read_results(tmp_path / "b")
    assert list(actual["engine"]) == ["triton"] * 4
    assert list(actual["val_loss"]) == pytest.approx(list(expected["val_loss"]), rel=1e-4)
