"""Many small arrays, such as kernels or feature maps, drawn as one image."""

import math

import numpy as np
from matplotlib.axes import Axes

from mnist_sweep.data.dataset import Array

MAX_TILES = 256
MIN_TILE_PIXELS = 12  # beside a smaller tile, a gap of one pixel looks wide
MAX_UNSMOOTHED_PIXELS = 400  # a wider mosaic is downsampled, and nearest neighbour would drop gaps


def draw_tiles(
    axes: Axes, tiles: Array, title: str, limit: float | None = None, *, colorbar: bool = True
) -> None:
    """Draw (tile, y, x) from blue to red, or (tile, y, x, rgb) in its own colors. Zero is gray.

    `limit` is the absolute value at both ends of the color scale; by default, the largest one.
    """
    limit = limit or float(np.nanmax(np.abs(tiles))) or 1
    if len(tiles) > MAX_TILES:
        tiles = tiles[:MAX_TILES]
        title += f" (the first {MAX_TILES})"
    mosaic = build_mosaic(tiles)
    axes.set(title=title, anchor="N")
    axes.set_axis_off()
    interpolation = "auto" if mosaic.shape[1] > MAX_UNSMOOTHED_PIXELS else "nearest"
    if tiles.ndim == 4:
        colors = np.nan_to_num(0.5 + mosaic / limit / 2, nan=1)
        axes.imshow(colors.clip(0, 1), interpolation=interpolation)
        return
    image = axes.imshow(mosaic, "coolwarm", vmin=-limit, vmax=limit, interpolation=interpolation)
    if colorbar:
        bar_axes = axes.inset_axes((0.25, -0.045, 0.5, 0.025))
        ticks = [-limit, 0, limit]
        axes.figure.colorbar(image, bar_axes, orientation="horizontal", ticks=ticks, format="%.3g")
        bar_axes.tick_params(labelsize=7, length=2)
        bar_axes.spines[:].set_visible(False)


def build_mosaic(tiles: Array) -> Array:
    """Arrange (tile, y, x, ...) in row-major order, with NaN between the tiles."""
    zoom = math.ceil(MIN_TILE_PIXELS / tiles.shape[2])
    tiles = tiles.repeat(zoom, axis=1).repeat(zoom, axis=2)
    tile_count, height, width, *channels = tiles.shape
    column_count = math.ceil(math.sqrt(tile_count))
    row_count = math.ceil(tile_count / column_count)
    gap = width // MIN_TILE_PIXELS
    cell_shape = (height + gap, width + gap, *channels)
    cells = np.full((row_count * column_count, *cell_shape), np.nan, np.float32)
    cells[:tile_count, :height, :width] = tiles
    cells = cells.reshape(row_count, column_count, *cell_shape).swapaxes(1, 2)
    mosaic = cells.reshape(row_count * (height + gap), column_count * (width + gap), *channels)
    return mosaic[:-gap, :-gap]
