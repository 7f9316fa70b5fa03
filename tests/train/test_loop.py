"""`train_and_evaluate`, against a plain PyTorch loop and against itself."""

import copy
import dataclasses
import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.models.network import build_network
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import (
    adam,
    cnn,
    create_config,
    create_noise_dataset,
    create_spec,
    load_sample,
    mlp,
    sgd,
)
from tests.train.reference import (
    EPOCHS,
    STEPS_PER_EPOCH,
    assert_matches_reference,
    assert_resumes_exactly,
    assert_same_state,
)

ENGINES = pytest.mark.parametrize("engine", ["auto", "torch"])
AFFINE = {"kind": "affine", "degrees": 10, "translate": 0.1, "scale": 0.1}
STEP_DECAY = {"kind": "step", "every": 2, "gamma": 0.1}
TOTAL_STEPS = EPOCHS * STEPS_PER_EPOCH
MOMENTUM_SGD = sgd(lr=0.05, momentum=0.9)

create_momentum_sgd = functools.partial(torch.optim.SGD, lr=0.05, momentum=0.9)


@ENGINES
@pytest.mark.parametrize(
    ("optimizer", "create_optimizer"),
    [
        (sgd(lr=0.1), lambda weights: torch.optim.SGD(weights, 0.1)),
        (MOMENTUM_SGD, create_momentum_sgd),
        (
            sgd(lr=0.05, momentum=0.8, nesterov=True, weight_decay=0.1),
            lambda weights: torch.optim.SGD(weights, 0.05, 0.8, nesterov=True, weight_decay=0.1),
        ),
        (adam(), torch.optim.Adam),
        (
            adam(lr=0.01, beta1=0.7, beta2=0.9, eps=1e-3, weight_decay=0.1),
            lambda weights: torch.optim.Adam(weights, 0.01, (0.7, 0.9), 1e-3, weight_decay=0.1),
        ),
        (
            adam(kind="adamw", lr=0.01, weight_decay=0.5),
            lambda weights: torch.optim.AdamW(weights, 0.01, weight_decay=0.5),
        ),
    ],
    ids=["sgd", "momentum", "nesterov", "adam", "adam with options", "adamw"],
)
def test_optimizer_matches_torch_optim(engine, optimizer, create_optimizer):
    assert_matches_reference({"engine": engine, "optimizer": optimizer}, create_optimizer)


@ENGINES
@pytest.mark.parametrize(
    ("schedule", "scheduler_class", "arguments"),
    [
        ({"kind": "cosine"}, lr_scheduler.CosineAnnealingLR, {"T_max": TOTAL_STEPS}),
        (
            {"kind": "one_cycle", "warmup": 0.3},
            lr_scheduler.OneCycleLR,
            {"max_lr": 0.05, "total_steps": TOTAL_STEPS, "cycle_momentum": False},
        ),
        (STEP_DECAY, lr_scheduler.StepLR, {"step_size": 2 * STEPS_PER_EPOCH, "gamma": 0.1}),
    ],
    ids=["cosine", "one_cycle", "step"],
)
def test_schedule_matches_torch_scheduler(engine, schedule, scheduler_class, arguments):
    changes = {"engine": engine, "optimizer": MOMENTUM_SGD, "lr_schedule": schedule}
    create_scheduler = functools.partial(scheduler_class, **arguments)
    assert_matches_reference(changes, create_momentum_sgd, create_scheduler=create_scheduler)


def test_cnn_with_batch_norm_matches_reference():
    network = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(24, 12), nn.ReLU(), nn.Linear(12, 3)),
    )
    changes = {"engine": "torch", "model": cnn(batch_norm=True), "optimizer": MOMENTUM_SGD}
    assert_matches_reference(changes, create_momentum_sgd, network=network)


@ENGINES
@pytest.mark.parametrize("batch_size", [71, 1000])
def test_metrics_are_means_over_images_when_the_last_batch_is_short(engine, batch_size):
    data = create_noise_dataset(test_count=257)
    spec = create_spec(data, engine=engine, batch_size=batch_size, optimizer=sgd(lr=1e-20))
    result, _ = train_and_evaluate(spec, data)
    images = (torch.tensor(data.images) / 255 - spec.info.mean[0]) / spec.info.std[0]
    logits = build_network(spec, create_initial_weights(spec))(images)
    labels, split = torch.tensor(data.labels), data.split(spec.split_spec)
    for name in ("train", "val", "test"):
        indices = torch.tensor(getattr(split, name))
        loss = functional.cross_entropy(logits[indices], labels[indices]).item()
        correct_count = int((logits[indices].argmax(1) == labels[indices]).sum())
        assert result.metrics[f"{name}_loss"] == pytest.approx(loss, rel=1e-6)
        assert result.metrics[f"{name}_acc"] == correct_count / len(indices)


