"""Trains one trial in this process."""

import math
import time

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.state import TrainingResult, TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.devices import resolve_trial_device
from mnist_sweep.train.group import TrialGroup
from mnist_sweep.train.validation import check_custom_code


def train_and_evaluate(
    spec: TrialSpec,
    data: Dataset,
    state: TrainingState | None = None,
    until_epoch: int | None = None,
    *,
    seconds: float = math.inf,
    score_test: bool = True,
) -> tuple[TrainingResult, TrainingState]:
    """Train a trial, or a part of it. Its numbers do not depend on how it is divided into calls.

    Args:
        spec, data: The trial and its data set, as `prepare_trial` returns them.
        state: What an earlier call returned; None to start from the initial weights.
        until_epoch: The last epoch to train; None for the trial's last.
        seconds: Stop after the epoch in which this timeout expires.
        score_test: Whether to evaluate on the test set after the trial's last epoch.

    Returns:
        The result, whose status is `pending` before the last epoch, and the state to continue from.
    """
    deadline = time.perf_counter() + seconds
    spec = spec if spec.data else spec.bind_data(data.describe(spec.split_spec))
    if state is None:
        check_custom_code(spec)
    last_epoch = spec.epochs if until_epoch is None else until_epoch
    group = TrialGroup(spec, data, resolve_trial_device(spec))
    group.add_trial(spec, state, evaluate_test=score_test)
    while not group.is_finished(spec.id) and len(group.get_history(spec.id)) < last_epoch:
        group.train_epoch([spec.id])
        if time.perf_counter() > deadline:
            break
    if group.is_finished(spec.id):
        return group.finish_trials([spec.id])[spec.id]
    return group.get_progress(spec.id), group.export_state(spec.id)
