"""Keeps each trial's files in step with its training."""

import dataclasses
import time
import traceback
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.state import History, Status, TrainingResult, TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import Phase, TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.executors.tasks import TrialReport
from mnist_sweep.sweeper.runtime.grouping import move_to_device

CHECKPOINT_SECONDS = 15.0
WRITER_THREAD_COUNT = 8


@dataclass(eq=False)
class Job:
    """A trial that has started and not ended."""

    spec: TrialSpec
    record: TrialRecord
    until_epoch: int = 0
    prune_reason: str | None = None  # if not None, the trial is pruned at `until_epoch`
    reported_epoch: int = 0  # the last one that the callbacks have seen
    checkpoint_time: float = field(default_factory=time.monotonic)

    @property
    def is_fulfilled(self) -> bool:
        """Whether the record is what the scheduler asked for."""
        if self.record.status != "pending":
            return True
        has_reached_epoch = self.until_epoch <= len(self.record.history) < self.spec.epochs
        return has_reached_epoch and self.prune_reason is None

    @property
    def seconds_until_checkpoint(self) -> float:
        return self.checkpoint_time + CHECKPOINT_SECONDS - time.monotonic()

    @property
    def evaluates_test(self) -> bool:
        return self.record.phase != "search"

    @property
    def keeps_optimizer_state(self) -> bool:
        return self.spec.is_extendable and self.record.phase != "search"


