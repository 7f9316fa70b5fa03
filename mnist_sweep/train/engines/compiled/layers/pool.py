"""Max-pooling."""

from functools import partial

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate, allocate_tensor, fill_zeros


class MaxPool(Operation):
    def __init__(
        self, layer: Layer, inputs: Tensor, context: Context, pixel_tags: Array | None = None
    ) -> None:
        """`tags` records the entry of `pixel_tags` at each maximum; by default, its offset."""
        self._inputs, self.output = inputs, allocate_tensor(context.capacity, layer.shape)
        self.tags = allocate(*self.output.values.shape, dtype=np.int32)
        pixels = _list_window_pixels(layer, inputs)
        self._window_offsets = pixels * inputs.width
        window_tags = self._window_offsets if pixel_tags is None else pixel_tags[pixels]
        self._window_tags = window_tags.astype(np.int32).view(np.float32)  # tiles hold floats

    def add_forward(self, program: Program) -> None:
        windows = self._window_offsets, self._window_tags, *self._window_tags.shape
        for chunk, task in program.split_batch(self.output):
            images = self._inputs.values[chunk]
            inputs = images, len(images), self._inputs.image_size
            outputs = self.output.values[chunk], self.tags[chunk].view(np.float32)
            task.append(bind_kernel("pool.forward", *inputs, *windows, *outputs, self.output.width))

    def add_backward(self, program: Program) -> None:
        for chunk, task in program.split_batch(self.output):
            target = self._inputs.gradients[chunk]
            sources = self.output.gradients[chunk], self.tags[chunk]
            shape = len(target), self.output.position_count, self.output.width
            task.append(partial(fill_zeros, target))
            task.append(bind_kernel("pool.backward", *sources, *shape, target, target[0].size))


def _list_window_pixels(layer: Layer, inputs: Tensor) -> Array:
    """Return the input pixels' indices, shaped (window, tap). Padding repeats the nearest pixel."""
    size, stride, padding = map(int, layer.options)
    rows, columns = (
        np.clip(np.arange(count)[:, None] * stride - padding + np.arange(size), 0, side - 1)
        for count, side in zip(layer.shape[1:], inputs.shape[1:], strict=True)
    )
    pixels: Array = rows[:, None, :, None] * inputs.shape[2] + columns[None, :, None, :]
    return pixels.reshape(-1, size * size)
