"""Assigns jobs to the workers of a pool. A trial stays with its worker until it ends."""

import contextlib
import math
import queue
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from mnist_sweep.messages import print_notice
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors import tasks
from mnist_sweep.sweeper.executors.base import WorkerLostError, WorkerPool
from mnist_sweep.sweeper.executors.tasks import TrialCommand, TrialReport, TrialSetup
from mnist_sweep.sweeper.runtime.grouping import (
    MAX_GROUP_SIZE,
    ResourceEstimate,
    estimate_resources,
)
from mnist_sweep.sweeper.runtime.trial_manager import Job, TrialManager

REPORT_SECONDS = 2.0  # a worker reports after the epoch in which this time runs out
MAX_QUEUED_TRIALS = 4  # on a worker, if they are short: it need not wait while results are stored
MAX_RESTARTS = 3  # of one trial since its last checkpoint, on hosts that were lost
MEMORY_FRACTION = 0.8  # of a device's memory, for the trials on it


@dataclass(eq=False)
class _Worker:
    index: int
    active: set["_Assignment"] = field(default_factory=set)  # queued, or in a task
    queued: dict[Hashable, list["_Assignment"]] = field(default_factory=lambda: defaultdict(list))
    busy_groups: set[Hashable] = field(default_factory=set)  # those with a task in flight
    capacity: int = MAX_GROUP_SIZE  # halved when the device runs out of memory
    startup: Future[Any] | None = None


@dataclass(eq=False)
class _Assignment:
    job: Job
    estimate: ResourceEstimate
    worker: _Worker | None = None
    is_loaded: bool = False  # whether the worker has been sent the trial's state
    must_train_alone: bool = False
    restart_count: int = 0

    @property
    def is_grouped(self) -> bool:
        return self.estimate.group_key is not None and not self.must_train_alone

    @property
    def group_key(self) -> Hashable:
        return self.estimate.group_key if self.is_grouped else self.job.record.id

    @property
    def remaining_seconds(self) -> float:
        history = self.job.record.history
        seconds = history[-1]["seconds"] if history else self.estimate.seconds_per_epoch
        return seconds * (self.job.until_epoch - len(history))


