"""The colors and matplotlib settings that all figures share, and how a figure is saved."""

import contextlib
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size

from mnist_sweep.messages import UserError, sanitize_text
from mnist_sweep.report.figures.fonts import DEFAULT_FONT, add_fallback_fonts

# Distinguishable under color blindness: six of Okabe and Ito's colors, then two of Paul Tol's.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")
MARKERS = "osD^PhX*"
BLUE = PALETTE[0]
GRAY = "#7A828C"
TEXT_COLOR = "#22262B"
CAPTION_COLOR = "#565E68"
GRID_COLOR = "#E6E8EB"
FILE_FORMATS = ("png", "svg", "pdf")
DPI = 144
CHARACTERS_PER_INCH = 14.5  # in a caption, a legend or a tick label

_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # a class name may contain $
    "text.usetex": False,
    "text.color": TEXT_COLOR,
    "text.hinting": "no_hinting",  # hinting doubles the time to draw text, and `DPI` needs none
    "font.family": DEFAULT_FONT,
    "font.size": 9,
    "figure.dpi": DPI,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": GRAY,
    "axes.labelcolor": TEXT_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": False,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # skips the search for a position that overlaps nothing
    "grid.color": GRID_COLOR,
    "xtick.color": GRAY,
    "ytick.color": GRAY,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "lines.linewidth": 1.5,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "image.interpolation": "nearest",
    "pdf.fonttype": 42,
}


@contextlib.contextmanager
def use_style() -> Iterator[None]:
    """Apply the shared settings to a block or a decorated function, then restore the caller's."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def create_figure(width: float, height: float, title: str, caption: str) -> Figure:
    """Create a figure with `width` by `height` inches for its axes, under a title and a caption."""
    total_height = height + 0.5
    figure = Figure((width, total_height))
    FigureCanvasAgg(figure)
    axes_area = (0, 0, 1, height / total_height)
    figure.set_layout_engine("constrained", rect=axes_area, h_pad=0.07, w_pad=0.09)
    figure.text(0.01, 1, truncate_text(title, int(11 * width)), va="top", size=11)
    caption = truncate_text(caption, int(15 * width))
    figure.text(0.01, 1 - 0.22 / total_height, caption, va="top", size=8, color=CAPTION_COLOR)
    return figure


@use_style()
def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` in the format that the suffix of `path` names."""
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in FILE_FORMATS:
        raise UserError(f"{path}: a figure's name must end in .png, .svg or .pdf")
    path.parent.mkdir(parents=True, exist_ok=True)
    if add_fallback_fonts(figure):
        # Type 42 can embed TrueType outlines only, and most CJK fonts have PostScript outlines.
        matplotlib.rcParams["pdf.fonttype"] = 3
    figure.savefig(path, format=file_format, bbox_inches="tight", pad_inches=0.12)


def truncate_text(text: str, width: int, max_lines: int = 1) -> str:
    """Fit `text` into `max_lines` lines of `width` characters. A wide character counts twice."""
    text = " ".join(sanitize_text(text).split())
    if cell_len(text) <= width:
        return text
    if max_lines == 1:
        return set_cell_size(text, width - 1).rstrip() + "…"
    line_length = max(width * len(text) // cell_len(text), 2)
    return textwrap.fill(text, line_length, max_lines=max_lines, placeholder=" …")
