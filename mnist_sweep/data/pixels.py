"""Converts arrays of pixels in any layout and scale to uint8 (image, channel, y, x)."""

import math
from collections.abc import Mapping

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.messages import UserError
from mnist_sweep.spec.fields import format_value

_CHUNK_SIZE = 2**22  # values that are converted to float at a time


def compute_white_level(maximum: float, *, is_integer: bool) -> float:
    """Return the value that becomes 255, given the maximum of a whole 16-bit or float data set."""
    if is_integer:
        return max(255, 2 ** int(maximum).bit_length() - 1)  # 4,095 for a 12-bit sensor
    if maximum < 1.001:
        return 1
    return 255 if 16 < maximum <= 255 else maximum


def scale_to_bytes(values: Array, white_level: float) -> Array:
    """Map 0 to `white_level` onto 0 to 255. NaN becomes 0, and values outside are clipped."""
    scaled: Array = np.clip(np.nan_to_num(values / white_level), 0, 1) * 255
    return scaled.round().astype(np.uint8)


def find_image_shape(value_count: int, shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """Return the shape of an image that is a row of `value_count` values: `shape`, or a square."""
    shape = shape or (math.isqrt(value_count),) * 2
    return shape if math.prod(shape) == value_count else None


def format_shape_error(value_count: int, shape: tuple[int, ...] | None) -> str:
    if shape:
        return f"has {value_count:,} pixel values in a row, but dataset.shape={format_value(shape)}"
    advice = "dataset.shape=[HEIGHT,WIDTH]"
    if (side := math.isqrt(value_count // 3)) ** 2 * 3 == value_count:
        advice = (
            f"dataset.shape=[{side},{side},3], or [3,{side},{side}] for one color after another"
        )
    return f"has {value_count:,} pixel values in a row, which is not a square number; set {advice}"


def convert_layout(source: str, images: Array, shape: tuple[int, ...] | None) -> Array:
    """Return a view of `images` as (image, channel, y, x). `shape` is that of a flat image."""
    if images.ndim == 2:
        image_shape = find_image_shape(images.shape[1], shape)
        if image_shape is None:
            raise UserError(f"{source}: {format_shape_error(images.shape[1], shape)}")
        images = images.reshape(len(images), *image_shape)
    if images.size and images.ndim == 3:
        return images[:, None]
    if images.size and images.ndim == 4 and images.shape[3] in (1, 3):
        return images.transpose(0, 3, 1, 2)
    if images.size and images.ndim == 4 and images.shape[1] in (1, 3):
        return images
    raise UserError(
        f"{source}: the images have the shape {images.shape}; expected (images, height, width), "
        "with or without an axis of 1 or 3 channels"
    )


def measure_white_level(arrays: Mapping[str, Array]) -> float:
    """Return the one white level of all `arrays`, which are keyed by their source."""
    levels = {source: _measure_array(source, values) for source, values in arrays.items()}
    lowest, highest = min(levels, key=levels.__getitem__), max(levels, key=levels.__getitem__)
    if levels[lowest] == 1 < levels[highest]:
        raise UserError(
            f"{lowest}: has pixels from 0 to 1, but {highest} has them up to "
            f"{levels[highest]:,.0f}; save all splits on one scale"
        )
    return levels[highest]


def _measure_array(source: str, values: Array) -> float:
    if values.dtype.kind not in "buif":
        raise UserError(f"{source}: the pixels have the type {values.dtype}; expected numbers")
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(low + high):
        index = np.argwhere(~np.isfinite(values))[0, 0]
        raise UserError(f"{source}: image {index} has a pixel that is NaN or infinite")
    # The bounds allow for rounding errors.
    if low > -0.001 and high < 1.001:
        return 1
    if low > -0.5 and 16 < high < 255.5:
        return 255
    if low >= 0 and (values.dtype.kind != "f" or (values == values.round()).all()):
        return compute_white_level(high, is_integer=True)
    raise UserError(
        f"{source}: has pixels from {low:g} to {high:g}; expected 0 to 1, 0 to 255 or 16-bit "
        "integers, before any normalization"
    )


def convert_scale(images: Array, white_level: float) -> Array:
    """Return `images` as uint8, without a float copy of all of them."""
    if images.dtype == np.uint8 and white_level == 255:
        return images
    factor = np.float32(255 / white_level)
    chunks = np.array_split(images, images.size // _CHUNK_SIZE + 1)
    return np.concatenate([(x * factor).round().clip(0, 255).astype(np.uint8) for x in chunks])
