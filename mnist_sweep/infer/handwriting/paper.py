"""Finds the paper in an image, and how far each pixel differs from it. `gray` is uint8 (y, x)."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from mnist_sweep.data.dataset import Array
from mnist_sweep.infer.handwriting import filters


def get_window_sizes(gray: Array) -> list[int]:
    """Return upper bounds in pixels on the stroke width of a pen, a marker and a brush."""
    return [max(gray.shape) // divisor | 1 for divisor in (28, 9, 3)]


def compute_center_weights(shape: tuple[int, ...]) -> Array:
    """Return 1 in the center, and less near the edges, where tables, frames and fingers are."""
    y_weights, x_weights = (0.2 + 0.8 * np.sin(np.linspace(0, np.pi, n, dtype="f4")) for n in shape)
    return np.outer(y_weights, x_weights)


def compute_darkness(gray: Array, window: int) -> Array:
    """Return the fraction of the paper's brightness that is absorbed, which no shadow changes."""
    background = filters.apply_closing(gray, window)
    min_brightness = np.float32(np.percentile(background[::8, ::8], 90) / 2 + 1)  # of any paper
    darkness: Array = (background - gray) / np.maximum(background, min_brightness)
    return darkness


def is_light_on_dark(gray: Array) -> bool:
    """Return whether more strokes are brighter than their surroundings than darker."""
    thumbnail = np.asarray(Image.fromarray(gray).resize((20, 20), Image.Resampling.NEAREST))
    median = Image.fromarray(ndimage.median_filter(thumbnail, 11, mode="mirror"))
    background = np.asarray(median.resize(gray.shape[::-1], Image.Resampling.BILINEAR))
    weights = compute_center_weights(gray.shape) ** 2

    def score_dark_strokes(gray: Array, background: Array) -> float:
        # With cubes, a thin stroke of high contrast outweighs both noise and broad highlights.
        score = 0.0
        for window in get_window_sizes(gray):
            local_background = np.minimum(filters.apply_closing(gray, window), background)
            contrast = local_background.astype(np.float32) - gray
            score += float((weights * contrast.clip(0) * contrast**2).sum()) / window**3
        return score

    prior_odds = 1 + float(background.mean()) / 128  # a light background favors dark strokes
    light_score = score_dark_strokes(~gray, ~background)
    return light_score > prior_odds * score_dark_strokes(gray, background)


def find_sheet_corners(gray: Array) -> Array | None:
    """Return the (corner, xy) of a light sheet on a dark table, counterclockwise from top left."""
    table_level = np.percentile(_get_border(gray), 75)
    contrast = np.percentile(gray, 95) - table_level
    if contrast < 25:
        return None
    labels, _ = ndimage.label(filters.apply_closing(gray, 3) > table_level + 0.3 * contrast)
    blank_region = labels == np.bincount(labels[labels > 0]).argmax()
    sheet = ndimage.binary_fill_holes(blank_region)
    points = np.argwhere(sheet)[:, ::-1]
    corners: Array = points[(points @ [[-1, -1, 1, 1], [-1, 1, 1, -1]]).argmax(axis=0)]
    quadrilateral = Image.new("1", gray.shape[::-1])
    ImageDraw.Draw(quadrilateral).polygon(corners.ravel().tolist(), 1)
    side_lengths = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    edge_gradients = filters.compute_gradient(gray)[filters.find_boundary(sheet)]
    is_sheet = (
        (sheet ^ np.asarray(quadrilateral)).sum() < 0.08 * len(points)
        and side_lengths.min() > max(gray.shape) / 4  # not a bold 1
        and blank_region.sum() > 0.8 * len(points)  # not an angular 0 or 8
        and np.percentile(edge_gradients, 33) > contrast / 3  # not a spot of light
    )
    return corners if is_sheet else None


def find_tight_crop_background(gray: Array) -> int | None:
    """Return the paper's gray level if one glyph fills the image; otherwise None."""
    background = int(np.median(_get_border(gray)))
    contrast = np.abs(gray.astype(np.int16) - background)
    mask = contrast > contrast.max() // 2
    x_coverage, y_coverage = mask.any(axis=0).mean(), mask.any(axis=1).mean()
    if y_coverage < max(0.55, x_coverage - 0.15):  # a wide shape includes a ruled line
        return None
    labels, component_count = filters.label_components(mask)
    hole_count = ndimage.label(~np.pad(mask, 1))[1] - 1
    central_labels = labels[tuple(slice(side // 8, side - side // 8) for side in gray.shape)]
    neighborhood = filters.apply_dilation(mask, get_window_sizes(gray)[0])
    clutter = (contrast > contrast.max() // 4) & ~neighborhood
    box = filters.crop_mask(mask)
    is_frame = _get_border(box).mean() >= 0.6 and box.shape[1] >= box.shape[0] / 2  # a 1 is narrow
    is_glyph = (
        component_count <= 2
        and hole_count <= 4
        and np.count_nonzero(np.unique(central_labels)) == component_count
        and clutter.mean() < 0.005
        and not is_frame
    )
    return background if is_glyph else None


def _get_border(pixels: Array) -> Array:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
