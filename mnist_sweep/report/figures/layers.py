"""The weights and activations of each layer of a network, for one input image."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from scipy.special import softmax

from mnist_sweep.data.dataset import Array
from mnist_sweep.messages import format_count
from mnist_sweep.report.figures.prediction import (
    draw_class_bars,
    draw_image,
    draw_probability_bars,
)
from mnist_sweep.report.figures.style import BLUE, create_figure, truncate_text, use_style
from mnist_sweep.report.figures.tiles import build_mosaic, draw_tiles

if TYPE_CHECKING:
    from mnist_sweep.infer.inputs import ModelInput
    from mnist_sweep.infer.trace import LayerTrace

WIDTH_INCHES = 8.4
MAX_KERNEL_SLICES = 64  # a kernel has one slice for each input channel
MAX_LABELLED_UNITS = 20
MAX_DENSE_ROWS = 8
UNITS_PER_ROW = 5


def draw_layers(
    sample: "ModelInput",
    layers: Sequence["LayerTrace"],
    logits: Array,
    class_names: Sequence[str],
    caption: str,
) -> Iterator[tuple[str, Figure]]:
    """Yield a file stem and a figure for each layer that has one, in execution order."""
    input_name = sample.file.name if sample.file else sample.name
    input_caption = f"{input_name}; {caption}"
    weighted_layers = [layer for layer in layers if layer.weight is not None]
    call_counts: Counter[str] = Counter()  # a custom model may call one module twice
    for layer in layers:
        is_first = bool(weighted_layers) and layer is weighted_layers[0]
        stem = re.sub(r"\W", "_", layer.name)
        call_counts[stem] += 1
        if call_counts[stem] > 1:
            stem += f"_{call_counts[stem]}"
        if layer.is_convolution:
            image = sample.image if is_first else None
            yield stem, _draw_convolution(layer, image, input_caption)
        elif layer.is_pooling:
            yield stem, _draw_pooling(layer, input_caption)
        elif is_first and layer.is_dense and layer.input.size == sample.image.size:
            is_classifier = len(weighted_layers) == 1 and len(layer.output) == len(class_names)
            unit_names = class_names if is_classifier else ()
            yield "weights", _draw_weights(layer, sample.image.shape, unit_names, caption)
    dense_layers = [layer for layer in layers if layer.is_dense]
    yield "dense", _draw_dense_layers(sample, dense_layers, logits, class_names, input_caption)


@use_style()
def _draw_convolution(layer: "LayerTrace", image: Array | None, caption: str) -> Figure:
    """Draw the most active kernel, then all kernels. `image` is given for the first layer."""
    assert layer.weight is not None
    kernel_count, channel_count = layer.weight.shape[:2]
    kernel_shape = _format_shape(layer.weight[0])
    title = f"{layer.name}: {format_count(kernel_count, 'kernel')} of {kernel_shape}"
    figure = create_figure(WIDTH_INCHES, 7.2, title, caption)
    rows = figure.add_gridspec(2, height_ratios=(2, 3.05))
    input_axes, kernel_axes, output_axes = _add_axes_row(figure, rows[0], 1, 1, 1)
    all_kernels_axes, all_outputs_axes = _add_axes_row(figure, rows[1], 1, 1)

    if image is not None and channel_count == 3:
        kernels = np.moveaxis(layer.weight, 1, -1)
    else:
        kernels = np.stack([build_mosaic(slices[:MAX_KERNEL_SLICES]) for slices in layer.weight])
    suffix = f", first {MAX_KERNEL_SLICES} slices" if channel_count > MAX_KERNEL_SLICES else ""
    if image is None:
        draw_tiles(input_axes, layer.input, f"input, {_format_shape(layer.input)}")
    else:
        draw_image(input_axes, image, f"input, {_format_shape(image)}")
    index = int(layer.output.std(axis=(1, 2)).argmax())
    draw_tiles(kernel_axes, kernels[[index]], f"kernel {index}{suffix}")
    draw_tiles(output_axes, layer.output[[index]], f"its output, {_format_shape(layer.output[0])}")
    draw_tiles(all_kernels_axes, kernels, f"all kernels{suffix}")
    draw_tiles(all_outputs_axes, layer.output, f"all feature maps, {_format_shape(layer.output)}")
    return figure


@use_style()
def _draw_pooling(layer: "LayerTrace", caption: str) -> Figure:
    figure = create_figure(WIDTH_INCHES, 4.5, f"{layer.name}: {layer.kind}", caption)
    input_axes, output_axes = figure.subplots(1, 2)
    limit = float(np.abs(layer.input).max())
    draw_tiles(input_axes, layer.input, f"input, {_format_shape(layer.input)}", limit)
    draw_tiles(output_axes, layer.output, f"output, {_format_shape(layer.output)}", limit)
    return figure


@use_style()
def _draw_weights(
    layer: "LayerTrace", image_shape: tuple[int, ...], unit_names: Sequence[str], caption: str
) -> Figure:
    """Draw each unit's weights as an image. `unit_names` is given if the units are the classes."""
    assert layer.weight is not None
    units = layer.weight.reshape(-1, *image_shape)
    tiles = np.moveaxis(units, 1, -1) if image_shape[0] == 3 else units[:, 0]
    limit = float(np.percentile(np.abs(tiles), 99.9))  # outliers would desaturate the other weights
    if not 0 < len(unit_names) <= MAX_LABELLED_UNITS:
        title = f"{layer.name}: each unit's weights"
        figure = create_figure(WIDTH_INCHES, WIDTH_INCHES + 0.5, title, caption)
        draw_tiles(figure.subplots(), tiles, format_count(len(tiles), "unit"), limit)
        return figure
    row_count = math.ceil(len(unit_names) / UNITS_PER_ROW)
    title = f"{layer.name}: each class's weights"
    figure = create_figure(WIDTH_INCHES, 1.85 * row_count + 0.3, title, caption)
    for number, (tile, name) in enumerate(zip(tiles, unit_names, strict=True), start=1):
        axes = figure.add_subplot(row_count, UNITS_PER_ROW, number)
        is_last = number == len(unit_names)
        draw_tiles(axes, tile[np.newaxis], truncate_text(name, 18), limit, colorbar=is_last)
    return figure


