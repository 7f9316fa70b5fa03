"""Decodes a data set's image files into one array."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mnist_sweep.data import image_files
from mnist_sweep.data.dataset import Array
from mnist_sweep.data.image_files import ImageSource
from mnist_sweep.data.limits import check_data_size
from mnist_sweep.data.pixels import compute_white_level
from mnist_sweep.messages import format_count, print_notice

MAX_KEPT_SIZE = 64  # images that share a size up to this keep it
DEFAULT_SIZE = 32
PROGRESS_INTERVAL_SECONDS = 1.0


class DecodedImages(NamedTuple):
    images: Array  # uint8 (image, channel, y, x)
    white_level: float | None  # None without any 16-bit or float image
    notices: list[str]


def decode_images(
    sources: Sequence[ImageSource], size: int | None, *, share_scale: bool = True
) -> DecodedImages:
    """Decode `sources` to one shape, which has one channel unless an image has color.

    Args:
        size: The width and height to resize to.
        share_scale: Whether 16-bit and float images get one white level. Format 1 had one for each.
    """
    arrays: dict[int, Array] = {}
    maxima: dict[int, float] = {}  # of the images that wait for the white level, by index
    original_sizes, is_integer, clipped_sources = set(), True, []
    for index, source in enumerate(report_progress(sources)):
        image = image_files.decode_image(source)
        original_sizes.add(image.size)
        if share_scale and image_files.has_high_bit_depth(image):
            values = np.asarray(image)
            maxima[index] = float(values.max(where=np.isfinite(values), initial=0))
            is_integer &= image.mode != "F"
            if not (np.isfinite(values) & (values >= 0)).all():
                clipped_sources.append(source)
        else:
            arrays[index] = _reduce_image(image, None, size, len(sources))

    white_level = None
    if maxima:
        white_level = compute_white_level(max(maxima.values()), is_integer=is_integer)
    for index in report_progress(list(maxima)):
        image = image_files.decode_image(sources[index])
        arrays[index] = _reduce_image(image, white_level, size, len(sources))

    images = _stack_images([arrays[index] for index in range(len(sources))])
    height, width = images.shape[2:]
    notices = []
    if not size and original_sizes != {(width, height)}:
        notices.append(f"Images are resized to {width}x{height}; dataset.size sets another size.")
    if clipped_sources:
        notices.append(
            f"Negative, infinite and NaN pixels are clipped in "
            f"{format_count(len(clipped_sources), 'image')}, such as {clipped_sources[0]}."
        )
    return DecodedImages(images, white_level, notices)


def report_progress[T](items: Sequence[T]) -> Iterator[T]:
    """Yield the images to decode, with a notice after each tenth if that takes long enough."""
    step, report_time = max(len(items) // 10, 1), time.monotonic()
    for index, item in enumerate(items):
        if index % step == 0 and time.monotonic() - report_time >= PROGRESS_INTERVAL_SECONDS:
            print_notice(f"Decoded {index:,} of {len(items):,} images")
            report_time = time.monotonic()
        yield item


def _reduce_image(
    image: Image.Image, white_level: float | None, size: int | None, image_count: int
) -> Array:
    """Return uint8 (y, x) or (y, x, channel), at a size that is cheap to keep."""
    image = image_files.convert_to_8_bits(image, white_level)
    if size or max(image.size) > MAX_KEPT_SIZE:
        image = image.resize((size or DEFAULT_SIZE,) * 2)
    array = np.asarray(image)
    advice = "use a subset, or a smaller dataset.size"
    check_data_size(f"{image_count:,} decoded images", image_count * array.nbytes, advice)
    return array


def _stack_images(arrays: list[Array]) -> Array:
    if len({array.shape[:2] for array in arrays}) > 1:
        arrays = [np.asarray(Image.fromarray(x).resize((DEFAULT_SIZE,) * 2)) for x in arrays]
    has_color = any(x.ndim == 3 and (x != x[..., :1]).any() for x in arrays)
    channel_count = 3 if has_color else 1
    images = np.empty((len(arrays), channel_count, *arrays[0].shape[:2]), np.uint8)
    for image, array in zip(images, arrays, strict=True):
        image[:] = np.atleast_3d(array).transpose(2, 0, 1)[:channel_count]
    return images
