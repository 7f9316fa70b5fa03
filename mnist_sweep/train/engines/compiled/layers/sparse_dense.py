"""A first dense layer that reads the images' bytes, and skips the zero pixels."""

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.jit.call import Constant, bind_kernel
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.layers.images import compute_normalization
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import allocate, allocate_tensor, round_up

PANEL_VECTORS = 8  # enough independent sums to hide the latency of a multiply-add


class SparseDense(Operation):
    """Has a contiguous parameter for each panel of outputs, so that a panel fits the L2 cache."""

    def __init__(self, layer: Layer, pixels: Array, context: Context) -> None:
        self._name, self._pixels, self._optimizer = layer.name, pixels, context.optimizer
        self._output_count, self._pixel_count = layer.weight_shape
        scales, shifts = compute_normalization(context.spec)
        self._normalization = float(scales[0]), float(shifts[0])
        self._panels = {}  # by first output
        for start in range(0, self._output_count, PANEL_VECTORS * LANES):
            vector_count = min(round_up(self._output_count - start) // LANES, PANEL_VECTORS)
            width = LANES << (vector_count - 1).bit_length()  # few sizes, so few compilations
            self._panels[start] = self._optimizer.create_parameter(self._pixel_count + 1, width)
        self.output = allocate_tensor(context.capacity, layer.shape, start + width)
        self._pixel_stride = context.capacity | 1  # odd, so that the rows use all cache sets
        self._by_image = _allocate_sparse(context.capacity, self._pixel_count)
        self._by_pixel = _allocate_sparse(self._pixel_count, self._pixel_stride)

    def add_forward(self, program: Program) -> None:
        sizes = program.batch_size, self._pixel_count
        matrices = *self._by_image, *self._by_pixel, self._pixel_stride
        program.add_calls(bind_kernel("sparse.compress", self._pixels, *sizes, *matrices))
        program.add_stage(
            [
                bind_kernel(
                    "sparse.forward",
                    Constant(panel.weights.shape[1] // LANES),
                    *(*self._by_image, *sizes, *self._normalization),
                    *(panel.weights, self.output.values[:, start:], self.output.width),
                )
            ]
            for start, panel in self._panels.items()
        )

    def add_backward(self, program: Program) -> None:
        sizes = program.batch_size, self._pixel_count
        # In reverse, because the last panel's weights are the ones still in the cache.
        program.add_stage(
            [
                bind_kernel(
                    "sparse.backward",
                    Constant(panel.weights.shape[1] // LANES),
                    *(*self._by_pixel, self._pixel_stride, *sizes, *self._normalization),
                    *(self.output.gradients[:, start:], self.output.width),
                    allocate(program.batch_size, panel.weights.shape[1]),
                    *(panel.gradients, self._optimizer.updates_early),
                    *(panel.weights, panel.stride, self._optimizer.step_settings),
                )
            ]
            for start, panel in reversed(self._panels.items())
        )

    def get_state_views(self) -> dict[str, list[Array]]:
        states = [
            panel.state[..., : self._output_count - start] for start, panel in self._panels.items()
        ]
        return {
            f"{self._name}.weight": [state[:, :-1].transpose(0, 2, 1) for state in states],
            f"{self._name}.bias": [state[:, -1] for state in states],
        }


def _allocate_sparse(row_count: int, stride: int) -> tuple[Array, Array]:
    """Return the entries of a sparse matrix, and the count of each row's entries."""
    return allocate(row_count, stride, dtype=np.uint32), allocate(row_count, dtype=np.int32)
