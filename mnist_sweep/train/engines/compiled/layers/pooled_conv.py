"""A convolution followed by max-pooling, whose backward pass visits only the maxima."""

from functools import partial

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.jit.call import Constant, bind_kernel
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.layers.conv import Conv, compute_offsets, get_interior
from mnist_sweep.train.engines.compiled.layers.pool import MaxPool
from mnist_sweep.train.engines.compiled.program import Program, Task, count_chunks
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate, fill_zeros, round_up

TILE_SIZES = 3, 5, 9  # the vectors of a patch that are held in registers at once


class PooledConv(Operation):
    """The backward kernel reads a patch as whole vectors, so it has its own layout of the weights.

    That layout is (output channel, vector, lane). A lane that holds no tap has the weight 0.
    """

    def __init__(
        self, conv_layer: Layer, pool_layer: Layer, inputs: Tensor, context: Context
    ) -> None:
        self._conv = conv = Conv(conv_layer, inputs, context)
        self._optimizer, self._padding = context.optimizer, int(conv_layer.options[2])
        patch_offsets = compute_offsets(conv.padded_inputs[0], *conv_layer.shape[1:])
        self._pool = MaxPool(pool_layer, conv.output, context, patch_offsets)
        self.output = self._pool.output
        starts = _cover_with_vectors(conv.tap_offsets)
        vectors = np.searchsorted(starts, conv.tap_offsets, side="right") - 1
        self._tap_lanes = vectors * LANES + conv.tap_offsets - starts[vectors]
        large_sizes = (size for size in TILE_SIZES if size >= len(starts))
        self._tile_size = min(large_sizes, default=max(TILE_SIZES))
        self._vector_offsets = np.resize(starts, round_up(len(starts), self._tile_size))
        self._weights = allocate(conv_layer.shape[0], len(self._vector_offsets) * LANES)
        chunk_count = count_chunks(context.capacity, inputs)
        self._weight_gradients = allocate(chunk_count, *self._weights.shape)
        self._bias_gradients = allocate(chunk_count, self.output.width)
        self._padded_gradients = allocate(*conv.padded_inputs.shape)

    def add_forward(self, program: Program) -> None:
        self._conv.add_forward(program)
        self._pool.add_forward(program)

    def add_backward(self, program: Program) -> None:
        inputs, parameter = self._conv.inputs, self._conv.parameter
        chunks = program.split_batch(self.output)
        for index, (chunk, task) in enumerate(chunks):
            calls = self._bind_chunk_backward(index, chunk)
            if inputs.is_input:
                task += calls
            else:
                padded = self._padded_gradients[chunk]
                interior = get_interior(padded, self._padding)
                copy = partial(np.copyto, inputs.gradients[chunk], interior)
                task += [partial(fill_zeros, padded), *calls, copy]
        if not inputs.is_input:
            program.prologue.append([self._copy_weights])
        update = self._optimizer.bind_early_update(parameter, parameter.gradients)
        program.epilogue.append([partial(self._sum_gradients, len(chunks)), *update])

    def get_state_views(self) -> dict[str, list[Array]]:
        return self._conv.get_state_views()

    def _bind_chunk_backward(self, index: int, chunk: slice) -> Task:
        images, gradients = self._conv.padded_inputs[chunk], self.output.gradients[chunk]
        position_count, width = self.output.position_count, self.output.width
        row_count, weight_gradients = len(images) * position_count, self._weight_gradients[index]
        return [
            partial(fill_zeros, weight_gradients),
            bind_kernel("bias.sum_rows", gradients, self._bias_gradients[index], row_count, width),
            bind_kernel(
                "conv.backward_pooled",
                *(Constant(self._tile_size), not self._conv.inputs.is_input),
                *(images, self._padded_gradients[chunk], len(images), images[0].size),
                *(gradients, self._pool.tags[chunk], position_count, self.output.shape[0], width),
                *(self._vector_offsets, len(self._vector_offsets), self._weights, weight_gradients),
                *(allocate(position_count, dtype=np.int32), allocate(position_count)),
            ),
        ]

    def _copy_weights(self) -> None:
        matrix = self._conv.parameter.weights[:-1, : len(self._weights)]
        self._weights[:, self._tap_lanes] = matrix.T

    def _sum_gradients(self, chunk_count: int) -> None:
        gradients = self._conv.parameter.gradients
        total = self._weight_gradients[:chunk_count].sum(axis=0)
        gradients[:-1, : len(total)] = total.take(self._tap_lanes, axis=1).T
        gradients[-1] = self._bias_gradients[:chunk_count].sum(axis=0)


def _cover_with_vectors(offsets: Array) -> Array:
    """Return the ascending starts of the fewest vectors that cover all `offsets`."""
    starts: list[int] = []
    for offset in sorted(offsets.tolist()):
        if not starts or offset >= starts[-1] + LANES:
            starts.append(offset)
    return np.array(starts)
