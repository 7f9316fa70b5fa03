"""Parquet files in Hugging Face's layout: a column of encoded images and a column of labels."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from mnist_sweep.data.files import find_split_files
from mnist_sweep.data.image_files import EncodedImage, ImageSource
from mnist_sweep.data.limits import check_data_size
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.data.tables.columns import find_column, find_label_column
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec

_FILE_PATTERN = re.compile(r"\.parquet$", re.I)


class ParquetReader:
    name = "parquet"
    description = "Parquet"

    def can_read(self, path: Path) -> bool:
        return bool(find_split_files(path, _FILE_PATTERN))

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        files = find_split_files(path, _FILE_PATTERN) or {"train": [path]}
        check_data_size(path, sum(x.stat().st_size for shards in files.values() for x in shards))
        return {split_name: _read_shards(shards, spec) for split_name, shards in files.items()}


def _read_shards(shards: list[Path], spec: ReaderSpec) -> RawSplit:
    import pyarrow as pa
    import pyarrow.parquet as pq

    source = str(shards[0])
    if len({(x.parent, re.sub(r"\d+", "", x.name.partition("-of-")[0])) for x in shards}) > 1:
        raise UserError(
            f"{source} and {shards[-1]} are not shards of one table; "
            "set dataset.path to one training file, or to its directory"
        )
    try:
        table = pa.concat_tables([pq.ParquetFile(shard).read() for shard in shards])
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{source}: not a valid Parquet file ({error})") from None
    names = table.column_names
    image_index = _find_image_column(source, table.schema, spec)
    images = _list_images(shards[0], table.column(image_index).to_pylist())
    other_indices = [index for index in range(len(names)) if index != image_index]
    label_index = find_label_column(source, names, other_indices, spec.label_column)
    if label_index is None:
        return RawSplit(source, images, None)
    labels = table.column(label_index).to_pylist()
    classes = _get_class_names(table.schema.metadata, names[label_index])
    if all(label in (None, -1) for label in labels):  # how a hidden test set is published
        return RawSplit(source, images, None)
    for index, label in enumerate(labels):
        if not isinstance(label, int | float | str):
            raise UserError(f"{source}, row {index}: {names[label_index]}={label} is no class")
    return RawSplit(source, images, np.array(labels), classes)


def _find_image_column(source: str, schema: Any, spec: ReaderSpec) -> int:
    indices = [index for index, field in enumerate(schema) if "binary" in str(field.type)]
    if spec.image_column is not None:
        index = find_column(source, schema.names, "image_column", spec.image_column)
        indices = [index] if index in indices else []
    if not indices:
        raise UserError(f"{source}: has no column of encoded images")
    if len(indices) > 1:
        names = ", ".join(schema.names[index] for index in indices)
        raise UserError(f"{source}: has several image columns ({names}); set dataset.image_column")
    return indices[0]


def _list_images(path: Path, cells: list[Any]) -> list[ImageSource]:
    """A cell is a file's bytes, or a struct with `bytes` and `path`, of which one may be null."""
    images: list[ImageSource] = []
    for index, cell in enumerate(cells):
        fields = cell if isinstance(cell, dict) else {"bytes": cell}
        if isinstance(fields.get("bytes"), bytes):
            images.append(EncodedImage(f"{path}, row {index}", fields["bytes"]))
        elif fields.get("path"):
            images.append(path.parent / fields["path"])
        else:
            raise UserError(f"{path}, row {index}: has no image")
    return images


def _get_class_names(metadata: dict[bytes, bytes] | None, column_name: str) -> list[str]:
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return [str(name) for name in features[column_name]["names"]]
    except (KeyError, TypeError, ValueError):
        return []
