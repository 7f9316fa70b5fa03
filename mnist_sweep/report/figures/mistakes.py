"""The errors of one trial: its confusion matrix and its most confident mistakes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from rich.cells import cell_len

from mnist_sweep.report.figures.heat_map import draw_cells
from mnist_sweep.report.figures.panel import Panel
from mnist_sweep.report.figures.samples import draw_samples
from mnist_sweep.report.figures.style import CAPTION_COLOR, TEXT_COLOR, truncate_text, use_style
from mnist_sweep.spec.state import Arrays
from mnist_sweep.store.record import TrialRecord

MAX_LABELLED_CLASSES = 30
MAX_SHORT_NAME_LENGTH = 3


@dataclass(frozen=True)
class Mistakes:
    """A trial's `mistakes.safetensors`, as the figures and the page show it."""

    trial: TrialRecord
    arrays: Arrays
    dataset: str

    @property
    def class_names(self) -> Sequence[str]:
        return self.trial.data.classes

    @property
    def has_short_names(self) -> bool:
        return max(map(cell_len, self.class_names)) <= MAX_SHORT_NAME_LENGTH

    @property
    def counts(self) -> np.ndarray:
        """(true class, predicted class)"""
        return self.arrays["confusion"]

    @property
    def intensities(self) -> np.ndarray:
        """From 0 to 1 for each cell of `counts`; 0 on the diagonal, which would dwarf the rest."""
        error_counts = self.counts - np.diag(self.counts.diagonal())
        return np.asarray(np.sqrt(error_counts / max(error_counts.max(), 1)))

    @property
    def examples(self) -> list[tuple[np.ndarray, str, str]]:
        """The image, true class and predicted class of each of the most confident mistakes."""
        columns = (self.arrays[name] for name in ("images", "labels", "answers"))
        return [
            (image, self.class_names[label], self.class_names[prediction])
            for image, label, prediction in zip(*columns, strict=True)
        ]

    @property
    def confusion_caption(self) -> str:
        image_count = self.counts.sum()
        error_count = image_count - self.counts.trace()
        return f"{self._source}; {error_count:,} of {image_count:,} are misclassified"

    @property
    def examples_caption(self) -> str:
        min_confidence = math.floor(100 * self.arrays["confidence"].min())
        return f"{self._source}; each with {min_confidence}% confidence or more"

    @property
    def _source(self) -> str:
        split = "test" if "test_acc" in self.trial.metrics else "validation"
        return f"{self.dataset}, {split} images; trial {self.trial.id}"


def draw_mistakes(mistakes: Mistakes) -> Iterator[Panel]:
    yield draw_confusion(mistakes)
    if not mistakes.examples:
        return
    separator = " " if mistakes.has_short_names else "\n"
    labels = [
        f"{truncate_text(true_class, 13)}{separator}read as {truncate_text(predicted_class, 9)}"
        for _, true_class, predicted_class in mistakes.examples
    ]
    title, caption = "the most confident mistakes", mistakes.examples_caption
    yield draw_samples(mistakes.arrays["images"], labels, title, caption, "mistakes")


@use_style()
def draw_confusion(mistakes: Mistakes) -> Panel:
    class_count = len(mistakes.counts)
    colors = colormaps["Oranges"](0.8 * mistakes.intensities)
    colors[mistakes.counts == 0] = (0.975, 0.975, 0.98, 1)
    colors[np.diag_indices(class_count)] = (0.84, 0.9, 0.95, 1)
    side = min(max(0.36 * class_count, 2.4), 7.2)
    size = side * 1.15, side * 0.9
    panel = Panel("confusion", "confusion matrix", mistakes.confusion_caption, size)
    (axes,) = panel.axes
    draw_cells(axes, colors)
    axes.set(xlabel="predicted class", ylabel="true class")
    if class_count <= MAX_LABELLED_CLASSES:
        _label_confusion(axes, mistakes)
    return panel


def _label_confusion(axes: Axes, mistakes: Mistakes) -> None:
    """Write each count, each class's name, and each class's recall to the right of its row."""
    counts, intensities = mistakes.counts, mistakes.intensities
    font_size = 7.5 if len(counts) <= 20 else 6
    for row, column in zip(*counts.nonzero(), strict=True):
        color = "white" if intensities[row, column] > 0.85 else TEXT_COLOR
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=color, size=font_size)
    recall_style: dict[str, Any] = {"size": 7.5, "color": CAPTION_COLOR, "va": "center"}
    recall_x = len(counts) - 0.5 + 0.015 * len(counts)
    for row in np.flatnonzero(counts.sum(axis=1)):
        recall = counts[row, row] / counts[row].sum()
        axes.text(recall_x, float(row), f"{recall:.1%}", **recall_style)
    axes.text(1.015, -0.04, "recall", transform=axes.transAxes, **recall_style)

    names = [truncate_text(name, 16) for name in mistakes.class_names]
    rotation: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, **({} if mistakes.has_short_names else rotation))
    axes.set_yticks(range(len(names)), names)
