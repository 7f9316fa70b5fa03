"""Runs one of Hydra's stock sweepers, with jobs that store their trials as our sweeper does."""

import contextlib
import functools
import statistics
import sys
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException, HydraException
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.job_config import activate_config, compose_job_config
from mnist_sweep.sweeper.hydra_adapter.overrides import parse_override, read_overrides
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.runtime.execution import train_in_process
from mnist_sweep.sweeper.runtime.output_writer import SweepResult
from mnist_sweep.sweeper.runtime.progress import format_outcome
from mnist_sweep.sweeper.runtime.trial_manager import TrialManager
from mnist_sweep.sweeper.session import open_session


def run_stock_sweeper(
    run_config: RunConfig,
    composer: Composer,
    head: DictConfig,
    context: HydraContext,
    lines: list[str],
) -> SweepResult:
    """Pass the job's overrides `lines` to the sweeper that `head` selects."""
    sweep_config = run_config.sweep_config
    keys = {parse_override(line).key_or_group for line in lines}
    if "dataset" in sweep_config.space.fixed.keys() - keys:  # implied, which Hydra cannot know
        lines = [f"dataset={sweep_config.space.fixed['dataset']}", *lines]
    with open_session(run_config) as (session, execution):
        execution.resources.shutdown()
        manager, root = execution.manager, execution.manager.store.root.resolve()
        if not sweep_config.is_search:
            for spec in execution.specs:
                manager.register_trial(spec, "grid")
        should_maximize = "maximize" in str(head.hydra.sweeper.get("direction"))
        task = functools.partial(_train_job, sweep_config, root, should_maximize)
        try:
            _run_jobs(head, compose_job_config(composer, head, root), context, task, lines)
        except (HydraException, ValueError) as error:
            reason = " ".join(str(error).splitlines()[:2])
            if isinstance(error, ConfigCompositionException):
                reason = f"{str(error).splitlines()[0]} Here a key must exist in every cell."
            raise UserError(f"hydra/sweeper={run_config.sweeper}: {reason}") from None
        manager.reload_records()
        manager.remove_superseded_attempts()
        is_trained = all(record.status != "failed" for record in manager.records.values())
        if is_trained:
            session.ended_runs.append(manager.store.manifest.runs[-1])
        return session.finish_run(is_trained)


def _run_jobs(
    head: DictConfig,
    job_config: DictConfig,
    context: HydraContext,
    task: TaskFunction,
    lines: list[str],
) -> None:
    """Construct the sweeper from `head`, which has the storage URL, and launch without it."""
    sweeper = Plugins.instance().instantiate_sweeper(
        hydra_context=context, task_function=task, config=head
    )
    with activate_config(job_config), contextlib.redirect_stdout(sys.stderr):
        sweeper.setup(hydra_context=context, task_function=task, config=job_config)
        sweeper.sweep(lines)


def _train_job(
    sweep_config: SweepConfig, root: Path, should_maximize: bool, config: DictConfig
) -> float:
    """Train one job, and return its validation accuracy; if that is minimized, its error."""
    point = read_overrides(HydraConfig.get().overrides.task).values
    specs = sweep_config.build_spec(sweep_config.space.fixed | point).expand_folds()
    manager = TrialManager(SweepStore(root), trial_ids=[spec.id for spec in specs])
    accuracies = []
    for spec in specs:
        record = train_in_process(manager, manager.register_trial(spec, "grid"))
        print_notice(f"trial {record.id}: {format_outcome(record)}")
        accuracies.append(record.metrics.get("val_acc", 0.0))
    accuracy = statistics.fmean(accuracies)
    return accuracy if should_maximize else 1 - accuracy
