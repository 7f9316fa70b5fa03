"""Locates a digit in an image, and normalizes its stroke width, size and position."""

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from mnist_sweep.data.dataset import Array
from mnist_sweep.infer.handwriting import paper
from mnist_sweep.infer.handwriting.filters import apply_dilation, crop_mask, label_components
from mnist_sweep.infer.handwriting.strokes import STRONG_THRESHOLD, WEAK_THRESHOLD, find_digit

IMAGE_SIZE, BOX_SIZE = 28, 20  # MNIST fits a digit into the box, and centers its mass in the image
MIN_STROKE_WIDTH, MAX_STROKE_WIDTH = 2.4, 3.4  # in MNIST's pixels
MIN_DIGIT_SIZE = 8  # in the input's pixels; in a small input, `MIN_DIGIT_FRACTION` of its size
MIN_DIGIT_FRACTION = 0.16
THUMBNAIL_SIZE, OVERVIEW_SIZE, CLOSE_UP_SIZE = 100, 320, 160  # the longer side in each search


def preprocess_digit(image: Image.Image) -> Array | None:
    """Return the digit as uint8 (28, 28), or None if the image has none."""
    gray = image.convert("L")
    if gray.size == (IMAGE_SIZE, IMAGE_SIZE):
        for pixels in np.asarray(gray), ~np.asarray(gray):
            if _has_mnist_form(pixels):
                return pixels
    mask = _locate_digit(_crop_to_sheet(gray))
    return None if mask is None else _center_digit(_normalize_stroke_width(mask))


def _has_mnist_form(pixels: Array) -> bool:
    foreground = np.where(pixels > 32, pixels, 0)  # lower values may be JPEG artifacts
    if foreground.max() < 200 or np.median(pixels) > 8:
        return False
    size = max(crop_mask(foreground > 0).shape)
    offset = np.abs(np.subtract(ndimage.center_of_mass(foreground), IMAGE_SIZE / 2)).max()
    return bool(BOX_SIZE - 3 <= size <= BOX_SIZE + 1 and offset < 1)


def _crop_to_sheet(gray: Image.Image) -> Image.Image:
    """Rectify a sheet that lies on a table, or a dark canvas in a light window."""
    factor = max(max(gray.size) // THUMBNAIL_SIZE, 1)
    thumbnail = np.asarray(gray.reduce(factor))
    corners = paper.find_sheet_corners(thumbnail)
    if corners is None and (corners := paper.find_sheet_corners(~thumbnail)) is None:
        return gray
    corners = factor * (0.95 * corners + 0.05 * corners.mean(axis=0) + 0.5)  # inside the edge
    size = np.linalg.norm(corners[[3, 1]] - corners[0], axis=1).astype(int).tolist()
    return gray.transform(
        size, Image.Transform.QUAD, corners.ravel().tolist(), Image.Resampling.BILINEAR
    )


def _locate_digit(gray: Image.Image) -> Array | None:
    """Return the digit's mask from an overview or, if it is small there, from a close-up."""
    image_size = max(gray.size)
    overview_size = int(np.clip(image_size, CLOSE_UP_SIZE // 2, OVERVIEW_SIZE))
    overview = _resize_region(gray, np.zeros(2), np.array(gray.size), overview_size)
    if (background := paper.find_tight_crop_background(overview)) is not None:
        return _segment_tight_crop(overview, background)
    is_inverted = paper.is_light_on_dark(overview)
    mask = find_digit(~overview if is_inverted else overview)
    if mask is None or max(crop_mask(mask).shape) > max(overview_size, CLOSE_UP_SIZE) / 3:
        return mask
    scale = image_size / overview_size
    points = np.argwhere(mask)[:, ::-1] * scale  # (point, xy)
    digit_size = np.ptp(points, axis=0).max()
    if digit_size < min(MIN_DIGIT_SIZE, MIN_DIGIT_FRACTION * image_size):
        return None
    margin = 0.4 * digit_size + 2 * scale
    start, stop = points.min(axis=0) - margin, points.max(axis=0) + margin
    close_up = _resize_region(gray, start.clip(0), stop.clip(0, gray.size), CLOSE_UP_SIZE)
    mask = find_digit(~close_up if is_inverted else close_up)
    return None if mask is None or len(crop_mask(mask)) < CLOSE_UP_SIZE / 8 else mask


def _segment_tight_crop(gray: Array, background: int) -> Array | None:
    """A connected, evenly dark glyph needs no search. Any other gets a margin for one."""
    if gray.max() - background > background - gray.min():
        gray, background = ~gray, 255 - background
    darkness = (background - gray.astype(np.float32)) / (background - gray.min())
    mask: Array = darkness > STRONG_THRESHOLD
    faint_mask = (darkness > WEAK_THRESHOLD) & ~apply_dilation(mask, 7)
    if label_components(mask)[1] == 1 and faint_mask.sum() < 0.05 * mask.sum():
        return mask
    return find_digit(np.pad(gray, max(gray.shape) // 8, constant_values=background))


def _resize_region(gray: Image.Image, start: Array, stop: Array, longer_side: int) -> Array:
    """Return the region between two (x, y) corners, scaled to `longer_side` pixels."""
    size = np.ceil((stop - start) * longer_side / (stop - start).max()).astype(int)
    box = (*start.tolist(), *stop.tolist())
    return np.asarray(gray.resize(size.tolist(), Image.Resampling.BILINEAR, box, reducing_gap=3))


def _normalize_stroke_width(mask: Array) -> Array:
    mask = crop_mask(mask)
    size = max(mask.shape)
    mask = np.pad(mask, size // 8 + 1)
    distances = ndimage.distance_transform_edt(mask)
    width = 4 * (distances[mask].mean() - 0.5)  # the mean distance is a quarter of the width
    fraction = np.clip(width / size, MIN_STROKE_WIDTH / BOX_SIZE, MAX_STROKE_WIDTH / BOX_SIZE)
    radius = (fraction * size - width) / (1 - fraction) / 2  # the digit grows with its strokes
    if radius >= 0:
        return crop_mask(ndimage.distance_transform_edt(~mask) <= radius + 0.5)
    # Erosion keeps the core of each stroke, so that a thinner one stays connected.
    core_distances = apply_dilation(distances, int(width) | 1) / 2
    return crop_mask(distances > np.minimum(-radius, core_distances))


def _center_digit(mask: Array) -> Array:
    scale = max(mask.shape) / BOX_SIZE
    margin = int(scale * IMAGE_SIZE)
    canvas = ImageOps.expand(Image.fromarray(mask).convert("L"), margin)
    y, x = np.array(ndimage.center_of_mass(mask)) + margin + 0.5 - scale * (IMAGE_SIZE / 2 + 0.5)
    box = (x, y, x + scale * IMAGE_SIZE, y + scale * IMAGE_SIZE)
    return np.asarray(canvas.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.HAMMING, box))
