"""The order of the images and the learning rate of each step, as functions of the epoch."""

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.training import CosineSpec, OneCycleSpec, StepDecaySpec
from mnist_sweep.spec.trial import TrialSpec

# As fractions of the peak learning rate. These are the defaults of torch's `OneCycleLR`.
ONE_CYCLE_START, ONE_CYCLE_END = 1 / 25, 1 / 250_000


def shuffle_indices(spec: TrialSpec, indices: Array, epoch: int) -> Array:
    shuffled = np.random.default_rng([spec.seed, epoch]).permutation(indices)
    return shuffled[: spec.steps_per_epoch * spec.batch_size]


def compute_learning_rates(spec: TrialSpec, epoch: int) -> Array:
    """Return a built-in schedule's learning rate for each step of `epoch`, which counts from 1."""
    steps = (epoch - 1) * spec.steps_per_epoch + np.arange(spec.steps_per_epoch)
    total_steps = spec.epochs * spec.steps_per_epoch
    match spec.lr_schedule:
        case CosineSpec():
            factors = _interpolate_cosine(1, 0, steps / total_steps)
        case OneCycleSpec(warmup=warmup):
            peak_step = max(warmup * total_steps - 1, 0)
            decay_steps = total_steps - 1 - peak_step
            rising = _interpolate_cosine(ONE_CYCLE_START, 1, steps / (peak_step or 1))
            falling = _interpolate_cosine(
                1, ONE_CYCLE_END, (steps - peak_step) / (decay_steps or 1)
            )
            factors = np.where(steps < peak_step, rising, falling)
        case StepDecaySpec(every=every, gamma=gamma):
            factors = np.full(len(steps), gamma ** ((epoch - 1) // every))
        case _:
            factors = np.ones(len(steps))
    return spec.lr * factors


def _interpolate_cosine(start: float, end: float, progress: Array) -> Array:
    weight: Array = (1 + np.cos(np.pi * progress)) / 2
    return end + (start - end) * weight
