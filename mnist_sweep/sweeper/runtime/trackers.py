"""`hydra.sweeper.trackers`: callbacks that log each epoch to TensorBoard or MLflow."""

import os
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from mnist_sweep.messages import UserError
from mnist_sweep.report.formatting import format_settings
from mnist_sweep.spec.fields import format_value
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.runtime.callbacks import Callback


class TensorBoardTracker(Callback):
    """Writes a run for each trial under `tensorboard/` in the sweep's directory."""

    def __init__(self, swept_keys: Sequence[str]) -> None:
        self._swept_keys = swept_keys
        self._writers: dict[str, Any] = {}

    def on_sweep_start(self, store: SweepStore) -> None:
        self._directory = store.root / "tensorboard"

    def on_epoch_end(self, record: TrialRecord, metrics: Mapping[str, float]) -> None:
        self._add_scalars(record, metrics, int(metrics["epoch"]))

    def on_trial_end(self, record: TrialRecord) -> None:
        self._add_scalars(record, _get_final_metrics(record), len(record.history))
        self._writers.pop(record.id).close()

    def on_sweep_end(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def _add_scalars(self, record: TrialRecord, metrics: Mapping[str, float], epoch: int) -> None:
        from tensorboard.summary import Writer

        if record.id not in self._writers:
            label = format_settings(record.settings, self._swept_keys)
            name = "".join(char if char.isalnum() or char in "=.-" else "_" for char in label)
            self._writers[record.id] = Writer(str(self._directory / f"{record.id}_{name[:100]}"))
        for name, value in metrics.items():
            if name != "epoch":
                self._writers[record.id].add_scalar(name, value, epoch)


class MlflowTracker(Callback):
    """Logs a run for each trial to `MLFLOW_TRACKING_URI`, or to `mlflow.db` in the directory."""

    def __init__(self, swept_keys: Sequence[str]) -> None:
        self._swept_keys = swept_keys
        self._run_ids: dict[str, str] = {}  # by trial id

    def on_sweep_start(self, store: SweepStore) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        from mlflow import MlflowClient

        root = store.root.resolve()
        uri = os.environ.get("MLFLOW_TRACKING_URI")
        self._client = MlflowClient(uri or f"sqlite:///{(root / 'mlflow.db').as_posix()}")
        if experiment := self._client.get_experiment_by_name(root.name):
            self._experiment_id = experiment.experiment_id
        else:
            artifact_location = None if uri else (root / "mlflow").as_uri()
            self._experiment_id = self._client.create_experiment(root.name, artifact_location)

    def on_trial_start(self, record: TrialRecord) -> None:
        from mlflow.entities import Param

        name = format_settings(record.settings, self._swept_keys) or record.id
        run = self._client.create_run(self._experiment_id, tags={"trial": record.id}, run_name=name)
        self._run_ids[record.id] = run.info.run_id
        params = [Param(key, format_value(value)) for key, value in record.settings.items()]
        self._client.log_batch(run.info.run_id, params=params)

    def on_epoch_end(self, record: TrialRecord, metrics: Mapping[str, float]) -> None:
        self._log_metrics(record, metrics, int(metrics["epoch"]))

    def on_trial_end(self, record: TrialRecord) -> None:
        self._log_metrics(record, _get_final_metrics(record), len(record.history))
        run_id = self._run_ids.pop(record.id)
        self._client.set_tag(run_id, "status", record.status)
        self._client.set_terminated(run_id, "FAILED" if record.status == "failed" else "FINISHED")

    def on_sweep_end(self) -> None:
        while self._run_ids:
            self._client.set_terminated(self._run_ids.popitem()[1], "KILLED")

    def _log_metrics(self, record: TrialRecord, metrics: Mapping[str, float], epoch: int) -> None:
        from mlflow.entities import Metric

        milliseconds = int(1000 * time.time())
        entries = [
            Metric(name, value, milliseconds, epoch)
            for name, value in metrics.items()
            if name != "epoch"
        ]
        self._client.log_batch(self._run_ids[record.id], metrics=entries)


# By the name of the option, which is also that of the package that it needs.
TRACKERS = {"tensorboard": TensorBoardTracker, "mlflow": MlflowTracker}


def create_trackers(names: Sequence[str], swept_keys: Sequence[str]) -> list[Callback]:
    for name in names:
        if not find_spec(name):
            raise UserError(f"hydra.sweeper.trackers={name}: needs the package; pip install {name}")
    return [TRACKERS[name](swept_keys) for name in names]


def _get_final_metrics(record: TrialRecord) -> dict[str, float]:
    """Return the metrics that no epoch has reported, such as those on the test set."""
    last_row = record.history[-1] if record.history else {}
    return {name: value for name, value in record.metrics.items() if name not in last_row}
