"""A titled figure that is rendered in one pass.

A layout engine takes longer to fit axes to their labels than the renderer takes to draw them. So
the axes get a fixed size on a canvas with wide margins, and the blank margins are cropped.
"""

import functools
import io
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, Transform, offset_copy
from PIL import Image
from rich.cells import cell_len

from mnist_sweep.report.figures.fonts import add_fallback_fonts
from mnist_sweep.report.figures.style import (
    CAPTION_COLOR,
    CHARACTERS_PER_INCH,
    DPI,
    truncate_text,
    use_style,
)

# In inches.
AXES_SIZE = (4.2, 2.7)
FACET_SIZE = (2.3, 1.8)
SIDE_MARGIN, TOP_MARGIN, BOTTOM_MARGIN = 2.8, 1.5, 3.4
Y_AXIS_WIDTH = 0.85  # of the ticks and label beside a facet
X_AXIS_HEIGHT = 0.48
FACET_TITLE_HEIGHT = 0.36
FACET_OVERHANG = 0.15  # of the last tick label of an x axis
CAPTION_LINE_HEIGHT = 0.135
BORDER = 0.14

MAX_COLUMNS = 3
_WHITE = 0xFFFFFFFF


class Panel(Figure):
    """A figure of `axes_count` axes of `size` inches each, under a title and a caption."""

    def __init__(
        self,
        name: str,
        title: str,
        caption: str,
        size: tuple[float, float] = AXES_SIZE,
        axes_count: int = 1,
    ) -> None:
        self.name = name
        self.title = title[:1].upper() + title[1:]
        self.caption = caption
        self.column_count = 2 if axes_count == 4 else min(axes_count, MAX_COLUMNS)
        row_count = math.ceil(axes_count / self.column_count)
        column_pitch = size[0] + Y_AXIS_WIDTH + FACET_OVERHANG
        row_pitch = size[1] + X_AXIS_HEIGHT + FACET_TITLE_HEIGHT
        content_width = size[0] + (self.column_count - 1) * column_pitch
        content_height = size[1] + (row_count - 1) * row_pitch
        canvas_size = content_width + 2 * SIDE_MARGIN, content_height + TOP_MARGIN + BOTTOM_MARGIN
        super().__init__(canvas_size)
        self.set_layout_engine("none")  # whatever the caller's rcParams say
        self._agg_canvas = FigureCanvasAgg(self)
        for index in range(axes_count):
            row, column = divmod(index, self.column_count)
            left = SIDE_MARGIN + column * column_pitch
            bottom = BOTTOM_MARGIN + (row_count - 1 - row) * row_pitch
            box = np.divide([(left, bottom), size], canvas_size)
            self.add_axes(tuple(box.flat))
        self._heading_offset = FACET_TITLE_HEIGHT if axes_count > 1 else 0.1
        self._add_heading(max(content_width, AXES_SIZE[0]))

    def add_legend(self, entries: Sequence[Line2D]) -> None:
        """Add a legend below the axes, no wider than `AXES_SIZE`, so that it fits a phone."""
        if not entries:
            return
        width = int(AXES_SIZE[0] * CHARACTERS_PER_INCH)
        labels = [truncate_text(str(entry.get_label()), width, max_lines=2) for entry in entries]
        column_width = max(map(cell_len, labels)) + 6
        bottom_left_axes = self.axes[:: self.column_count][-1]
        self.legend(
            entries,
            labels,
            loc="upper left",
            bbox_to_anchor=(0, 0),
            bbox_transform=self._offset_from(bottom_left_axes, -0.08, -X_AXIS_HEIGHT),
            ncols=max(width // column_width, 1),
            columnspacing=1.4,
            labelspacing=0.3,
            borderaxespad=0,
        )

    @use_style()
    def crop_margins(self) -> None:
        """Shrink the canvas to its content, for callers that show or save the figure themselves."""
        add_fallback_fonts(self)
        content = self.get_tightbbox().padded(BORDER)
        boxes = [axes.bbox.get_points() / self.dpi for axes in self.axes]
        self.set_size_inches(content.width, content.height)
        for axes, box in zip(self.axes, boxes, strict=True):
            axes.set_position(Bbox((box - content.p0) / content.size))

    def render_image(self) -> Image.Image:
        return _crop_to_content(self._pixels)

    def render_tiles(self) -> list[Image.Image]:
        """Return the image without its heading, in parts that a narrow page can wrap.

        With several axes, each is a part, and the legend is the last.
        """
        pixels = self._pixels
        heading_bottom = round((TOP_MARGIN - self._heading_offset) * DPI)
        if len(self.axes) == 1:
            return [_crop_to_content(pixels[heading_bottom:])]
        margins = np.array([-Y_AXIS_WIDTH, -X_AXIS_HEIGHT, FACET_OVERHANG, FACET_TITLE_HEIGHT])
        tiles = []
        for axes in self.axes:
            left, bottom, right, top = (axes.bbox.extents + margins * DPI).round().astype(int)
            tiles.append(Image.fromarray(pixels[-top:-bottom, left:right]).convert("RGB"))
        if self.legends:
            legend_top = round((BOTTOM_MARGIN - X_AXIS_HEIGHT) * DPI)
            tiles.append(_crop_to_content(pixels[-legend_top:]))
        return tiles

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Display in a notebook, which renders a plain `Figure` only once pyplot is in use."""
        image = _crop_to_content(self._draw_pixels())
        return encode_png(image), {"width": get_display_width(image)}

    @functools.cached_property
    def _pixels(self) -> np.ndarray:
        return self._draw_pixels()

    @use_style()
    def _draw_pixels(self) -> np.ndarray:
        """Return uint8 (y, x, rgba)."""
        add_fallback_fonts(self)
        self._agg_canvas.draw()  # type: ignore[no-untyped-call]
        return np.asarray(self._agg_canvas.buffer_rgba())  # type: ignore[no-untyped-call]

    def _add_heading(self, width_inches: float) -> None:
        width = int(width_inches * CHARACTERS_PER_INCH)
        title = truncate_text(self.title, width - 8, max_lines=2)
        caption = truncate_text(self.caption, width + 8, max_lines=4)
        # At least two lines, so that the axes of neighbouring panels line up.
        line_count = max(len(caption.splitlines()), 2)
        caption_top = self._heading_offset + 0.03 + CAPTION_LINE_HEIGHT * line_count
        transform = self._offset_from(self.axes[0], 0, caption_top)
        self.text(0, 1, caption, va="top", size=8, color=CAPTION_COLOR, transform=transform)
        transform = self._offset_from(self.axes[0], 0, caption_top + 0.04)
        self.text(0, 1, title, va="bottom", size=10.5, transform=transform)

    def _offset_from(self, axes: Axes, x_inches: float, y_inches: float) -> Transform:
        return offset_copy(axes.transAxes, self, x_inches, y_inches, units="inches")


def create_legend_entry(label: str, **style: Any) -> Line2D:
    return Line2D([], [], label=label, **style)


def concatenate_images(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    """Place the images of each row side by side, and the rows below one another."""
    width = max(sum(image.width for image in row) for row in rows)
    heights = [max(image.height for image in row) for row in rows]
    result = Image.new("RGB", (width, sum(heights)), "white")
    for row, top in zip(rows, itertools.accumulate(heights, initial=0), strict=False):
        left = 0
        for image in row:
            result.paste(image, (left, top))
            left += image.width
    return result


def get_display_width(image: Image.Image) -> int:
    """Return the width in CSS pixels at which a rendered panel's text matches a page's."""
    return round(image.width * 0.72)


def encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3, dpi=(DPI, DPI))
    return buffer.getvalue()


def _crop_to_content(pixels: np.ndarray) -> Image.Image:
    is_drawn = pixels.view(np.uint32)[..., 0] != _WHITE
    rows = np.flatnonzero(is_drawn.any(axis=1))
    columns = np.flatnonzero(is_drawn.any(axis=0))
    border = round(BORDER * DPI)
    top, left = max(rows[0] - border, 0), max(columns[0] - border, 0)
    content = pixels[top : rows[-1] + border, left : columns[-1] + border]
    return Image.fromarray(content).convert("RGB")
