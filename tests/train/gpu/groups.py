"""Trains groups of small trials, and compares their results."""

import dataclasses
from pathlib import Path

import numpy as np

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.group import TrialGroup
from mnist_sweep.train.schedule import compute_learning_rates, shuffle_indices


def create_group(specs, data, device, states=None):
    group = TrialGroup(specs[0], data, device)
    for spec, state in zip(specs, states or [None] * len(specs), strict=True):
        group.add_trial(spec, state, evaluate_test=True)
    return group


def finish_group(group, specs):
    """Train to the end, and return each trial's result and state."""
    trial_ids = [spec.id for spec in specs]
    while unfinished := [key for key in trial_ids if not group.is_finished(key)]:
        group.train_epoch(unfinished)
    outputs = group.finish_trials(trial_ids)
    return [outputs[trial_id] for trial_id in trial_ids]


def train_group(specs, data, device, states=None):
    return finish_group(create_group(specs, data, device, states), specs)


def train_reference(spec, data):
    """Train the trial with eager PyTorch on the CPU."""
    return train_group([dataclasses.replace(spec, engine="torch")], data, "cpu")[0]


def assert_identical(actual, expected):
    (result, state), (expected_result, expected_state) = actual, expected
    assert result.status == "complete"
    assert drop_seconds(result.metrics) == drop_seconds(expected_result.metrics)
    assert list(map(drop_seconds, state.history)) == list(map(drop_seconds, expected_state.history))
    np.testing.assert_equal(state.weights, expected_state.weights)
    np.testing.assert_equal(state.optimizer_state, expected_state.optimizer_state)


def assert_close(spec, actual, expected, tolerance):
    """Compare each array's error with how far training has moved that array."""
    (result, state), (expected_result, expected_state) = actual, expected
    assert result.status == "complete"
    initial = create_initial_weights(spec)
    arrays = state.weights | state.optimizer_state
    expected_arrays = expected_state.weights | expected_state.optimizer_state
    assert arrays.keys() == expected_arrays.keys()
    for key, values in expected_arrays.items():
        error = np.linalg.norm(arrays[key] - values)
        assert error <= tolerance * np.linalg.norm(values - initial.get(key, 0)), key
    for row, expected_row in zip(state.history, expected_state.history, strict=True):
        for key in ("train_loss", "val_loss"):
            np.testing.assert_allclose(row[key], expected_row[key], tolerance, err_msg=key)
        np.testing.assert_allclose(row["train_acc"], expected_row["train_acc"], atol=10 * tolerance)
    np.testing.assert_allclose(
        result.metrics["test_loss"], expected_result.metrics["test_loss"], tolerance
    )


def drop_seconds(row):
    return {key: value for key, value in row.items() if "seconds" not in key}


def user_model(name):
    """Return the `model` section for a class of user_models.py."""
    source = Path(__file__).with_name("user_models.py").read_text()
    return {"kind": "own", "target": f"user_models.{name}", "sources": {"user_models.py": source}}


def create_initial_state(spec):
    return TrainingState(create_initial_weights(spec))


def create_epoch_inputs(spec, data, epoch):
    indices = shuffle_indices(spec, data.split(spec.split_spec).train, epoch)
    first_step = (epoch - 1) * spec.steps_per_epoch
    return EpochInputs(indices, compute_learning_rates(spec, epoch), first_step)
