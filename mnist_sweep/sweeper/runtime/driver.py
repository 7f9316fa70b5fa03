"""The loop that connects a scheduler to the workers, the store and the callbacks."""

import contextlib
from collections.abc import Sequence
from typing import Protocol

from mnist_sweep.messages import format_count, print_notice
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.sweeper.runtime.failure_policy import FailurePolicy
from mnist_sweep.sweeper.runtime.trial_manager import Job, TrialManager
from mnist_sweep.sweeper.schedulers.base import (
    Notice,
    Scheduler,
    SearchChanged,
    TrialRequest,
    TrialsPlanned,
)


class Dispatcher(Protocol):
    """Runs jobs: on a pool of workers, or through one of Hydra's launchers."""

    can_prune: bool  # False if a trial always runs to its end
    worker_count: int

    def has_capacity(self) -> bool:
        """Return whether a new trial should be submitted now."""

    def submit(self, job: Job) -> None:
        """Queue a job, to run until `job.is_fulfilled`."""

    def flush(self) -> None:
        """Start the queued jobs for which there are resources."""

    def collect_updates(self) -> list[Job]:
        """Wait for the next report. Return the jobs whose records it has updated, maybe none."""


class Driver:
    """Runs one scheduler to its end."""

    def __init__(
        self,
        scheduler: Scheduler,
        dispatcher: Dispatcher,
        manager: TrialManager,
        failure_policy: FailurePolicy,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._scheduler, self._dispatcher, self._manager = scheduler, dispatcher, manager
        self._failure_policy, self._callbacks = failure_policy, callbacks
        self._jobs: dict[str, Job] = {}  # the trials that have started and not ended
        self._open_request_count = 0
        self._reused_count = 0

    def run_scheduler(self) -> bool:
        """Return whether every trial has ended, and none has failed."""
        with contextlib.ExitStack() as started_callbacks:
            for callback in self._callbacks:
                callback.on_sweep_start(self._manager.store)
                started_callbacks.callback(callback.on_sweep_end)
            return self._run_loop()

    def _run_loop(self) -> bool:
        self._handle_events()
        while True:
            self._submit_requests()
            if not self._open_request_count:
                return self._scheduler.is_done() and not self._failure_policy.failed_count
            for job in self._dispatcher.collect_updates():
                self._handle_update(job)
            if reason := self._failure_policy.get_abort_reason():
                print_notice(reason)
                return False

    def _submit_requests(self) -> None:
        while True:
            request = self._scheduler.next_request(self._dispatcher.has_capacity())
            self._handle_events()
            if request is None:
                break
            self._submit_request(request)
        if self._open_request_count:
            self._dispatcher.flush()
            for callback in self._callbacks:
                callback.on_wait()

    def _submit_request(self, request: TrialRequest) -> None:
        trial_id = request.spec.id
        if trial_id not in self._jobs:
            record = self._manager.get_record(trial_id)
            if record.status != "pending":
                self._scheduler.handle_result(record)
                return
            self._jobs[trial_id] = self._manager.start_job(record)
            for callback in self._callbacks:
                callback.on_trial_start(record)
        job = self._jobs[trial_id]
        job.until_epoch, job.prune_reason = request.until_epoch, request.prune_reason
        if job.is_fulfilled:
            self._scheduler.handle_result(job.record)
        else:
            self._open_request_count += 1
            self._dispatcher.submit(job)

    def _handle_update(self, job: Job) -> None:
        record = job.record
        self._failure_policy.record_status(record.status)
        for row in record.history[job.reported_epoch :]:
            job.reported_epoch += 1
            for callback in self._callbacks:
                callback.on_epoch_end(record, row)
        if record.status != "pending":
            del self._jobs[record.id]
            for callback in self._callbacks:
                callback.on_trial_end(record)
        if job.is_fulfilled:
            self._open_request_count -= 1
            self._scheduler.handle_result(record)

    def _handle_events(self) -> None:
        if not self._scheduler.events:
            return
        for event in self._scheduler.events:
            match event:
                case Notice(text):
                    print_notice(text)
                case SearchChanged(log, None):
                    self._manager.store.save_search(log)
                case SearchChanged(log, candidate) if candidate:
                    self._manager.store.save_candidate(log, candidate)
                case TrialsPlanned():
                    self._register_trials(event)
        self._scheduler.events.clear()
        expected_count = self._scheduler.expected_trial_count
        trial_count = None if expected_count is None else expected_count - self._reused_count
        for callback in self._callbacks:
            callback.on_plan_change(trial_count)

    def _register_trials(self, event: TrialsPlanned) -> None:
        records = [self._manager.register_trial(spec, event.phase) for spec in event.specs]
        reused_count = sum(record.status != "pending" for record in records)
        self._reused_count += reused_count
        self._failure_policy.has_success |= reused_count > 0
        if reused_count and event.phase == "grid":
            total = format_count(len(records), "trial")
            print_notice(f"Already finished: {reused_count:,} of {total}.")
