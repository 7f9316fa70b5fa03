"""Trains and evaluates the trials that share an engine, an epoch at a time."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import Arrays, History, TrainingResult, TrainingState
from mnist_sweep.spec.training import BestEpochSpec, CustomScheduleSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.early_stopping import STATE_KEY, EarlyStopping, split_halves
from mnist_sweep.train.engines.base import EpochInputs, TrialId
from mnist_sweep.train.engines.registry import select_factory
from mnist_sweep.train.metrics import Scores
from mnist_sweep.train.schedule import compute_learning_rates, shuffle_indices

Schedule = Callable[[History], Array]  # returns the learning rates of the next epoch


@dataclass(eq=False)
class _Trial:
    spec: TrialSpec
    evaluate_test: bool
    parameter_count: int
    history: History
    schedule: Schedule
    early_stopping: EarlyStopping | None
    scores: dict[str, Scores] = field(default_factory=dict)  # of the current weights, by split
    has_diverged: bool = False


class TrialGroup:
    """Trials with one engine, group key, data set and split. The state stays in the engine."""

    def __init__(self, spec: TrialSpec, data: Dataset, device: str) -> None:
        """Create an empty group for trials like `spec`."""
        factory = select_factory(spec, device)
        self._engine = factory.create_engine(spec, data, device)
        self._engine_name, self._device, self._data = factory.name, device, data
        self._split = data.split(spec.split_spec)
        self._trials: dict[TrialId, _Trial] = {}

    def __len__(self) -> int:
        return len(self._trials)

    def add_trial(
        self, spec: TrialSpec, state: TrainingState | None, *, evaluate_test: bool
    ) -> None:
        """Start a trial, or continue it from `state`. Raises `MemoryError` if it does not fit."""
        early_stopping = None
        if isinstance(spec.early_stopping, BestEpochSpec):
            labels = self._data.labels[self._split.val]
            early_stopping = EarlyStopping(spec.early_stopping, labels, self._is_first_half)
            if state and STATE_KEY in state.metadata:
                state = early_stopping.take_from_state(state)
            elif state and state.history:
                state = None  # the earlier epochs' logits are lost, so train them again
        state = state or TrainingState(create_initial_weights(spec))
        schedule = _create_schedule(spec)
        parameter_count = self._engine.add_trial(spec, state)
        self._trials[spec.id] = _Trial(
            spec, evaluate_test, parameter_count, list(state.history), schedule, early_stopping
        )

    def remove_trial(self, trial_id: TrialId) -> None:
        del self._trials[trial_id]
        self._engine.remove_trial(trial_id)

    def get_history(self, trial_id: TrialId) -> History:
        return self._trials[trial_id].history

    def is_finished(self, trial_id: TrialId) -> bool:
        """Return whether the trial has diverged, stopped early or trained its last epoch."""
        trial = self._trials[trial_id]
        epoch = len(trial.history)
        if trial.early_stopping and trial.early_stopping.should_stop(epoch):
            return True
        return trial.has_diverged or epoch == trial.spec.epochs

    def train_epoch(self, trial_ids: Sequence[TrialId]) -> None:
        """Train these unfinished trials for one epoch, and add a row to each history."""
        start_time = time.perf_counter()
        trials = [self._trials[trial_id] for trial_id in trial_ids]
        inputs = self._prepare_epoch(trials)
        totals = self._engine.train_epoch(inputs)
        for trial in trials:
            trial.scores = {}
        finite = [trial for trial in trials if math.isfinite(totals[trial.spec.id].loss_sum)]
        self._evaluate_split(finite, "val")
        self._evaluate_split([trial for trial in finite if trial.spec.track_test], "test")
        seconds = (time.perf_counter() - start_time) / len(trials)
        for trial in trials:
            indices, learning_rates, _ = inputs[trial.spec.id]
            loss_sum, correct_count = totals[trial.spec.id]
            row = {
                "epoch": len(trial.history) + 1,
                "lr": float(learning_rates[0]),
                "train_loss": loss_sum / len(indices),
                "train_acc": correct_count / len(indices),
                **_collect_metrics(trial),
                "seconds": seconds,
            }
            trial.has_diverged = not all(map(math.isfinite, row.values()))
            if not trial.has_diverged:
                trial.history.append(row)
                self._update_early_stopping(trial)

    def export_state(self, trial_id: TrialId) -> TrainingState:
        """Return a state from which `add_trial` continues with the same numbers."""
        return _complete_state(self._trials[trial_id], self._engine.export_state(trial_id))

    def get_progress(self, trial_id: TrialId) -> TrainingResult:
        """Return the metrics of an unfinished trial's last epoch."""
        trial = self._trials[trial_id]
        metrics = _get_row_metrics(trial.history[-1]) if trial.history else {}
        return TrainingResult(
            "pending", metrics, trial.parameter_count, self._engine_name, self._device
        )

    def finish_trials(
        self, trial_ids: Sequence[TrialId]
    ) -> dict[TrialId, tuple[TrainingResult, TrainingState]]:
        """Evaluate these finished trials, and remove them from the group."""
        trials = [self._trials[trial_id] for trial_id in trial_ids]
        finite = [trial for trial in trials if not trial.has_diverged]
        for trial in finite:
            self._restore_best_epoch(trial)
        for split_name in ("val", "test"):
            self._evaluate_split(finite, split_name)
        return {trial.spec.id: self._finish_trial(trial) for trial in trials}

    def _finish_trial(self, trial: _Trial) -> tuple[TrainingResult, TrainingState]:
        progress, early_stopping = self.get_progress(trial.spec.id), trial.early_stopping
        if early_stopping and not trial.has_diverged:
            state = _complete_state(trial, TrainingState(early_stopping.best_weights))
            metrics = _get_row_metrics(trial.history[early_stopping.best_epoch - 1])
            metrics |= _collect_metrics(trial) | {"best_epoch": early_stopping.best_epoch}
        else:
            state = self.export_state(trial.spec.id)
            metrics = _collect_metrics(trial) | progress.metrics
        self.remove_trial(trial.spec.id)
        # The last step may have diverged, with no later loss to show it.
        has_nan = any(np.isnan(array).any() for array in state.weights.values())
        if trial.has_diverged or has_nan or not all(map(math.isfinite, metrics.values())):
            return dataclasses.replace(progress, status="diverged", metrics={}), state
        scores = trial.scores.get("test") or trial.scores.get("val")
        predictions: Arrays = {}
        for split_name, split_scores in trial.scores.items():
            predictions |= split_scores.collect_predictions(split_name)
        result = dataclasses.replace(
            progress,
            status="complete",
            metrics=metrics,
            mistakes=scores.collect_mistakes() if scores else {},
            predictions=predictions,
        )
        return result, state

    def _prepare_epoch(self, trials: Sequence[_Trial]) -> dict[TrialId, EpochInputs]:
        """Trials with equal indices get the same array, so that an engine can upload it once."""
        shuffles: dict[tuple[int, int, int], Array] = {}
        inputs = {}
        for trial in trials:
            spec, epoch = trial.spec, len(trial.history) + 1
            image_count = min(spec.steps_per_epoch * spec.batch_size, len(self._split.train))
            key = spec.seed, epoch, image_count
            if key not in shuffles:
                shuffles[key] = shuffle_indices(spec, self._split.train, epoch)
            first_step = (epoch - 1) * spec.steps_per_epoch
            inputs[spec.id] = EpochInputs(shuffles[key], trial.schedule(trial.history), first_step)
        return inputs

    @functools.cached_property
    def _is_first_half(self) -> Array:
        return split_halves(self._data, self._split.val)

    def _update_early_stopping(self, trial: _Trial) -> None:
        early_stopping = trial.early_stopping
        if early_stopping and early_stopping.update(len(trial.history), trial.scores["val"].logits):
            early_stopping.best_weights = self._engine.export_state(trial.spec.id).weights

    def _restore_best_epoch(self, trial: _Trial) -> None:
        if trial.early_stopping:
            logits = trial.early_stopping.cross_fitted_logits
            trial.scores = {"val": self._create_scores(trial, self._split.val, logits)}
            self._engine.remove_trial(trial.spec.id)
            self._engine.add_trial(trial.spec, TrainingState(trial.early_stopping.best_weights))

    def _create_scores(self, trial: _Trial, indices: Array, logits: Array) -> Scores:
        return Scores(self._data, indices, logits, trial.spec.metrics)

    def _evaluate_split(self, trials: Sequence[_Trial], split_name: str) -> None:
        """Score the trials whose current weights have no scores on that split yet."""
        indices = getattr(self._split, split_name)
        trial_ids = [
            trial.spec.id
            for trial in trials
            if split_name not in trial.scores and (split_name == "val" or trial.evaluate_test)
        ]
        if trial_ids and len(indices):
            for trial_id, logits in self._engine.compute_logits(trial_ids, indices).items():
                trial = self._trials[trial_id]
                trial.scores[split_name] = self._create_scores(trial, indices, logits)


def _create_schedule(spec: TrialSpec) -> Schedule:
    if isinstance(spec.lr_schedule, CustomScheduleSpec):
        from mnist_sweep.train.custom_schedule import CustomSchedule  # imports torch

        return CustomSchedule(spec, spec.lr_schedule).compute_learning_rates
    return lambda history: compute_learning_rates(spec, len(history) + 1)


def _complete_state(trial: _Trial, engine_state: TrainingState) -> TrainingState:
    state = dataclasses.replace(engine_state, history=list(trial.history))
    return trial.early_stopping.add_to_state(state) if trial.early_stopping else state


def _get_row_metrics(row: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in row.items() if key not in ("epoch", "lr", "seconds")}


def _collect_metrics(trial: _Trial) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for split_name, scores in trial.scores.items():
        metrics |= scores.compute_metrics(split_name)
    return metrics
