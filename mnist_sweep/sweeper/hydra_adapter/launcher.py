"""Trains through one of Hydra's launchers, such as joblib or submitit. A trial is one job."""

import contextlib
import functools
import os
import sys
from pathlib import Path

import loky
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.job_config import activate_config, compose_job_config
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.runtime.execution import train_in_process
from mnist_sweep.sweeper.runtime.trial_manager import Job, TrialManager


class LauncherDispatcher:
    """Launches all the jobs that are ready as one batch, and waits for the whole batch."""

    can_prune = False

    def __init__(
        self,
        run_config: RunConfig,
        composer: Composer,
        head: DictConfig,
        context: HydraContext,
        manager: TrialManager,
    ) -> None:
        self.worker_count = run_config.executor.n_jobs or loky.cpu_count()  # a search's batch size
        self._manager, root = manager, manager.store.root.resolve()
        self._config = compose_job_config(composer, head, root)
        self._launcher = Plugins.instance().instantiate_launcher(
            context, functools.partial(_train_job, root), self._config
        )
        self._batch: list[Job] = []
        self._launched_count = 0

    def has_capacity(self) -> bool:
        return True

    def submit(self, job: Job) -> None:
        self._manager.store.save_record(job.record)  # the job reads its trial from there
        self._batch.append(job)

    def flush(self) -> None:
        """Launchers block, so the batch starts in `collect_updates`."""

    def collect_updates(self) -> list[Job]:
        batch, self._batch = self._batch, []
        task_overrides = self._config.hydra.overrides.task
        job_overrides = [[*task_overrides, f"+trial='{job.record.id}'"] for job in batch]
        error: Exception = RuntimeError("its job ended without a result")
        try:
            # submitit pickles the active config into `jobs/`.
            with activate_config(self._config), contextlib.redirect_stdout(sys.stderr):
                self._launcher.launch(job_overrides, self._launched_count)
        except Exception as launch_error:
            error = launch_error
        self._launched_count += len(batch)
        for job in batch:
            self._manager.reload_record(job)
            if job.record.status == "pending":
                self._manager.record_failure(job, error)
        return batch


def _train_job(root: Path, config: DictConfig) -> None:
    # Consecutive jobs take different GPUs.
    os.environ["MNIST_SWEEP_WORKER"] = str(HydraConfig.get().job.num)
    store = SweepStore(root)
    record = store.load_record(config.trial)
    assert record
    try:
        train_in_process(TrialManager(store, trial_ids=[record.id]), record)
    finally:
        del os.environ["MNIST_SWEEP_WORKER"]  # a launcher may run its jobs in the driver