class PoolDispatcher:
    can_prune = True

    def __init__(
        self,
        pool: WorkerPool,
        manager: TrialManager,
        estimate_resources: Callable[[TrialSpec], ResourceEstimate] = estimate_resources,
        get_memory_limit: Callable[[int], tuple[str, float]] = lambda index: ("any", math.inf),
    ) -> None:
        """`get_memory_limit` returns a worker's device, and the bytes that the device has."""
        self.worker_count = pool.size
        self._pool, self._manager = pool, manager
        self._estimate_resources, self._get_memory_limit = estimate_resources, get_memory_limit
        self._workers = [_Worker(index) for index in range(pool.size)]
        self._assignments: dict[Job, _Assignment] = {}
        self._backlog: deque[_Assignment] = deque()  # waiting for a worker or for memory
        self._used_memory: dict[str, int] = defaultdict(int)  # by device
        self._tasks: dict[Future[Any], tuple[_Worker, list[_Assignment]]] = {}
        self._finished_tasks: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._has_warned_of_memory = False

    def has_capacity(self) -> bool:
        return not self._backlog and any(map(_has_capacity, self._workers))

    def submit(self, job: Job) -> None:
        if job not in self._assignments:
            self._assignments[job] = _Assignment(job, self._estimate_resources(job.spec))
        assignment = self._assignments[job]
        if assignment.worker:
            _enqueue_assignment(assignment, assignment.worker)
        else:
            self._backlog.append(assignment)
            self._assign_backlog()

    def flush(self) -> None:
        self._assign_backlog()
        for worker in self._workers:
            for group_key in [key for key in worker.queued if key not in worker.busy_groups]:
                self._start_task(worker, group_key)

    def collect_updates(self) -> list[Job]:
        future = self._wait_for_task()
        if future not in self._tasks:  # a worker has started
            return []
        worker, assignments = self._tasks.pop(future)
        worker.busy_groups.remove(assignments[0].group_key)
        error = future.exception()
        replies = {} if error else future.result()
        jobs = [assignment.job for assignment in assignments]
        reports = {job: replies.get(job.record.id) or TrialReport(error=error) for job in jobs}
        self._manager.record_reports({job: each for job, each in reports.items() if each.result})
        updated_jobs, active_count = [], len(worker.active)
        for assignment in assignments:
            worker.active.remove(assignment)
            report = reports[assignment.job]
            neighbor_count = len(assignments) - 1
            if report.is_out_of_memory and active_count > 1:
                worker.capacity = min(worker.capacity, active_count // 2)
                neighbor_count = active_count - 1
            if self._apply_report(assignment, report, neighbor_count):
                updated_jobs.append(assignment.job)
        self._assign_backlog()
        return updated_jobs

    def _wait_for_task(self) -> Future[Any]:
        while True:  # on Windows, Ctrl-C does not interrupt a wait that has no timeout
            with contextlib.suppress(queue.Empty):
                return self._finished_tasks.get(timeout=1)

    def _apply_report(
        self, assignment: _Assignment, report: TrialReport, neighbor_count: int
    ) -> bool:
        """Return whether the job's record has changed. If not, the job starts again."""
        job, worker = assignment.job, assignment.worker
        assert worker
        if report.error and not _prepare_retry(assignment, report, neighbor_count):
            self._manager.record_failure(job, report.error)
        elif not report.result:
            self._unassign_worker(assignment)
            self._backlog.appendleft(assignment)
            return False
        if report.state:
            assignment.restart_count = 0
        if job.record.status != "pending":
            self._unassign_worker(assignment)
            del self._assignments[job]
        elif not job.is_fulfilled:
            _enqueue_assignment(assignment, worker)
        return True

    def _assign_backlog(self) -> None:
        while self._backlog and (worker := self._select_worker(self._backlog[0])):
            assignment = self._backlog.popleft()
            assignment.worker = worker
            device, _ = self._get_memory_limit(worker.index)
            self._used_memory[device] += assignment.estimate.memory
            _enqueue_assignment(assignment, worker)

    def _unassign_worker(self, assignment: _Assignment) -> None:
        assert assignment.worker
        device, _ = self._get_memory_limit(assignment.worker.index)
        self._used_memory[device] -= assignment.estimate.memory
        assignment.worker, assignment.is_loaded = None, False

    def _select_worker(self, assignment: _Assignment) -> _Worker | None:
        is_any_active = any(worker.active for worker in self._workers)
        for worker in sorted(
            filter(_has_capacity, self._workers), key=lambda each: len(each.active)
        ):
            device, limit = self._get_memory_limit(worker.index)
            required = self._used_memory[device] + assignment.estimate.memory
            if is_any_active and required > MEMORY_FRACTION * limit:
                if not worker.active and not self._has_warned_of_memory:
                    print_notice("Running fewer trials at once, so that they fit in memory.")
                    self._has_warned_of_memory = True
            elif self._is_started(worker):
                return worker
        return None

    def _is_started(self, worker: _Worker) -> bool:
        startup = self._pool.wait_for_worker(worker.index)
        if startup and startup is not worker.startup:
            worker.startup = startup
            startup.add_done_callback(self._finished_tasks.put)
        return startup is None

    def _start_task(self, worker: _Worker, group_key: Hashable) -> None:
        assignments = worker.queued.pop(group_key)
        commands = list(map(self._build_command, assignments))
        has_new_trial = any(command.setup for command in commands)
        data = self._pool.share_data(assignments[0].job.spec) if has_new_trial else None
        future = self._pool.submit(
            worker.index, tasks.run_commands, group_key, commands, data, REPORT_SECONDS
        )
        worker.busy_groups.add(group_key)
        self._tasks[future] = worker, assignments
        future.add_done_callback(self._finished_tasks.put)

    def _build_command(self, assignment: _Assignment) -> TrialCommand:
        job, setup = assignment.job, None
        if not assignment.is_loaded:
            state = self._manager.load_checkpoint(job)
            setup = TrialSetup(job.spec, state, job.evaluates_test, job.keeps_optimizer_state)
            assignment.is_loaded = True
        return TrialCommand(
            job.record.id,
            job.until_epoch,
            setup,
            checkpoint_seconds=job.seconds_until_checkpoint,
            release=job.prune_reason is not None,
        )


def _has_capacity(worker: _Worker) -> bool:
    if any(assignment.is_grouped for assignment in worker.active):
        return len(worker.active) < worker.capacity
    queued_seconds = sum(assignment.remaining_seconds for assignment in worker.active)
    has_slot = len(worker.active) < min(MAX_QUEUED_TRIALS, worker.capacity)
    return has_slot and queued_seconds < REPORT_SECONDS


def _enqueue_assignment(assignment: _Assignment, worker: _Worker) -> None:
    worker.active.add(assignment)
    worker.queued[assignment.group_key].append(assignment)


def _prepare_retry(assignment: _Assignment, report: TrialReport, neighbor_count: int) -> bool:
    """Return whether the error may not be the trial's own, so that it should start again."""
    if isinstance(report.error, WorkerLostError):
        assignment.restart_count += 1
        assignment.must_train_alone |= assignment.restart_count > 1
        return assignment.restart_count <= MAX_RESTARTS
    assignment.must_train_alone |= not report.is_out_of_memory
    return neighbor_count > 0