@pytest.mark.parametrize(
    "changes",
    [
        {"engine": "auto", "lr_schedule": {"kind": "cosine"}},
        {"engine": "auto", "optimizer": sgd(momentum=0.9), "drop_last": True},
        {"model": mlp(9, dropout=0.3, batch_norm=True), "optimizer": sgd(momentum=0.9)},
        {"model": cnn(dropout=0.3, batch_norm=True), "augmentation": AFFINE},
        {"augmentation": {"kind": "flip_crop", "padding": 2}, "track_test": True},
    ],
    ids=["compiled adam", "compiled sgd", "mlp with dropout", "cnn with affine", "flip_crop"],
)
def test_trial_resumes_exactly(changes):
    assert_resumes_exactly(
        create_spec(create_noise_dataset(), **{"engine": "torch", "epochs": 3} | changes)
    )


@ENGINES
@pytest.mark.parametrize("schedule", [{"kind": "constant"}, STEP_DECAY])
def test_extendable_trial_continues_to_the_numbers_of_a_longer_one(engine, schedule):
    short = create_spec(create_noise_dataset(), engine=engine, lr_schedule=schedule, epochs=2)
    long = dataclasses.replace(short, epochs=4)
    assert short.is_extendable
    _, final_state = train_and_evaluate(short, create_noise_dataset())
    result, state = train_and_evaluate(long, create_noise_dataset(), final_state)
    expected_result, expected_state = train_and_evaluate(long, create_noise_dataset())
    assert_same_state(state, expected_state)
    assert result.metrics == expected_result.metrics


@ENGINES
def test_training_modifies_neither_the_given_state_nor_torchs_generator(engine):
    spec = create_spec(create_noise_dataset(), engine=engine)
    _, state = train_and_evaluate(spec, create_noise_dataset(), until_epoch=1)
    original, generator_state = copy.deepcopy(state), torch.get_rng_state()
    train_and_evaluate(spec, create_noise_dataset(), state)
    assert_same_state(state, original)
    assert torch.equal(torch.get_rng_state(), generator_state)


def test_timeout_ends_training_after_the_current_epoch():
    result, state = train_and_evaluate(
        create_spec(create_noise_dataset(), epochs=3), create_noise_dataset(), seconds=0
    )
    assert (result.status, state.epoch) == ("pending", 1)


def test_test_set_is_evaluated_only_after_the_last_epoch_and_with_score_test():
    spec = create_spec(create_noise_dataset())
    assert (
        "test_acc" not in train_and_evaluate(spec, create_noise_dataset(), until_epoch=1)[0].metrics
    )
    assert (
        "test_acc"
        not in train_and_evaluate(spec, create_noise_dataset(), score_test=False)[0].metrics
    )
    assert "test_acc" in train_and_evaluate(spec, create_noise_dataset())[0].metrics


@ENGINES
def test_nan_weights_after_the_last_step_are_divergence_without_held_out_images(engine):
    data, optimizer = create_noise_dataset(test_count=0), adam(lr=1e37, weight_decay=1e37)
    changes = {"val_fraction": 0, "batch_size": 90, "epochs": 1, "optimizer": optimizer}
    spec = create_spec(data, engine=engine, **changes)
    weights = {name: 1000 * weight for name, weight in create_initial_weights(spec).items()}
    assert train_and_evaluate(spec, data, TrainingState(weights))[0].status == "diverged"


def test_sample_is_learned_and_its_most_confident_mistakes_are_kept():
    spec = TrialSpec.parse(create_config(model=mlp(64), epochs=3))
    result, _ = train_and_evaluate(spec, load_sample())
    mistakes = result.mistakes
    assert result.metrics["test_acc"] > 0.9
    assert mistakes["confusion"].sum(axis=1).tolist() == [100] * 10
    assert mistakes["confusion"].trace() / 1000 == result.metrics["test_acc"]
    assert (mistakes["answers"] != mistakes["labels"]).all()
    assert (np.diff(mistakes["confidence"]) <= 0).all()
    for image, label in zip(mistakes["images"], mistakes["labels"], strict=True):
        assert (
            (load_sample().images[load_sample().labels == label] == image).all(axis=(1, 2, 3)).any()
        )
