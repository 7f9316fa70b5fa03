"""The buffers that kernels read and write."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Shape
from mnist_sweep.train.engines.compiled.jit.target import LANES

CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class Tensor:
    """A layer's output for a batch, and the loss's gradient with respect to it.

    The arrays are (image, unit) or (image, y, x, channel). Their last axis is padded to whole
    vectors. A padding unit has zero weights and zero gradients, and no other unit reads it.

    Only the network's input is (image, channel, y, x), without padding and without a gradient.
    """

    shape: Shape  # of one image, in PyTorch's layout
    values: Array
    gradients: Array
    is_input: bool = False
    flattened_shape: Shape | None = None  # the (channel, y, x) that lies here as (y, x, channel)

    @property
    def width(self) -> int:
        return int(self.values.shape[-1])

    @property
    def image_size(self) -> int:
        return math.prod(self.values.shape[1:])

    @property
    def position_count(self) -> int:
        return math.prod(self.shape[1:])


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def allocate(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return zeros that start on a cache line. A kernel may read one cache line past their end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def allocate_tensor(capacity: int, shape: Shape, width: int | None = None) -> Tensor:
    """Return a tensor for up to `capacity` images of `shape`, padded to `width` channels."""
    padded_shape = capacity, *shape[1:], width or round_up(shape[0])
    return Tensor(shape, allocate(*padded_shape), allocate(*padded_shape))


def fill_zeros(array: Array) -> None:
    array.view(np.uint8).fill(0)  # NumPy uses `memset` for bytes only
