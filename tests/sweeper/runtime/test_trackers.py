import pytest

from mnist_sweep.sweeper.runtime.trackers import create_trackers
from tests.sweeper.scripted import run_scripted

GRID = "lr=0.01,0.1 epochs=2"
EXPECTED_CURVES = {"lr=0.01": [(1, 0.8), (2, 0.85)], "lr=0.1": [(1, 0.75), (2, 0.8)]}


def round_curve(points):
    return [(step, round(value, 5)) for step, value in points]


def test_tensorboard_reads_a_curve_for_each_trial(resolve_command, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    run_scripted(resolve_command(GRID), tmp_path, None, create_trackers(["tensorboard"], ["lr"]))
    curves = {}
    for directory in (tmp_path / "tensorboard").iterdir():
        events = EventAccumulator(str(directory)).Reload().Tensors("val_acc")
        points = [(event.step, float(make_ndarray(event.tensor_proto))) for event in events]
        curves[directory.name.partition("_")[2]] = round_curve(points)
    assert curves == EXPECTED_CURVES


@pytest.mark.integration
def test_mlflow_reads_a_finished_run_for_each_trial(resolve_command, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    run_scripted(resolve_command(GRID), tmp_path, None, create_trackers(["mlflow"], ["lr"]))
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    curves = {}
    for run in client.search_runs(client.get_experiment_by_name(tmp_path.name).experiment_id):
        assert (run.info.status, run.data.params["optimizer"]) == ("FINISHED", "adam")
        history = client.get_metric_history(run.info.run_id, "val_acc")
        curves[run.info.run_name] = round_curve((entry.step, entry.value) for entry in history)
    assert curves == EXPECTED_CURVES
