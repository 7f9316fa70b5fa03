"""The activation functions."""

from functools import partial

import numpy as np

from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate


class Activation(Operation):
    """Works in place, since no operation needs its own output in the backward pass."""

    def __init__(self, layer: Layer, inputs: Tensor, context: Context) -> None:
        self.output, self._kind = inputs, layer.kind
        self._derivatives = allocate(*inputs.values.shape)

    def add_forward(self, program: Program) -> None:
        for chunk, task in program.split_batch(self.output):
            values, derivatives = self.output.values[chunk], self._derivatives[chunk]
            task.append(bind_kernel(f"activation.{self._kind}", values, derivatives, values.size))

    def add_backward(self, program: Program) -> None:
        for chunk, task in program.split_batch(self.output):
            gradients, derivatives = self.output.gradients[chunk], self._derivatives[chunk]
            task.append(partial(np.multiply, gradients, derivatives, gradients))
