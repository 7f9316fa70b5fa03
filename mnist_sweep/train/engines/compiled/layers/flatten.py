"""Flattens feature maps, without reordering them: the next layer reorders its weights instead."""

from functools import partial

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate_tensor


class Flatten(Operation):
    """Copies only if it has padding channels to drop."""

    def __init__(self, layer: Layer, inputs: Tensor, context: Context) -> None:
        self._inputs, channel_count = inputs, inputs.shape[0]
        self._has_padding = inputs.image_size > layer.output_size
        self._values, self._gradients = inputs.values, inputs.gradients
        if self._has_padding:
            maps = allocate_tensor(context.capacity, inputs.shape, channel_count)
            self._values, self._gradients = maps.values, maps.gradients
        self.output = Tensor(
            layer.shape,
            self._values.reshape(context.capacity, -1),
            self._gradients.reshape(context.capacity, -1),
            is_input=inputs.is_input,
            flattened_shape=None if inputs.is_input else inputs.shape,
        )

    def add_forward(self, program: Program) -> None:
        self._add_copy(program, self._values, self._inputs.values)

    def add_backward(self, program: Program) -> None:
        self._add_copy(program, self._inputs.gradients, self._gradients)

    def _add_copy(self, program: Program, target: Array, source: Array) -> None:
        if self._has_padding:
            for chunk, task in program.split_batch(self._inputs):
                region = np.s_[chunk, ..., : self._inputs.shape[0]]
                task.append(partial(np.copyto, target[region], source[region]))
