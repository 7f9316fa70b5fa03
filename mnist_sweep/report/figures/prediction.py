"""Each image, the network's input for it, and the predicted probability of each class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.image_files import open_image
from mnist_sweep.report.figures.style import (
    BLUE,
    CAPTION_COLOR,
    GRAY,
    create_figure,
    truncate_text,
    use_style,
)

if TYPE_CHECKING:
    from mnist_sweep.infer.inputs import ModelInput

MAX_ROWS = 10
MAX_BARS = 10
THUMBNAIL_PIXELS = 400


@use_style()
def draw_predictions(
    inputs: Sequence["ModelInput"], probabilities: Array, class_names: Sequence[str], caption: str
) -> Figure:
    """Draw a row for each of the first `MAX_ROWS` inputs. `probabilities` is (input, class)."""
    inputs = inputs[:MAX_ROWS]
    has_files = any(sample.file for sample in inputs)
    widths = [2, 2, 3.2] if has_files else [2, 3.2]
    figure = create_figure(sum(widths) + 1, 2.3 * len(inputs), "Predictions", caption)
    rows = figure.subplots(len(inputs), len(widths), squeeze=False, width_ratios=widths)
    for row, sample, distribution in zip(rows, inputs, probabilities, strict=False):
        *_, input_axes, bar_axes = row
        if sample.file:
            thumbnail = open_image(sample.file, THUMBNAIL_PIXELS).convert("RGB")
            thumbnail.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
            row[0].imshow(thumbnail, interpolation="auto")
            _frame_image(row[0], truncate_text(sample.file.name, 26))
        elif has_files:
            row[0].set_axis_off()
        input_title = "network input" if sample.file else truncate_text(sample.name, 26)
        draw_image(input_axes, sample.image, input_title)
        draw_probability_bars(bar_axes, distribution, class_names)
        title = f"predicted: {truncate_text(class_names[distribution.argmax()], 16)}"
        if sample.label is not None:
            title += f"; true class: {truncate_text(class_names[sample.label], 16)}"
        bar_axes.set_title(title, loc="left")
    return figure


def draw_image(axes: Axes, image: Array, title: str) -> None:
    """`image` is uint8 (channel, y, x)."""
    axes.imshow(np.moveaxis(image, 0, -1), cmap="gray", vmin=0, vmax=255)
    _frame_image(axes, title)


def draw_class_bars(
    axes: Axes, values: Array, class_names: Sequence[str], value_format: str
) -> None:
    """Draw a bar for each of the `MAX_BARS` classes with the highest values, in class order."""
    labels = np.sort(np.argsort(-values)[:MAX_BARS])
    positions = range(len(labels))
    colors = [BLUE if label == values.argmax() else GRAY for label in labels]
    bars = axes.barh(positions, values[labels], 0.7, color=colors)
    axes.bar_label(bars, fmt=value_format, padding=3, size=7.5, color=CAPTION_COLOR)
    axes.set_yticks(positions, [truncate_text(class_names[label], 20) for label in labels], size=8)
    axes.set(ylim=(len(labels) - 0.4, -0.6), xticks=[])
    axes.axvline(0, color=GRAY, linewidth=0.8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.margins(x=0.2)


def draw_probability_bars(axes: Axes, probabilities: Array, class_names: Sequence[str]) -> None:
    draw_class_bars(axes, probabilities, class_names, "{:.1%}")
    axes.set_xlim(0, 1.2)


def _frame_image(axes: Axes, title: str) -> None:
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set(visible=True, linewidth=0.5)
