"""Determines a run's trials, threads, device and workers before anything is trained."""

import dataclasses
from dataclasses import dataclass

import loky

from mnist_sweep.data.load import load_trial_data
from mnist_sweep.spec.codec import decode
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.sweeper.plan import validation
from mnist_sweep.sweeper.plan.options import MAX_TRIALS, ExecutorConfig
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.sweeper.runtime.execution import Execution
from mnist_sweep.sweeper.runtime.grouping import move_to_device
from mnist_sweep.sweeper.runtime.resources import Resources


def create_resources(
    config: SweepConfig, executor: ExecutorConfig, environment: dict[str, str] | None = None
) -> Resources:
    example = config.space.build_spec(next(config.space.iter_corners()))
    trial_count = _count_trials(config, int(min(config.space.size, MAX_TRIALS)))
    return Resources(executor, example, trial_count * (example.folds or 1), environment)


def _count_trials(config: SweepConfig, cell_count: int) -> int:
    """Return how many trials can be ready at once, not counting folds."""
    if config.is_search:
        seed_count = len(validation.get_search_seeds(config.space))
        return validation.get_candidate_budget(config) * seed_count
    return cell_count * (config.options.max_seeds if config.options.auto_seeds else 1)


def plan_new_trials(
    run_config: RunConfig, resources: Resources, previous: dict[str, object] | None
) -> list[TrialSpec]:
    """Check the space, and resolve `threads=auto` and `device=auto` as `previous` did, if given."""
    config = run_config.sweep_config
    config.space.check_keys_have_effect(lambda point: config.build_spec(point).id)
    specs = config.build_specs()
    if config.is_search:
        validation.check_shared_split(config)
    if config.is_search and run_config.sweeper == "mnist_sweep":
        from mnist_sweep.sweeper.schedulers import samplers

        samplers.create_sampler(config.options.sampler, budget=1)
        samplers.create_pruner(config.options.pruner)
    config.is_sequential = run_config.executor.n_jobs == 1
    earlier = decode(SweepConfig, previous) if previous else None
    threads = max(loky.cpu_count() // _count_trials(config, len(specs)), 1)
    config.threads = earlier.threads if earlier else threads
    if run_config.uses_own_workers:
        config.auto_device = resources.select_device_type(
            specs, _count_trials(config, len(specs)), earlier.auto_device if earlier else None
        )
    if config.threads > 1:
        specs = config.build_specs()
    elif config.auto_device:
        specs = [_replace_auto_device(spec, config.auto_device) for spec in specs]
    resources.allocate_workers(specs)
    return specs


def plan_resumed_trials(
    config: SweepConfig, resources: Resources, device: str | None
) -> list[TrialSpec]:
    """Return the trials of a stored command: on `device`, or where they began if that exists."""
    previous_device, config.auto_device = config.auto_device, None
    specs = config.build_specs()
    if device:
        config.auto_device = device
        specs = [move_to_device(spec, device) for spec in specs]
    else:
        trial_count = _count_trials(config, len(specs))
        config.auto_device = resources.select_device_type(specs, trial_count, previous_device)
        specs = [_replace_auto_device(spec, config.auto_device) for spec in specs]
    resources.allocate_workers(specs)
    return specs


def _replace_auto_device(spec: TrialSpec, device: str) -> TrialSpec:
    return dataclasses.replace(spec, device=device) if spec.device == "auto" else spec


@dataclass
class DeferredValidation(Callback):
    """Checks data, devices and code at the first trial: a finished sweep needs none of them."""

    execution: Execution
    is_checked: bool = False

    def on_trial_start(self, record: TrialRecord) -> None:
        if self.is_checked:
            return
        self.is_checked, specs = True, self.execution.specs
        for dataset, fingerprint in {(spec.dataset, spec.info.fingerprint) for spec in specs}:
            load_trial_data(dataset, fingerprint)
        self.execution.resources.check_trainable(specs)
