"""Trains one `SweepConfig` in an open directory. Running and resuming both come here."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.sweeper.executors import tasks
from mnist_sweep.sweeper.executors.base import WorkerDiedError
from mnist_sweep.sweeper.executors.inline import InlinePool
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.validation import get_candidate_budget
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.sweeper.runtime.dispatcher import PoolDispatcher
from mnist_sweep.sweeper.runtime.driver import Dispatcher, Driver
from mnist_sweep.sweeper.runtime.failure_policy import FailurePolicy
from mnist_sweep.sweeper.runtime.grouping import MAX_GROUP_SIZE
from mnist_sweep.sweeper.runtime.progress import create_progress_display
from mnist_sweep.sweeper.runtime.resources import Resources
from mnist_sweep.sweeper.runtime.trial_manager import TrialManager
from mnist_sweep.sweeper.schedulers.base import Scheduler
from mnist_sweep.sweeper.schedulers.grid import GridScheduler
from mnist_sweep.sweeper.schedulers.replication import ReplicationScheduler, SeedPlanner

MIN_SEARCH_WAVES = 4  # of candidates in a group, so that the sampler learns between them

type DispatcherFactory = Callable[[TrialManager], Dispatcher]


@dataclass
class Execution:
    config: SweepConfig
    specs: list[TrialSpec]  # a grid's trials, or examples of a search's
    resources: Resources
    manager: TrialManager
    search_numbers: set[int] = field(default_factory=set)  # of the logs that have been continued

    def execute_plan(
        self, callbacks: Sequence[Callback], create_dispatcher: DispatcherFactory | None = None
    ) -> bool:
        """Train what the directory lacks. Return whether every trial has ended without failing."""
        resources = self.resources
        if create_dispatcher:
            dispatcher = create_dispatcher(self.manager)
        else:
            dispatcher = PoolDispatcher(
                resources.pool,
                self.manager,
                resources.estimate_resources,
                resources.get_memory_limit,
            )
        scheduler = self._create_scheduler(dispatcher)
        if scheduler is None:
            return True
        callbacks = [
            create_progress_display(self.config.swept_keys, self.config.options.ranking_metric),
            *callbacks,
        ]
        policy = FailurePolicy(self.config.options.max_failure_rate)
        return Driver(scheduler, dispatcher, self.manager, policy, callbacks).run_scheduler()

    def _create_scheduler(self, dispatcher: Dispatcher) -> Scheduler | None:
        """Return None for a search that a newer command has continued, with its own ranges."""
        config, options, manager = self.config, self.config.options, self.manager
        manager.required_metrics = set()
        if options.auto_seeds and not config.is_search:
            seeds = range(options.max_seeds)
            return ReplicationScheduler(self.specs, "grid", seeds, self._create_seed_planner(), [])
        if not config.is_search:
            return GridScheduler(self.specs, "grid", [])
        from mnist_sweep.sweeper.schedulers.candidates import select_log
        from mnist_sweep.sweeper.schedulers.search import SearchLimits, SearchScheduler

        manager.required_metrics = {name for name in options.metric if get_metric(name).split}
        stored_logs = manager.store.load_searches()
        log = select_log(config, stored_logs)
        if log.number in self.search_numbers:
            return None
        if not self.search_numbers:  # `resume` takes the newest command first
            others = [other.recency for other in stored_logs if other.number != log.number]
            log.recency = max(others, default=-1) + 1
        self.search_numbers.add(log.number)
        if stored_logs and log.number not in {stored.number for stored in stored_logs}:
            print_notice("This search differs from the directory's earlier ones, so it is new.")
        records = filter(manager.has_intact_result, manager.records.values())
        limits = SearchLimits(
            self._count_parallel_candidates(dispatcher),
            dispatcher.can_prune,
            self.resources.fits_in_memory if dispatcher.can_prune else lambda spec: True,
        )
        finished = {record.id: record for record in records}
        planner, root = self._create_seed_planner(), self.manager.store.root
        return SearchScheduler(config, log, finished, limits, planner, root)

    def _count_parallel_candidates(self, dispatcher: Dispatcher) -> int:
        worker_count = dispatcher.worker_count
        if self.config.is_sequential:
            return 1
        if not dispatcher.can_prune:
            return worker_count
        # With two for each worker, one trains while the driver asks the pruner about the other.
        count = 2 * worker_count if worker_count > 1 else 1
        if self.resources.estimate_resources(self.specs[0]).group_key is not None:
            wave_size = get_candidate_budget(self.config) // MIN_SEARCH_WAVES
            count = max(count, min(wave_size, worker_count * MAX_GROUP_SIZE))
        return count

    def _create_seed_planner(self) -> SeedPlanner:
        options, store = self.config.options, self.manager.store
        load_predictions = functools.cache(lambda trial_id: store.load_predictions(trial_id, "val"))

        def plan_round(settings: Mapping[str, Sequence[TrialRecord]]) -> Mapping[str, int]:
            from mnist_sweep.analysis.stopping import StoppingRule, plan_seed_counts

            rule = StoppingRule(options.min_difference, options.max_seeds)
            return plan_seed_counts(rule, options.ranking_metric, settings, load_predictions)

        return plan_round

    def restore_evaluations(self) -> None:
        """Compute the missing mistakes and predictions of the trials on this sweep's data.

        Only the user code that this sweep runs anyway is run.
        """
        datasets = {spec.info.split_id: spec.dataset for spec in self.specs}
        records = [
            record
            for record in self.manager.records.values()
            if record.data.split_id in datasets
            and self.manager.lacks_evaluation(record)
            and record.spec.custom_sources.items() <= self.config.sources.items()
        ]
        if records:
            print_notice(
                f"Computing the per-image results of {format_count(len(records), 'trial')}."
            )
        for record in records:
            dataset = datasets[record.data.split_id]
            spec = dataclasses.replace(record.spec, dataset=dataset, device="cpu", engine="auto")
            weights = self.manager.store.load_weights(record.id)
            state = TrainingState(weights, history=record.history)
            try:
                result = self.resources.run_locally(
                    tasks.evaluate_trial, spec, state, record.metrics
                )
            except (UserError, WorkerDiedError) as error:
                print_notice(f"Some trials still lack their per-image results: {error}")
                return
            self.manager.save_missing_evaluation(record.id, result)


def train_in_process(manager: TrialManager, record: TrialRecord) -> TrialRecord:
    """Train a registered trial to its end, as a launcher's job does, and return its record."""
    if record.status != "pending":
        return record
    job, dispatcher = manager.start_job(record), PoolDispatcher(InlinePool(), manager)
    job.until_epoch = job.spec.epochs
    dispatcher.submit(job)
    while not job.is_fulfilled:
        dispatcher.flush()
        dispatcher.collect_updates()
    return job.record