class TrialManager:
    def __init__(
        self, store: SweepStore, device: str | None = None, trial_ids: Sequence[str] | None = None
    ) -> None:
        """Load the directory's records.

        Args:
            device: If given, replaces the device that the trials were planned for.
            trial_ids: If given, only these trials are loaded, as in a launcher's job.
        """
        self.store, self._device = store, device
        loaded = store.load_records() if trial_ids is None else map(store.load_record, trial_ids)
        self.records = {record.id: record for record in loaded if record}  # in planning order
        numbers = [record.number for record in self.records.values()]
        self._last_number = max([len(store.list_trial_ids()), *numbers])
        complete = [record for record in self.records.values() if record.status == "complete"]
        self._epoch_counts = sorted({record.config["epochs"] for record in complete}, reverse=True)
        self._verified_ids: set[str] = set()  # whose weights have been read and are intact
        self._evaluated_ids: set[str] = set()  # likewise, for their mistakes and predictions
        self._pending: dict[str, tuple[TrialRecord, TrialSpec]] = {}
        # Trials that train again. Their stored result stays until there is a new one.
        self._retrained_ids: set[str] = set()
        self.has_changes = False
        # What a search needs after each epoch. A trial from before a metric existed trains again.
        self.required_metrics: set[str] = set()

    def get_record(self, trial_id: str) -> TrialRecord:
        """Return the current record of a registered trial."""
        pending = self._pending.get(trial_id)
        return pending[0] if pending else self.records[trial_id]

    def has_intact_result(self, record: TrialRecord) -> bool:
        if record.status in ("pending", "failed") or self._lacks_metrics(record.history):
            return False
        if record.status == "diverged" or record.id in self._verified_ids:
            return True
        if self.store.has_weights(record.id):
            self._verified_ids.add(record.id)
        return record.id in self._verified_ids

    def lacks_evaluation(self, record: TrialRecord) -> bool:
        """Return whether a trial has its weights, but not its mistakes or predictions."""
        is_scored = record.status == "complete" and record.metrics.keys() & {"val_acc", "test_acc"}
        if not is_scored or record.id in self._evaluated_ids:
            return False
        if self.store.load_mistakes(record.id) and self.store.load_predictions(record.id):
            self._evaluated_ids.add(record.id)
            return False
        return self.has_intact_result(record)

    def _lacks_metrics(self, history: History) -> bool:
        return any(not self.required_metrics <= row.keys() for row in history[:1])

    def register_trial(self, spec: TrialSpec, phase: Phase) -> TrialRecord:
        """Return the stored record if it already serves `phase`, or else a pending one."""
        old = self.records.get(spec.id)
        if old and old.status != "pruned" and self.has_intact_result(old):
            if phase == "search" or old.phase != "search":
                return old
            if old.status == "diverged":
                return self._save_record(dataclasses.replace(old, phase=phase))
            if spec.early_stopping.kind == "none":
                # A candidate's weights lack only their test scores.
                state = TrainingState(self.store.load_weights(old.id), history=old.history)
                self.store.save_checkpoint(old.id, state)
        if self._device:
            spec = move_to_device(spec, self._device)
        has_checkpoint = old and self.store.load_checkpoint(old.id)
        if predecessor := old if has_checkpoint else self._copy_shorter_trial(spec):
            # The thread count and the engine affect the last bits.
            previous = predecessor.spec
            spec = dataclasses.replace(spec, threads=previous.threads)
            if spec.engine == "auto":
                spec = move_to_device(
                    dataclasses.replace(spec, engine=previous.engine), spec.device
                )
        if old and phase == "search":
            phase = old.phase  # a grid's trial keeps its phase, and is evaluated on the test set
        if old and old.status in ("complete", "pruned"):
            self._retrained_ids.add(spec.id)
        if old is None:
            self._last_number += 1
        number = old.number if old else self._last_number
        record = TrialRecord.create_pending(spec, number, phase)
        self._pending[spec.id] = record, spec
        return self._save_record(record)

    def _copy_shorter_trial(self, spec: TrialSpec) -> TrialRecord | None:
        """If this trial is complete with fewer epochs, copy its state as a checkpoint."""
        if not spec.is_extendable:
            return None
        for epochs in [count for count in self._epoch_counts if count < spec.epochs]:
            record = self.records.get(dataclasses.replace(spec, epochs=epochs).id)
            if (
                record
                and record.status == "complete"
                and (state := self.store.load_final_state(record))
            ):
                self.store.save_checkpoint(spec.id, state)
                return record
        return None

    def start_job(self, record: TrialRecord) -> Job:
        _, spec = self._pending.get(record.id) or (record, record.spec)
        return Job(spec, record)

    def load_checkpoint(self, job: Job) -> TrainingState | None:
        """Set the job back to its last checkpoint, and return that; None for the first epoch."""
        state = self.store.load_checkpoint(job.record.id)
        if state and self._lacks_metrics(state.history):
            state = None
        history = state.history if state else []
        job.record = dataclasses.replace(job.record, history=history)
        job.reported_epoch = max(job.reported_epoch, len(history))
        job.checkpoint_time = time.monotonic()
        return state

    def record_reports(self, reports: Mapping[Job, TrialReport]) -> None:
        """Record a group's reports. Checksums and writes release the interpreter lock."""
        if sum(report.state is not None for report in reports.values()) > 1:
            with ThreadPoolExecutor(WRITER_THREAD_COUNT) as threads:
                list(threads.map(self.record_report, reports, reports.values()))
        else:
            for job, report in reports.items():
                self.record_report(job, report)

    def record_report(self, job: Job, report: TrialReport) -> None:
        """Update the job's record from a worker's report, and store any state that it carries."""
        result, state = report.result, report.state
        assert result
        history = state.history if state else job.record.history + report.new_history
        job.record = job.record.apply_result(result, history)
        if state is None:
            return
        if result.status == "complete":
            self.store.save_weights(job.record.id, state.weights)
            if result.predictions:
                self.store.save_mistakes(job.record.id, result.mistakes)
                self.store.save_predictions(job.record.id, result.predictions)
            # A promoted candidate trains no epoch here, and has no optimizer state.
            if job.keeps_optimizer_state and report.new_history:
                self.store.save_optimizer_state(job.record.id, state)
            self._end_job(job, "complete", "")
        elif result.status == "diverged":
            epoch = min(len(history) + 1, job.spec.epochs)
            self._end_job(job, "diverged", f"the loss was not finite in epoch {epoch}")
        elif job.prune_reason is not None and len(history) >= job.until_epoch:
            self.store.save_weights(job.record.id, state.weights)
            self._end_job(job, "pruned", job.prune_reason)
        else:
            self.store.save_checkpoint(job.record.id, state)
            self._save_record(dataclasses.replace(job.record, metrics={}))
            job.checkpoint_time = time.monotonic()

    def record_failure(self, job: Job, error: BaseException) -> None:
        worker_traceback = getattr(error, "__notes__", None)
        text = "".join(worker_traceback or traceback.format_exception(error))
        self.store.save_traceback(job.record.id, text)
        job.record = dataclasses.replace(job.record, metrics={})
        self._end_job(job, "failed", (str(error).strip() or type(error).__name__).splitlines()[0])

    def reload_record(self, job: Job) -> None:
        """Read the record that another process has written for the job."""
        job.record = self.store.load_record(job.record.id) or job.record
        self.has_changes = True
        if job.record.id in self._retrained_ids and job.record.status in ("pending", "failed"):
            self.store.save_record(self.records[job.record.id])  # keep the earlier result
        else:
            self.records[job.record.id] = job.record
            self._retrained_ids.discard(job.record.id)
        if job.record.status != "pending":
            self._pending.pop(job.record.id, None)

    def reload_records(self) -> None:
        """Read the records that other processes have written."""
        self.records = {record.id: record for record in self.store.load_records()}
        self.has_changes = True

    def save_missing_evaluation(self, trial_id: str, result: TrainingResult) -> None:
        self.has_changes = True
        if not self.store.load_mistakes(trial_id):
            self.store.save_mistakes(trial_id, result.mistakes)
        if not self.store.load_predictions(trial_id):
            self.store.save_predictions(trial_id, result.predictions)

    def update_class_names(self, infos: Iterable[DataInfo]) -> None:
        """Renaming a class changes no trial id, so stored trials take the data's current names."""
        classes = {info.fingerprint: info.classes for info in infos}
        for record in list(self.records.values()):
            names = classes.get(record.data.fingerprint, record.data.classes)
            if names != record.data.classes:
                data = encode(dataclasses.replace(record.data, classes=names))
                self._save_record(
                    dataclasses.replace(record, config=record.config | {"data": data})
                )

    def remove_superseded_attempts(self) -> None:
        """No command retries a trial of replaced code or data, so remove those with no result."""
        records = list(self.records.values())
        superseded_ids = self.store.find_superseded(records)
        for record in records:
            is_empty = record.status == "failed" or (
                record.status == "pending" and not record.history
            )
            if is_empty and record.id in superseded_ids:
                self.store.remove_trial(record.id)
                del self.records[record.id]

    def _end_job(self, job: Job, status: Status, message: str) -> None:
        job.record = self._save_record(
            dataclasses.replace(job.record, status=status, message=message)
        )
        self._pending.pop(job.record.id, None)

    def _save_record(self, record: TrialRecord) -> TrialRecord:
        if record.id not in self._retrained_ids or record.status not in ("pending", "failed"):
            self.store.save_record(record)
            self.has_changes = True
            self._retrained_ids.discard(record.id)
            self.records[record.id] = record
        return record
