"""Runs our sweeper, on its own workers or through a Hydra launcher."""

import functools
from collections.abc import Sequence

from hydra.types import HydraContext
from omegaconf import DictConfig

from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.job_callbacks import JobCallbackAdapter
from mnist_sweep.sweeper.hydra_adapter.launcher import LauncherDispatcher
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.sweeper.runtime.output_writer import SweepResult
from mnist_sweep.sweeper.session import run_sweep


def run_own_sweeper(
    run_config: RunConfig,
    composer: Composer,
    head: DictConfig,
    context: HydraContext,
    callbacks: Sequence[Callback] = (),
) -> SweepResult:
    if run_config.launcher != "basic":  # Hydra calls the job callbacks in the launcher's jobs
        dispatcher = functools.partial(LauncherDispatcher, run_config, composer, head, context)
        return run_sweep(run_config, callbacks, dispatcher)
    if head.hydra.callbacks:
        callbacks = [
            *callbacks,
            JobCallbackAdapter(run_config.sweep_config, composer, head, context),
        ]
    return run_sweep(run_config, callbacks)
