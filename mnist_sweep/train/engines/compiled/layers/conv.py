"""A convolution with stride 1."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.jit.call import Constant, bind_kernel
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.program import Program, Task, count_chunks
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate, allocate_tensor

# The rows of a register tile, by its vectors. With the operands, each fills 16 registers at most.
TILE_ROWS = {1: 8, 2: 6, 3: 4}


class Patches(NamedTuple):
    """A matrix whose entry (i, k) is `values.flat[row_offsets[i] + column_offsets[k]]`."""

    values: Array
    row_offsets: Array
    column_offsets: Array

    def transpose(self) -> "Patches":
        return Patches(self.values, self.column_offsets, self.row_offsets)


class Conv(Operation):
    """The parameter has a row for each (y, x, input channel), and the bias in its last row."""

    def __init__(self, layer: Layer, inputs: Tensor, context: Context) -> None:
        self._layer, self.inputs, self._optimizer = layer, inputs, context.optimizer
        self._size, _, self._padding = map(int, layer.options)
        self.output = allocate_tensor(context.capacity, layer.shape)
        matrix_shape = math.prod(layer.weight_shape[1:]) + 1, self.output.width
        self.parameter = self._optimizer.create_parameter(*matrix_shape)
        self.padded_inputs = _allocate_padded(inputs, self._padding)
        patch_shape = self._size, self._size, inputs.shape[0]
        self.tap_offsets = compute_offsets(self.padded_inputs[0], *patch_shape)
        self._gradient_padding = max(self._size - 1 - self._padding, 0)
        self._padded_gradients = _allocate_padded(self.output, self._gradient_padding)
        self._chunk_gradients = allocate(count_chunks(context.capacity, inputs), *matrix_shape)

    def add_forward(self, program: Program) -> None:
        inputs = _view_channels_last(self.inputs.values, self.inputs)
        weights, outputs = self.parameter.weights, self.output.values
        for chunk, task in program.split_batch(self.output):
            interior = get_interior(self.padded_inputs[chunk], self._padding)
            task.append(partial(np.copyto, interior, inputs[chunk]))
            task += _bind_product(self._get_patches(chunk), weights, weights[-1], outputs[chunk])

    def add_backward(self, program: Program) -> None:
        width, parameter = self.output.width, self.parameter
        chunks = program.split_batch(self.output)
        chunk_gradients = self._chunk_gradients[: len(chunks)]
        for target, (chunk, task) in zip(chunk_gradients, chunks, strict=True):
            gradients = self.output.gradients[chunk].reshape(-1, width)
            patches = self._get_patches(chunk).transpose()
            task += _bind_product(patches, gradients, allocate(width), target[:-1])
            task.append(bind_kernel("bias.sum_rows", gradients, target[-1], *gradients.shape))
        if not self.inputs.is_input:
            self._add_input_gradients(program)
        sum_chunks = partial(np.add.reduce, chunk_gradients, out=parameter.gradients)
        update = self._optimizer.bind_early_update(parameter, parameter.gradients)
        program.epilogue.append([sum_chunks, *update])

    def get_state_views(self) -> dict[str, list[Array]]:
        state = self.parameter.state[..., : self._layer.shape[0]]
        weights = state[:, :-1].reshape(3, self._size, self._size, -1, state.shape[-1], copy=False)
        name = self._layer.name
        return {
            f"{name}.weight": [weights.transpose(0, 4, 3, 1, 2)],
            f"{name}.bias": [state[:, -1]],
        }

    def _add_input_gradients(self, program: Program) -> None:
        """Convolve the padded output gradients with the flipped, transposed weights."""
        size, (output_count, input_count, _, _) = self._size, self._layer.weight_shape
        matrix, padding = self.parameter.weights[:-1, :output_count], self._gradient_padding
        weights = matrix.reshape(size, size, input_count, -1, copy=False)
        flipped = allocate(size, size, output_count, self.inputs.width)
        source = weights[::-1, ::-1].transpose(0, 1, 3, 2)
        program.prologue.append([partial(np.copyto, flipped[..., :input_count], source)])
        start = padding + self._padding - (size - 1)  # above 0 if some outputs see only padding
        for chunk, task in program.split_batch(self.output):
            padded, target = self._padded_gradients[chunk], self.inputs.gradients[chunk]
            interior = get_interior(padded, padding)
            task.append(partial(np.copyto, interior, self.output.gradients[chunk]))
            patches = Patches(
                padded[:, start:, start:],
                compute_offsets(padded, *target.shape[:3]),
                compute_offsets(padded[0], size, size, output_count),
            )
            task += _bind_product(patches, flipped, allocate(self.inputs.width), target)

    def _get_patches(self, chunk: slice) -> Patches:
        images = self.padded_inputs[chunk]
        origins = compute_offsets(images, len(images), *self._layer.shape[1:])
        return Patches(images, origins, self.tap_offsets)


def compute_offsets(array: Array, *counts: int) -> Array:
    """Return the element offsets of the first `counts` entries along the leading axes, flat."""
    offsets = np.zeros(1, np.int64)
    for count, stride in zip(counts, array.strides, strict=False):
        offsets = np.add.outer(offsets, np.arange(count) * (stride // array.itemsize)).ravel()
    return offsets


def get_interior(images: Array, padding: int) -> Array:
    _, height, width, _ = images.shape
    return images[:, padding : height - padding, padding : width - padding]


def _allocate_padded(tensor: Tensor, padding: int) -> Array:
    """Return an (image, y, x, channel) view of zeros in the tensor's layout, with a border."""
    capacity, sides = len(tensor.values), [side + 2 * padding for side in tensor.shape[1:]]
    shape = (tensor.shape[0], *sides) if tensor.is_input else (*sides, tensor.width)
    return _view_channels_last(allocate(capacity, *shape), tensor)


def _view_channels_last(array: Array, tensor: Tensor) -> Array:
    return array.transpose(0, 2, 3, 1) if tensor.is_input else array


def _bind_product(left: Patches, right: Array, bias: Array, outputs: Array) -> Task:
    """Return the calls for `outputs = left @ right + bias`; their rows are contiguous."""
    width, row_count, depth = outputs.shape[-1], len(left.row_offsets), len(left.column_offsets)
    rows = np.minimum(np.arange(row_count + max(TILE_ROWS.values())), row_count - 1)
    # Panels are two vectors wide, after a first panel of three or one if the count is odd.
    odd_width = min(3 * LANES, width) if width % (2 * LANES) else 0
    panels = [(odd_width // LANES, 0, odd_width), (2, odd_width, width)]
    matrix = left.values, left.row_offsets[rows], row_count, left.column_offsets, depth
    return [
        bind_kernel(
            "conv.multiply",
            *(Constant(TILE_ROWS[vector_count]), Constant(vector_count)),
            *(*matrix, right[..., start:], bias[start:]),
            *(outputs[..., start:], rows * width, stop - start, width),
        )
        for vector_count, start, stop in panels
        if start < stop
    ]
