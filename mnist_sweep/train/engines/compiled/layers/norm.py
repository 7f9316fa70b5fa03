"""Batch normalization, after a dense layer or of feature maps."""

import dataclasses

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation, StepInput
from mnist_sweep.train.engines.compiled.program import Program, count_chunks
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate

MOMENTUM, EPS = 0.1, 1e-5  # PyTorch's defaults


class BatchNorm(Operation):
    def __init__(self, layer: Layer, inputs: Tensor, context: Context) -> None:
        self._name, self._inputs, self._optimizer = layer.name, inputs, context.optimizer
        self.output = dataclasses.replace(inputs, values=allocate(*inputs.values.shape))
        self._parameter = self._optimizer.create_parameter(2, inputs.width)  # weight, bias
        self._running = allocate(2, inputs.width)  # mean, variance
        self._parameter.weights[0] = self._running[1] = 1
        self._batch_count = np.zeros(1, np.int64)
        self._statistics = allocate(5, inputs.width)
        self._sums = allocate(count_chunks(context.capacity, inputs), 2, inputs.width)

    def add_forward(self, program: Program) -> None:
        if program.is_training:
            self._add_statistics(program)
        for chunk, task in program.split_batch(self.output):
            arrays = self._inputs.values[chunk], self.output.values[chunk]
            bias = self._parameter.weights[1]
            task.append(
                bind_kernel("norm.forward", *arrays, *self._get_size(chunk), self._statistics, bias)
            )

    def add_backward(self, program: Program) -> None:
        values, gradients = self._inputs.values, self.output.gradients
        zeros, means = allocate(self.output.width), self._statistics[0]
        chunks = program.split_batch(self.output)
        for sums, (chunk, task) in zip(self._sums, chunks, strict=False):
            arrays = gradients[chunk], zeros, values[chunk], means
            task.append(bind_kernel("norm.sum_deviations", *arrays, *self._get_size(chunk), sums))
        size = self._get_size(slice(0, program.batch_size))
        results = self._statistics, self._parameter.gradients
        program.add_calls(
            bind_kernel("norm.merge_gradients", self._sums, len(chunks), *size, *results),
            *self._optimizer.bind_early_update(self._parameter, self._parameter.gradients),
        )
        for chunk, task in program.split_batch(self.output):
            size = self._get_size(chunk)
            task.append(
                bind_kernel(
                    "norm.backward", values[chunk], gradients[chunk], *size, self._statistics
                )
            )

    def prepare_epoch(self, inputs: EpochInputs) -> list[StepInput]:
        self._batch_count += len(inputs.learning_rates)
        return []

    def prepare_evaluation(self) -> None:
        mean, variance = self._running
        self._statistics[0] = mean
        self._statistics[2] = self._parameter.weights[0] / np.sqrt(variance + EPS)

    def get_state_views(self) -> dict[str, list[Array]]:
        channels = slice(self.output.shape[0])
        views = {
            "weight": self._parameter.state[:, 0, channels],
            "bias": self._parameter.state[:, 1, channels],
            "running_mean": self._running[:1, channels],
            "running_var": self._running[1:, channels],
            "num_batches_tracked": self._batch_count[None],
        }
        return {f"{self._name}.{key}": [view] for key, view in views.items()}

    def _add_statistics(self, program: Program) -> None:
        chunks = program.split_batch(self.output)
        for sums, (chunk, task) in zip(self._sums, chunks, strict=False):
            # Sums around the chunk's first row avoid cancellation when the mean is far from 0.
            arrays = [self._inputs.values[chunk]] * 4
            task.append(bind_kernel("norm.sum_deviations", *arrays, *self._get_size(chunk), sums))
        row_counts = np.array([self._get_size(chunk)[0] for chunk, _ in chunks])
        program.add_calls(
            bind_kernel(
                "norm.merge_statistics",
                *(self._inputs.values, self._sums, row_counts, len(chunks), self.output.width),
                *(self._parameter.weights, self._statistics, self._running, MOMENTUM, EPS),
            )
        )

    def _get_size(self, chunk: slice) -> tuple[int, int]:
        """Return the row count and the width of a chunk's matrix."""
        return (chunk.stop - chunk.start) * self.output.position_count, self.output.width
