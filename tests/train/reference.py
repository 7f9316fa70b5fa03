"""A plain PyTorch training loop, and assertions that compare trials with it and each other."""

import json

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn
from torch.nn import functional

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.loop import train_and_evaluate
from mnist_sweep.train.schedule import shuffle_indices
from tests.specs import create_noise_dataset, create_spec

EPOCHS, STEPS_PER_EPOCH = 3, 5  # 72 training images, in batches of 16
MEAN, STD = 0.2, 0.4


def create_mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 3))


def assert_matches_reference(
    changes,
    create_optimizer,
    *,
    create_scheduler=None,
    network=None,
    loss_function=functional.cross_entropy,
    max_norm=None,
    data=None,
):
    """Train the trial with the config `changes`, and the other arguments in a plain loop."""
    data, network = data or create_noise_dataset(), network or create_mlp()
    normalization = {"mean": MEAN, "std": STD}
    spec = create_spec(data, epochs=EPOCHS, track_test=True, normalization=normalization, **changes)
    _, state = train_and_evaluate(spec, data)

    initial_weights = map(torch.tensor, create_initial_weights(spec).values())
    for layer in network:
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.load_state_dict({"weight": next(initial_weights), "bias": next(initial_weights)})
    optimizer = create_optimizer(network.parameters())
    scheduler = create_scheduler and create_scheduler(optimizer)
    images = (torch.tensor(data.images) / 255 - MEAN) / STD
    labels, split = torch.tensor(data.labels), data.split(spec.split_spec)
    assert len(state.history) == EPOCHS
    for epoch, row in enumerate(state.history, 1):
        expected = {"epoch": epoch, "lr": optimizer.param_groups[0]["lr"]}
        losses, is_correct = [], []
        network.train()
        for batch in torch.tensor(shuffle_indices(spec, split.train, epoch)).split(spec.batch_size):
            logits = network(images[batch])
            loss = loss_function(logits, labels[batch])
            optimizer.zero_grad()
            loss.backward()
            if max_norm:
                nn.utils.clip_grad_norm_(network.parameters(), max_norm)
            optimizer.step()
            if scheduler:
                scheduler.step()
            losses += [loss.item()] * len(batch)
            is_correct += (logits.argmax(1) == labels[batch]).tolist()
        expected |= {"train_loss": np.mean(losses), "train_acc": np.mean(is_correct)}
        for name, indices in ("val", torch.tensor(split.val)), ("test", torch.tensor(split.test)):
            logits = network.eval()(images[indices])
            expected[f"{name}_loss"] = functional.cross_entropy(logits, labels[indices]).item()
            expected[f"{name}_acc"] = (logits.argmax(1) == labels[indices]).double().mean().item()
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-4)


def assert_same_state(actual, expected):
    histories = [[row | {"seconds": 0} for row in state.history] for state in (actual, expected)]
    assert histories[0] == histories[1]
    np.testing.assert_equal(actual.weights, expected.weights)
    np.testing.assert_equal(actual.optimizer_state, expected.optimizer_state)


def serialize_and_load(state):
    """Pass `state` through safetensors and JSON, the formats of a checkpoint."""
    arrays = {
        name: np.asarray(array, order="C")
        for name, array in (state.weights | state.optimizer_state).items()
    }
    arrays = safetensors.numpy.load(safetensors.numpy.save(arrays))
    weights = {name: arrays.pop(name) for name in state.weights}
    history, metadata = json.loads(json.dumps([state.history, state.metadata]))
    return TrainingState(weights, arrays, history, metadata)


def assert_resumes_exactly(spec, data=None):
    """Compare an uninterrupted trial with one that loads a checkpoint after every epoch."""
    data = data or create_noise_dataset()
    expected_result, expected_state = train_and_evaluate(spec, data)
    result, state = train_and_evaluate(spec, data, until_epoch=0)
    while result.status == "pending":
        torch.rand(1), np.random.rand()  # as another trial in the same worker would
        result, state = train_and_evaluate(spec, data, serialize_and_load(state), state.epoch + 1)
    assert result.status == "complete"
    assert_same_state(state, expected_state)
    np.testing.assert_equal(vars(result), vars(expected_result))
    return result, state
