"""Which data a trial uses, how it is split, and what is known of it without the images."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from mnist_sweep.spec.codec import StoredAs
from mnist_sweep.spec.fields import Count, Range, Section

DATASETS = ("auto", "mnist", "mnist_5k", "fashion_mnist", "cifar10")

ImageSize = Annotated[int, Range(4, 1024)]


@dataclass(frozen=True)
class DatasetSpec(Section):
    prefix: ClassVar[str] = "dataset."
    kind: str


@dataclass(frozen=True)
class PathSpec(DatasetSpec):
    """The base of the specs of a user's data."""

    path: str | None = None
    merge_validation: bool = False  # treat the supplied validation images as training images

    def to_reader_spec(self) -> "ReaderSpec":
        """Return the same spec in its general form. `dataset=npz` and `folder` fix the format."""
        if isinstance(self, ReaderSpec):
            return self
        return ReaderSpec.parse(vars(self) | {"kind": "path", "format": self.kind})


@dataclass(frozen=True)
class NpzSpec(PathSpec):
    kind: str = "npz"


@dataclass(frozen=True)
class ImageDirectorySpec(PathSpec):
    format_1_keys: ClassVar[tuple[str, ...]] = ("path", "size")
    kind: str = "folder"
    size: ImageSize | None = None  # resize each image to size x size
    merge_subdirectories: bool = False


@dataclass(frozen=True)
class ReaderSpec(PathSpec):
    """Data in any registered format. Each key besides `path` and `size` resolves an ambiguity."""

    kind: str = "path"
    size: ImageSize | None = None
    format: str | None = None  # the name of a reader
    label_column: Any = None  # a name, an index, `first` or `last`
    image_column: Any = None
    shape: tuple[Count, ...] | None = None  # of an image that is stored as one row
    transpose: bool | None = None  # by default, only for EMNIST's file names
    merge_subdirectories: bool = False  # whether a class directory may hold only subdirectories


DATASET_KINDS: dict[str, type[Section]] = {
    **dict.fromkeys(DATASETS, DatasetSpec),
    "path": ReaderSpec,
    "folder": ImageDirectorySpec,
    "npz": NpzSpec,
}


@dataclass(frozen=True)
class DataInfo(Section):
    """What a trial needs to know of a data set and its split."""

    name: str
    fingerprint: str
    shape: tuple[int, ...]  # (channels, height, width)
    classes: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    train_count: Annotated[int, StoredAs("train")]
    val_count: Annotated[int, StoredAs("val")]
    test_count: Annotated[int, StoredAs("test")]
    density: Annotated[float, StoredAs("ink")] = 1.0  # the fraction of nonzero pixels
    fold_sizes: tuple[int, ...] = ()  # under cross-validation, the `val_count` of each fold
    format: str = ""  # such as "pixel CSV"; empty for a published data set
    white_level: float | None = None  # in 16-bit and float images, the value that became 255
    is_deduplicated: bool = False  # whether duplicate images changed the split
    excluded_count: int = 0  # validation and test images that are copies from an earlier split

    @property
    def split_id(self) -> tuple[str | int, ...]:
        """Equal for the trials that can be ranked against each other. Part of every trial id."""
        sizes: tuple[str | int, ...] = (self.val_count,)
        if self.fold_sizes:
            sizes = ("folds", *self.fold_sizes)
        if self.is_deduplicated:
            return self.fingerprint, *sizes, "deduplicated"
        return self.fingerprint, *sizes

    def select_fold(self, fold_index: int) -> Self:
        val_count = self.fold_sizes[fold_index]
        train_count = self.train_count + self.val_count - val_count
        return dataclasses.replace(self, train_count=train_count, val_count=val_count)

    def format_summary(self) -> str:
        """Return one line with the name, the format, the splits, the shape and the classes."""
        counts = {"training": self.train_count, "validation": self.val_count}
        if self.fold_sizes:
            counts = {f"in {len(self.fold_sizes)} folds": sum(self.fold_sizes)}
        counts["test"] = self.test_count
        splits = " + ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        channel_count, height, width = self.shape
        color = "grayscale" if channel_count == 1 else "RGB"
        source = f"{self.name} ({self.format})" if self.format else self.name
        summary = f"{source}: {splits}, {width}x{height} {color}, {len(self.classes):,} classes"
        if self.excluded_count:
            summary += f"; not scored: {self.excluded_count:,} duplicated from another split"
        return summary


class SplitSpec(NamedTuple):
    """Which images are held out: `val_fraction` of them, or one of `fold_count` folds."""

    val_fraction: float
    fold_count: int | None = None
    fold_index: int = 0
    deduplicate: bool = True

    def bind_data(self, info: DataInfo | None) -> Self:
        """Return the split that `info` describes. A trial of format 1 ignored duplicates."""
        return self._replace(deduplicate=info.is_deduplicated) if info else self
