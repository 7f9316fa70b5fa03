"""A grid of labelled images."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from mnist_sweep.report.figures.panel import Panel
from mnist_sweep.report.figures.style import DPI, use_style

# In pixels.
TILE_SIZE = 112
COLUMN_WIDTH = 150
LINE_HEIGHT = 20


@use_style()
def draw_samples(
    images: np.ndarray, labels: Sequence[str], title: str, caption: str, name: str = "samples"
) -> Panel:
    """Draw uint8 `images` (image, channel, y, x), each above its label of 15 characters a line."""
    column_count = math.ceil(math.sqrt(len(images)))
    row_count = math.ceil(len(images) / column_count)
    line_count = max(len(label.splitlines()) for label in labels)
    row_height = TILE_SIZE + 14 + LINE_HEIGHT * line_count
    # One mosaic, since an Axes for each image would be slow to create.
    mosaic = Image.new("RGB", (column_count * COLUMN_WIDTH, row_count * row_height), "white")
    panel = Panel(name, title, caption, (mosaic.width / DPI, mosaic.height / DPI))
    (axes,) = panel.axes
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        row, column = divmod(index, column_count)
        tile = resize_to_tile(image)
        center = column * COLUMN_WIDTH + COLUMN_WIDTH // 2
        bottom = row * row_height + TILE_SIZE
        mosaic.paste(tile, (center - tile.width // 2, bottom - tile.height))
        axes.text(center, bottom + 5, label, ha="center", va="top", size=8)
    axes.imshow(mosaic)
    axes.set_axis_off()
    return panel


def resize_to_tile(pixels: np.ndarray) -> Image.Image:
    image = Image.fromarray(np.moveaxis(pixels[:3], 0, -1) if len(pixels) >= 3 else pixels[0])
    zoom = TILE_SIZE / max(image.size)
    width, height = (max(round(length * zoom), 1) for length in image.size)
    resampling = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX
    return image.resize((width, height), resampling)
