"""Chooses how a trial runs, from its spec alone: its fused layers, its threads and their cost."""

import itertools
from collections.abc import Sequence

from mnist_sweep.spec.network import Layer
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines import costs

MONOTONIC_ACTIVATIONS = "relu", "leaky_relu", "tanh", "sigmoid"
UNPOOLED_CONV_COST = 1.5  # its backward pass is dense, and no faster than torch's
MAX_TASKS = 16  # in a stage
BREAK_EVEN_DENSITY = 0.35  # below it, a first dense layer is faster when it skips zero pixels


def reorder_layers(layers: Sequence[Layer]) -> list[Layer]:
    """Swap max-pooling with a monotonic activation before it, which then has fewer values."""
    result: list[Layer] = []
    for layer in layers:
        commutes = layer.kind == "pool" and result[-1].kind in MONOTONIC_ACTIVATIONS
        result.insert(-1 if commutes else len(result), layer)
    return result


def is_pooled_conv(layer: Layer, next_layer: Layer) -> bool:
    """Return whether `layer` is a convolution whose gradients `next_layer` makes sparse."""
    if (layer.kind, next_layer.kind) != ("conv", "pool"):
        return False
    _, stride, _ = next_layer.options
    return stride > 1


def has_sparse_input(spec: TrialSpec) -> bool:
    """Return whether the first layer is dense, and skips the zero pixels."""
    is_sparse = spec.info.shape[0] == 1 and spec.info.density < BREAK_EVEN_DENSITY
    return is_sparse and spec.layers[0].kind == "flatten" and spec.augmentation.kind == "none"


def get_thread_count(spec: TrialSpec) -> int:
    is_long = count_step_operations(spec) > costs.MIN_THREADED_OPERATIONS
    return (spec.threads or 1) if is_long else 1


def count_step_operations(spec: TrialSpec) -> float:
    """Return `costs.count_step_operations`, corrected for the layers whose speed differs."""
    correction = 0.0  # for each image
    for layer, next_layer in itertools.pairwise(reorder_layers(spec.layers)):
        if layer.kind == "conv" and not is_pooled_conv(layer, next_layer):
            correction += (UNPOOLED_CONV_COST - 1) * costs.count_layer_operations(layer)
    if has_sparse_input(spec):
        correction -= (1 - spec.info.density / BREAK_EVEN_DENSITY) * spec.layers[1].parameter_count
    batch_size = min(spec.batch_size, spec.info.train_count)
    return costs.count_step_operations(spec) + correction * batch_size
