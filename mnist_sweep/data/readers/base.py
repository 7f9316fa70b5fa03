"""The interface of a data format. A reader only parses; `validation.py` checks and converts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.image_files import ImageSource
from mnist_sweep.spec.dataset import ReaderSpec


@dataclass(frozen=True)
class RawSplit:
    """One split as its files have it."""

    source: str  # names the split in error messages
    images: Array | Sequence[ImageSource]  # pixels in any layout and scale, or files to decode
    labels: Array | None  # integers, one-hot rows or names; None if the split is unlabeled
    classes: Sequence[str] = ()  # if the format lists its classes: the name of each integer label
    ids: Sequence[str] = ()  # if the format has them: an identifier for each image
    notices: Sequence[str] = ()  # what the reader inferred or left out


class DatasetReader(Protocol):
    name: str  # the value of `dataset.format`
    description: str  # such as "pixel CSV"

    def can_read(self, path: Path) -> bool:
        """Return whether the file or directory is in this format, without reading all of it."""

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        """Return the splits under the keys `train`, `val` and `test`. Unsplit data is `train`.

        Raises:
            UserError: The data is invalid or ambiguous. The message names the cause, and the key
                of `spec` that resolves it.
        """
