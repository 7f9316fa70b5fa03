"""Morphological filters over square windows of an odd width, for arrays (y, x)."""

import numpy as np
from scipy import ndimage

from mnist_sweep.data.dataset import Array


def apply_dilation(values: Array, window: int) -> Array:
    """Return the maximum in each window. Doubling the span in steps is much faster than SciPy."""
    values = np.pad(values, window // 2, "edge")
    for _axis in range(2):
        span = 1
        while step := min(span, window - span):
            values = np.maximum(values[step:], values[:-step])
            span += step
        values = values.T
    return values


def apply_closing(gray: Array, window: int) -> Array:
    """Fill in what is dark and narrower than `window`, which leaves the paper and its shadows.

    The padding makes a dark region along an edge, such as a table, too wide to be filled in.
    """
    inner = slice(window // 2, -(window // 2))
    dilated = apply_dilation(np.pad(gray, window // 2, "edge"), window)
    return ~apply_dilation(~dilated, window)[inner, inner]


def compute_gradient(gray: Array) -> Array:
    """Return the morphological gradient: the range of values in each 3 x 3 window."""
    gradient: Array = apply_dilation(gray, 3) - ~apply_dilation(~gray, 3)
    return gradient


def find_boundary(mask: Array) -> Array:
    boundary: Array = mask & apply_dilation(~np.pad(mask, 1), 3)[1:-1, 1:-1]
    return boundary


def crop_mask(mask: Array) -> Array:
    """Return the bounding box of the mask's true pixels."""
    box: Array = mask[ndimage.find_objects(mask.astype(np.uint8))[0]]
    return box


def label_components(mask: Array) -> tuple[Array, int]:
    """Return the labels of the 8-connected components, counted from 1, and their count."""
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    return labels, count
