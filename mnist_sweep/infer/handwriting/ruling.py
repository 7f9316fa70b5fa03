"""The lines of ruled and squared paper. `darkness` is the result of `paper.compute_darkness`."""

import numpy as np
from PIL import Image, ImageDraw

from mnist_sweep.data.dataset import Array
from mnist_sweep.infer.handwriting.filters import apply_dilation

MAX_SLOPE = 0.27  # 15 degrees
SAMPLE_COUNT = 24  # along each line


def find_lines(darkness: Array, noise_floor: float) -> Array:
    """Return the darkness of the straight lines that cross the whole image, and 0 elsewhere."""
    widened = apply_dilation(darkness, 5)  # paper is never exactly flat
    horizontal = _find_horizontal_lines(widened, noise_floor)
    lines: Array = np.maximum(horizontal, _find_horizontal_lines(widened.T, noise_floor).T)
    return lines


def erase_lines(darkness: Array, lines: Array) -> Array:
    """Remove the lines, and reconnect the strokes that crossed them."""
    if not lines.any():
        return darkness
    remainder = np.where(darkness > 1.5 * lines, darkness, 0)
    reconnected: Array = np.minimum(darkness, -apply_dilation(-apply_dilation(remainder, 9), 9))
    return reconnected


def _find_horizontal_lines(darkness: Array, noise_floor: float) -> Array:
    """Sample along every nearly horizontal line, and draw those that are evenly dark."""
    height, width = darkness.shape
    slopes = np.linspace(-MAX_SLOPE, MAX_SLOPE, 2 * (width // 20) + 1)
    columns = np.linspace(0, width - 1, SAMPLE_COUNT).astype(int)
    offsets = np.outer(slopes, columns - width / 2).round().astype(int)  # (slope, sample)
    margin = np.abs(offsets).max()
    # A line may leave at the top or the bottom. Samples outside count as dark, and sort last.
    padded = np.pad(darkness[:, columns].T, ((0, 0), (margin, margin)), constant_values=np.inf)
    strips = np.lib.stride_tricks.sliding_window_view(padded, height, axis=1)
    samples = strips[np.arange(SAMPLE_COUNT), offsets + margin]  # (slope, sample, row)
    slope_indices, rows = np.nonzero((samples > noise_floor).sum(axis=1) >= SAMPLE_COUNT - 1)
    candidates = np.sort(samples[slope_indices, :, rows], axis=1)
    medians = candidates[np.arange(len(candidates)), np.isfinite(candidates).sum(axis=1) // 2]
    lines = Image.new("F", (width, height))
    draw = ImageDraw.Draw(lines)
    for index in sorted(np.flatnonzero(candidates[:, 1] > 0.4 * medians), key=medians.item):
        left_y, right_y = (rows[index] + offsets[slope_indices[index], [0, -1]]).tolist()
        draw.line([0, left_y, width - 1, right_y], float(medians[index]), 3)
    return np.asarray(lines)
