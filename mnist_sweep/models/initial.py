"""Initial weights, drawn with NumPy so that all engines start from the same ones."""

import math

import numpy as np

from mnist_sweep.spec.state import Arrays
from mnist_sweep.spec.trial import TrialSpec


def create_initial_weights(spec: TrialSpec) -> Arrays:
    """Draw from PyTorch's default distribution: uniform within 1 / sqrt(fan-in).

    Batch norm and a custom model keep the values from their constructors.
    """
    generator = np.random.default_rng([spec.seed, 0])
    weights = {}
    for layer in spec.layers:
        if layer.kind in ("conv", "dense"):
            bound = math.prod(layer.weight_shape[1:]) ** -0.5
            for name, shape in ("weight", layer.weight_shape), ("bias", layer.weight_shape[:1]):
                uniform = generator.random(shape, np.float32)
                weights[f"{layer.name}.{name}"] = (uniform * 2 - 1) * bound
    return weights
