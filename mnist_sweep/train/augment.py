"""The random augmentation parameters of each training image. Imports no torch."""

import math

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.training import AffineSpec, FlipCropSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.random import AUGMENTATION_STREAM, derive_keys, draw_uniform

DRAWS_PER_IMAGE = 4


def draw_augmentation(spec: TrialSpec, first_step: int, image_count: int) -> Array:
    """Return a float32 row for each of the `image_count` images that follow step `first_step`.

    The columns depend on `spec.augmentation`:
        affine: The 2 x 3 matrix of `affine_grid(align_corners=False)`, row by row. Sampling is
            bilinear, and pixels outside the image are 0 before normalization.
        flip_crop: (is_flipped, top, left). The image is flipped horizontally, padded with zeros,
            and cropped at that offset, which runs from 0 to `2 * padding`.
        none: No columns.
    """
    if not isinstance(spec.augmentation, AffineSpec | FlipCropSpec):
        return np.empty((image_count, 0), np.float32)
    batch_size = min(spec.batch_size, image_count)
    step_count = math.ceil(image_count / batch_size)
    keys = derive_keys(spec.seed, AUGMENTATION_STREAM, first_step, step_count)
    draws = draw_uniform(keys, DRAWS_PER_IMAGE * batch_size).reshape(-1, DRAWS_PER_IMAGE)
    draws = draws[:image_count].T
    if isinstance(spec.augmentation, AffineSpec):
        _, height, width = spec.info.shape
        columns = _compute_affine_matrix(spec.augmentation, draws, height / width)
    else:
        offsets = np.floor(draws[1:3].astype(np.float64) * (2 * spec.augmentation.padding + 1))
        columns = [draws[0] < 0.5, *offsets]
    return np.stack(columns, axis=1).astype(np.float32)


def _compute_affine_matrix(affine: AffineSpec, draws: Array, aspect_ratio: float) -> list[Array]:
    rotation, zoom, shift_x, shift_y = 2 * draws - 1
    angle = rotation * math.radians(affine.degrees)
    scale = 1 + zoom * affine.scale
    cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
    max_shift = 2 * affine.translate  # grid coordinates run from -1 to 1
    first_row = [cos, -sin * aspect_ratio, shift_x * max_shift]
    second_row = [sin / aspect_ratio, cos, shift_y * max_shift]
    return [*first_row, *second_row]
