"""Normalizes a batch of images, and augments it in training."""

from functools import partial

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.training import FlipCropSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.augment import draw_augmentation
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.layers.base import (
    Context,
    Operation,
    StepInput,
    create_batch_input,
)
from mnist_sweep.train.engines.compiled.program import Program, Task
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate


class ImageInput(Operation):
    def __init__(self, pixels: Array, context: Context) -> None:
        self._pixels, self._spec = pixels, context.spec
        self._normalization = compute_normalization(context.spec)
        self._is_augmented = context.spec.augmentation.kind != "none"
        values, no_gradients = allocate(*pixels.shape), allocate(context.capacity, 0)
        self.output = Tensor(context.spec.info.shape, values, no_gradients, is_input=True)
        channel_count, height, width = self.output.shape
        self._padded = allocate(context.capacity, channel_count, height + 3, width + 3)
        self._matrices = allocate(context.capacity, 2, 3)

    def add_forward(self, program: Program) -> None:
        is_augmented = program.is_training and self._is_augmented
        for chunk, task in program.split_batch(self.output):
            task += self._bind_resample(chunk) if is_augmented else self._bind_normalize(chunk)

    def prepare_epoch(self, inputs: EpochInputs) -> list[StepInput]:
        if not self._is_augmented:
            return []
        draws = draw_augmentation(self._spec, inputs.first_step, len(inputs.indices))
        matrices = _compute_pixel_matrices(self._spec, draws)
        matrices[..., 2] += 1  # the border
        return [create_batch_input(self._matrices, matrices, self._spec.batch_size)]

    def _bind_normalize(self, chunk: slice) -> Task:
        pixels, values = self._pixels[chunk], self.output.values[chunk]
        shape = *pixels.shape[:2], self.output.position_count
        return [bind_kernel("images.normalize", pixels, values, *shape, *self._normalization)]

    def _bind_resample(self, chunk: slice) -> Task:
        pixels, padded, values = self._pixels[chunk], self._padded[chunk], self.output.values[chunk]
        plane_size = self.output.position_count
        scratch = allocate(plane_size, dtype=np.int32), allocate(2, plane_size)
        transform = *self._normalization, self._matrices[chunk]
        return [
            partial(np.copyto, padded[..., 1:-2, 1:-2], pixels),
            bind_kernel("images.resample", padded, values, *pixels.shape, *transform, *scratch),
        ]


def compute_normalization(spec: TrialSpec) -> tuple[Array, Array]:
    """Return each channel's `scale` and `shift`: a byte becomes `byte * scale + shift`."""
    mean, std = np.array(spec.normalization.mean), np.array(spec.normalization.std)
    return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)


def _compute_pixel_matrices(spec: TrialSpec, draws: Array) -> Array:
    """Return the (image, 2, 3) matrices from an output pixel's (x, y, 1) to its source's (x, y)."""
    _, height, width = spec.info.shape
    if isinstance(spec.augmentation, FlipCropSpec):
        is_flipped, top, left = draws.T
        x_direction, padding = 1 - 2 * is_flipped, spec.augmentation.padding
        matrices = np.zeros((len(draws), 2, 3), np.float32)
        matrices[:, 0, 0], matrices[:, 1, 1] = x_direction, 1
        matrices[:, 0, 2] = x_direction * (left - padding) + is_flipped * (width - 1)
        matrices[:, 1, 2] = top - padding
        return matrices
    # `draws` is in the coordinates of `affine_grid`, which run from -1 to 1 between the edges.
    pixel_to_grid = np.array(
        [[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]]
    )
    half_size = np.array([width, height]) / 2
    transformed = (draws.reshape(-1, 3) @ pixel_to_grid).reshape(-1, 2, 3) * half_size[:, None]
    transformed[..., 2] += half_size - 0.5
    return np.asarray(transformed, np.float32)
