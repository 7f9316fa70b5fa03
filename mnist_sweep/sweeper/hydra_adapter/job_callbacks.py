"""Calls Hydra's `on_job_start` and `on_job_end` for the trials that our own workers train."""

import copy
import functools
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.job_config import (
    activate_config,
    compose_job_config,
    update_job_config,
)
from mnist_sweep.sweeper.plan.command_line import format_override
from mnist_sweep.sweeper.plan.retraining import build_trial_template
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.train.loop import train_and_evaluate


class JobCallbackAdapter(Callback):
    def __init__(
        self, sweep_config: SweepConfig, composer: Composer, head: DictConfig, context: HydraContext
    ) -> None:
        self._sweep_config, self._composer, self._head = sweep_config, composer, head
        self._hydra_callbacks = context.callbacks
        self._running_configs: dict[str, DictConfig] = {}  # by trial id

    def on_sweep_start(self, store: SweepStore) -> None:
        self._base_config = compose_job_config(self._composer, self._head, store.root.resolve())

    def on_trial_start(self, record: TrialRecord) -> None:
        if record.id in self._running_configs:
            return
        config = self._running_configs[record.id] = self._build_config(record)
        Path(config.hydra.runtime.output_dir).mkdir(parents=True, exist_ok=True)
        task = functools.partial(train_and_evaluate, record.spec)
        with activate_config(config):
            self._hydra_callbacks.on_job_start(config, task_function=task)

    def on_trial_end(self, record: TrialRecord) -> None:
        self.on_trial_start(record)  # Hydra never ends a job that it has not started
        config = self._running_configs.pop(record.id)
        has_failed = record.status == "failed"
        job_return = JobReturn(
            overrides=list(config.hydra.overrides.task),
            cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
            hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
            working_dir=str(Path.cwd()),
            task_name=config.hydra.job.name,
            status=JobStatus.FAILED if has_failed else JobStatus.COMPLETED,
        )
        job_return.return_value = RuntimeError(record.message) if has_failed else record.metrics
        with activate_config(config):
            self._hydra_callbacks.on_job_end(config, job_return=job_return)

    def _build_config(self, record: TrialRecord) -> DictConfig:
        spec, fixed = record.spec, self._sweep_config.space.fixed
        swept_keys = (key for key in self._sweep_config.swept_keys if key in record.settings)
        values = fixed | {key: record.settings[key] for key in swept_keys}
        lines = [format_override(key, value) for key, value in values.items()]
        job_config = build_trial_template(spec)["config"]
        job_config |= {"device": spec.device, "name": fixed.get("name"), "trial": record.id}
        config = copy.deepcopy(self._base_config)
        update_job_config(config, job_config, spec.labels, lines)
        config.hydra.job.num = config.hydra.job.id = record.number
        config.hydra.runtime.output_dir = str(Path(config.hydra.sweep.dir, str(record.number)))
        return config
