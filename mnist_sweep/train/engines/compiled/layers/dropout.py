"""Dropout after a dense layer."""

from functools import partial

import numpy as np

from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation, StepInput
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate
from mnist_sweep.train.random import derive_keys, get_dropout_threshold, mix_bits


class Dropout(Operation):
    def __init__(self, layer: Layer, inputs: Tensor, context: Context) -> None:
        self.output, (self._probability,) = inputs, layer.options
        self._seed, self._stream = context.spec.seed, context.spec.layers.index(layer)
        self._factors, self._key = allocate(*inputs.values.shape), allocate(1, dtype=np.uint32)
        indices = np.arange(context.capacity)[:, None] * layer.output_size + np.arange(inputs.width)
        self._mixed_indices = mix_bits(indices.astype(np.uint32))

    def add_forward(self, program: Program) -> None:
        if program.is_training:
            values = self.output.values[: program.batch_size]
            threshold, scale = get_dropout_threshold(self._probability), 1 / (1 - self._probability)
            arrays = values, self._factors, self._mixed_indices
            program.add_calls(
                bind_kernel(
                    "dropout.apply_dropout", *arrays, values.size, self._key, threshold, scale
                )
            )

    def add_backward(self, program: Program) -> None:
        gradients = self.output.gradients[: program.batch_size]
        factors = self._factors[: program.batch_size]
        program.add_calls(partial(np.multiply, gradients, factors, gradients))

    def prepare_epoch(self, inputs: EpochInputs) -> list[StepInput]:
        keys = derive_keys(self._seed, self._stream, inputs.first_step, len(inputs.learning_rates))
        return [StepInput(self._key, keys)]
