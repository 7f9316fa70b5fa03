"""Runs a trained network on new images. A built-in model needs no torch for that."""

import dataclasses

import numpy as np

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.infer.trial import Trial
from mnist_sweep.messages import UserError
from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.network import CustomModelSpec
from mnist_sweep.spec.optimizer import AdamSpec, SgdSpec
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.training import CrossEntropySpec, ScheduleSpec
from mnist_sweep.train.engines.registry import find_factories

BATCH_SIZE = 64


def compute_logits(trial: Trial, images: Array) -> Array:
    """Return the logits (image, class) of uint8 `images` (image, channel, y, x)."""
    if isinstance(trial.spec.model, CustomModelSpec):
        return _run_custom_model(trial, images)
    for name, initial in create_initial_weights(trial.spec).items():
        if name not in trial.weights or trial.weights[name].shape != initial.shape:
            raise UserError(f"trial {trial.record.id}'s saved weights do not match its {name}")
    # Nothing trains, so whatever could be user code or need torch is replaced. A common optimizer
    # stays, since its kernels are compiled already.
    optimizer = trial.spec.optimizer
    if not isinstance(optimizer, AdamSpec | SgdSpec):
        optimizer = SgdSpec(lr=trial.spec.lr)
    spec = dataclasses.replace(
        trial.spec,
        optimizer=optimizer,
        lr_schedule=ScheduleSpec(kind="constant"),
        loss=CrossEntropySpec(),
        metrics={},
        batch_size=BATCH_SIZE,
        engine="auto",
        threads=1,
    )
    labels = np.zeros(len(images), np.int64)
    data = Dataset("inputs", np.ascontiguousarray(images), labels, spec.info.classes, test_count=0)
    engine = find_factories(spec, "cpu")[0].create_engine(spec, data, "cpu")
    engine.add_trial(spec, TrainingState(trial.weights))
    return engine.compute_logits([spec.id], np.arange(len(images)))[spec.id]


def compute_probabilities(logits: Array) -> Array:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    probabilities: Array = exponentials / exponentials.sum(axis=1, keepdims=True)
    return probabilities


def _run_custom_model(trial: Trial, images: Array) -> Array:
    import torch

    from mnist_sweep.infer.model import build_model

    model = build_model(trial)
    with torch.no_grad():
        logits = [model(batch / 255) for batch in torch.tensor(images).split(BATCH_SIZE)]
    return torch.vstack(logits).numpy()  # restores the batch axis if the model squeezed it