@use_style()
def _draw_dense_layers(
    sample: "ModelInput",
    layers: Sequence["LayerTrace"],
    logits: Array,
    class_names: Sequence[str],
    caption: str,
) -> Figure:
    # A hidden layer's activations are the input of the next dense layer.
    hidden = [(layer.name, successor.input) for layer, successor in itertools.pairwise(layers)]
    title = "From the dense layers to the prediction"
    if len(hidden) > MAX_DENSE_ROWS:
        title += f" ({MAX_DENSE_ROWS} of {len(hidden)} hidden layers)"
        indices = np.linspace(0, len(hidden) - 1, MAX_DENSE_ROWS).astype(int)
        hidden = [hidden[index] for index in indices]
    figure = create_figure(WIDTH_INCHES, 1.3 * len(hidden) + 2.5, title, caption)
    rows = figure.add_gridspec(len(hidden) + 1, height_ratios=[*[1] * len(hidden), 2.8])
    for row_index, (name, activations) in enumerate(hidden):
        _draw_activations(figure.add_subplot(rows[row_index]), name, activations)

    input_axes, logit_axes, probability_axes = _add_axes_row(figure, rows[-1], 2, 2.6, 2.6)
    input_title = "input"
    if sample.label is not None:
        input_title += f" ({truncate_text(class_names[sample.label], 16)})"
    draw_image(input_axes, sample.image, input_title)
    draw_class_bars(logit_axes, logits, class_names, "{:.1f}")
    logit_axes.set_title("logits")
    draw_probability_bars(probability_axes, softmax(logits), class_names)
    probability_axes.set_title("softmax")
    return figure


def _draw_activations(axes: Axes, layer_name: str, activations: Array) -> None:
    axes.stairs(activations, np.arange(len(activations) + 1) - 0.5, fill=True, color=BLUE)
    summary = f"{(activations > 0).sum():,} of {format_count(len(activations), 'unit')} above zero"
    axes.set_title(f"{truncate_text(layer_name, 30)}, after its activation: {summary}", loc="left")
    axes.margins(x=0)
    axes.locator_params(axis="x", integer=True)


def _add_axes_row(figure: Figure, row: SubplotSpec, *width_ratios: float) -> list[Axes]:
    cells = row.subgridspec(1, len(width_ratios), width_ratios=width_ratios)
    return [figure.add_subplot(cells[index]) for index in range(len(width_ratios))]


def _format_shape(array: Array) -> str:
    return "×".join(map(str, array.shape))
