"""Lowers a network's layers to operations."""

from collections.abc import Callable
from typing import get_args

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec import network
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.layers.activation import Activation
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.layers.conv import Conv
from mnist_sweep.train.engines.compiled.layers.dense import Dense
from mnist_sweep.train.engines.compiled.layers.dropout import Dropout
from mnist_sweep.train.engines.compiled.layers.flatten import Flatten
from mnist_sweep.train.engines.compiled.layers.images import ImageInput
from mnist_sweep.train.engines.compiled.layers.norm import BatchNorm
from mnist_sweep.train.engines.compiled.layers.pool import MaxPool
from mnist_sweep.train.engines.compiled.layers.pooled_conv import PooledConv
from mnist_sweep.train.engines.compiled.layers.sparse_dense import SparseDense
from mnist_sweep.train.engines.compiled.strategy import (
    has_sparse_input,
    is_pooled_conv,
    reorder_layers,
)
from mnist_sweep.train.engines.compiled.tensor import Tensor

OPERATIONS: dict[str, Callable[[Layer, Tensor, Context], Operation]] = {
    "conv": Conv,
    "dense": Dense,
    "dropout": Dropout,
    "flatten": Flatten,
    "norm": BatchNorm,
    "pool": MaxPool,
    **dict.fromkeys(get_args(network.Activation), Activation),
}


def lower_network(pixels: Array, context: Context) -> list[Operation]:
    """Return the operations from `pixels`, a batch of the data set's images, to the logits."""
    layers = reorder_layers(context.spec.layers)
    operations: list[Operation]
    if has_sparse_input(context.spec):
        _flatten, dense, *layers = layers
        operations = [SparseDense(dense, pixels, context)]
    else:
        operations = [ImageInput(pixels, context)]
    while layers:
        layer, inputs = layers.pop(0), operations[-1].output
        if layers and is_pooled_conv(layer, layers[0]):
            operations.append(PooledConv(layer, layers.pop(0), inputs, context))
        else:
            operations.append(OPERATIONS[layer.kind](layer, inputs, context))
    return operations
