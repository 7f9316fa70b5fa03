"""What workers run. A trial's state stays in its worker from one task to the next."""

import functools
import math
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.load import load_trial_data
from mnist_sweep.spec.state import History, TrainingResult, TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors.base import convert_error
from mnist_sweep.train.devices import resolve_trial_device
from mnist_sweep.train.evaluation import recompute_result
from mnist_sweep.train.group import TrialGroup


@dataclass(frozen=True)
class TrialSetup:
    spec: TrialSpec
    state: TrainingState | None  # None starts from the initial weights
    evaluate_test: bool
    keep_optimizer_state: bool  # in the state that the last report carries


@dataclass(frozen=True)
class TrialCommand:
    trial_id: str
    until_epoch: int
    setup: TrialSetup | None = None  # for a trial that is not in the worker yet
    checkpoint_seconds: float = math.inf  # report the state too, if the task takes this long
    release: bool = False  # at `until_epoch`, report the weights and drop the trial


@dataclass(frozen=True)
class TrialReport:
    """Without `result` or `error`, the worker does not hold the trial and it must start again."""

    result: TrainingResult | None = None
    new_history: History = field(default_factory=list)
    state: TrainingState | None = None  # at a checkpoint, and when the trial leaves the worker
    error: BaseException | None = None
    is_out_of_memory: bool = False


class _HostedTrial(NamedTuple):
    group_key: Hashable
    keep_optimizer_state: bool


class TrialHost:
    """The trials that one worker holds, in groups."""

    def __init__(self, create_group: Callable[[TrialSpec, Dataset | None], TrialGroup]) -> None:
        self._create_group = create_group
        self._groups: dict[Hashable, TrialGroup] = {}
        self._trials: dict[str, _HostedTrial] = {}

    def run_commands(
        self,
        group_key: Hashable,
        commands: Sequence[TrialCommand],
        data: Dataset | None,
        seconds: float,
    ) -> dict[str, TrialReport]:
        """Train the trials of one group, for whole epochs, until done or `seconds` have passed.

        Args:
            group_key: Names the group, which is created if the worker does not hold it.
            data: The data set of new trials; None to read it from this machine's disk.
        """
        reports = {command.trial_id: TrialReport() for command in commands}
        for command in commands:
            if command.setup:
                try:
                    self._add_trial(group_key, command.setup, data)
                except (Exception, SystemExit) as error:
                    reports[command.trial_id] = _report_error(error)
        held = [command for command in commands if command.trial_id in self._trials]
        try:
            if held:
                reports |= self._train_group(self._groups[group_key], held, seconds)
        except (Exception, SystemExit) as error:
            reports |= {command.trial_id: _report_error(error) for command in held}
            self._drop_group(group_key)
        if not self._groups.get(group_key):
            self._groups.pop(group_key, None)
        return reports

    def _drop_group(self, group_key: Hashable) -> None:
        del self._groups[group_key]
        trials = self._trials.items()
        self._trials = {key: trial for key, trial in trials if trial.group_key != group_key}

    def _add_trial(self, group_key: Hashable, setup: TrialSetup, data: Dataset | None) -> None:
        spec = setup.spec
        if group_key not in self._groups:
            self._groups[group_key] = self._create_group(spec, data)
        self._groups[group_key].add_trial(spec, setup.state, evaluate_test=setup.evaluate_test)
        self._trials[spec.id] = _HostedTrial(group_key, setup.keep_optimizer_state)

    def _train_group(
        self, group: TrialGroup, commands: Sequence[TrialCommand], seconds: float
    ) -> dict[str, TrialReport]:
        start_time = time.monotonic()
        first_epochs = {
            command.trial_id: len(group.get_history(command.trial_id)) for command in commands
        }
        while trial_ids := [each.trial_id for each in commands if _needs_epoch(group, each)]:
            group.train_epoch(trial_ids)
            if time.monotonic() - start_time > seconds:
                break
        new_rows = {key: group.get_history(key)[epoch:] for key, epoch in first_epochs.items()}
        finished = group.finish_trials(list(filter(group.is_finished, first_epochs)))
        reports, elapsed_seconds = {}, time.monotonic() - start_time
        for command in commands:
            trial_id = command.trial_id
            if trial_id in finished:
                result, state = finished[trial_id]
                if not self._trials.pop(trial_id).keep_optimizer_state:
                    state = TrainingState(state.weights, history=state.history)
                reports[trial_id] = TrialReport(result, new_rows[trial_id], state)
            else:
                reports[trial_id] = self._report_progress(
                    group, command, new_rows[trial_id], elapsed_seconds
                )
        return reports

    def _report_progress(
        self, group: TrialGroup, command: TrialCommand, new_history: History, elapsed_seconds: float
    ) -> TrialReport:
        trial_id = command.trial_id
        result, state = group.get_progress(trial_id), None
        if command.release and not _needs_epoch(group, command):
            state = TrainingState(
                group.export_state(trial_id).weights, history=group.get_history(trial_id)
            )
            group.remove_trial(trial_id)
            del self._trials[trial_id]
        elif elapsed_seconds >= command.checkpoint_seconds:
            state = group.export_state(trial_id)
        return TrialReport(result, new_history, state)


def _needs_epoch(group: TrialGroup, command: TrialCommand) -> bool:
    epoch = len(group.get_history(command.trial_id))
    return epoch < command.until_epoch and not group.is_finished(command.trial_id)


def _report_error(error: BaseException) -> TrialReport:
    return TrialReport(error=convert_error(error), is_out_of_memory=isinstance(error, MemoryError))


_load_cached_data = functools.lru_cache(maxsize=2)(load_trial_data)


def _load_data(spec: TrialSpec) -> Dataset:
    return _load_cached_data(spec.dataset, spec.info.fingerprint)


def _create_group(spec: TrialSpec, data: Dataset | None) -> TrialGroup:
    device = resolve_trial_device(spec, int(os.environ.get("MNIST_SWEEP_WORKER", 0)))
    return TrialGroup(spec, data or _load_data(spec), device)


_HOST = TrialHost(_create_group)


def run_commands(
    group_key: Hashable, commands: Sequence[TrialCommand], data: Dataset | None, seconds: float
) -> dict[str, TrialReport]:
    """Call `TrialHost.run_commands` on this process's host."""
    return _HOST.run_commands(group_key, commands, data, seconds)


def evaluate_trial(
    spec: TrialSpec, state: TrainingState, metrics: Mapping[str, float]
) -> TrainingResult:
    """Call `recompute_result` with the data on this machine's disk."""
    return recompute_result(spec, _load_data(spec), state, metrics)
