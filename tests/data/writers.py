"""Writes one small data set in each format, and loads a path."""

import gzip
import io
import json
import re
import struct

import numpy as np
import pytest
from PIL import Image

from mnist_sweep.data.load import load_dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import ReaderSpec

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 5, 5), np.uint8)
LABELS = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 0, 1, 2])
SPLITS = {"train": (IMAGES[:9], LABELS[:9]), "test": (IMAGES[9:], LABELS[9:])}


def load_path(path, **options):
    return load_dataset(ReaderSpec(path=str(path), **options))


def assert_refused(path, message, **options):
    with pytest.raises(UserError, match=re.escape(message)):
        load_path(path, **options)


def write_file(path, content):
    content = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def write_rows(path, rows, delimiter=","):
    return write_file(path, "".join(delimiter.join(map(str, row)) + "\n" for row in rows))


def encode_image(pixels, format="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format)
    return buffer.getvalue()


def encode_idx(array):
    header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_npz(root):
    arrays = {f"x_{name}": images for name, (images, _) in SPLITS.items()}
    arrays |= {f"y_{name}": labels for name, (_, labels) in SPLITS.items()}
    root.mkdir(exist_ok=True)
    np.savez(root / "digits.npz", **arrays)


def write_idx(root):
    for name, (images, labels) in zip(("train", "t10k"), SPLITS.values(), strict=True):
        write_file(root / f"{name}-images-idx3-ubyte.gz", encode_idx(images))
        write_file(root / f"{name}-labels-idx1-ubyte", encode_idx(labels))


def write_parquet(root, names=("0", "1", "2")):
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    (root / "data").mkdir(parents=True)
    for name, (images, labels) in SPLITS.items():
        cells = [{"bytes": encode_image(image), "path": None} for image in images]
        table = pa.table({"image": cells, "label": labels}, metadata=metadata)
        pq.write_table(table[:2], root / f"data/{name}-00000-of-00002.parquet")
        pq.write_table(table[2:], root / f"data/{name}-00001-of-00002.parquet")


def write_pixel_csv(root):
    header = ["label", *(f"pixel{index}" for index in range(25))]
    for name, (images, labels) in SPLITS.items():
        rows = np.column_stack([labels, images.reshape(-1, 25)])
        write_rows(root / f"{name}.csv", [header, *rows])


def write_label_csv(root):
    for name, (images, labels) in SPLITS.items():
        for index, image in enumerate(images):
            write_file(root / f"images/{name}/{index}.png", encode_image(image))
        rows = [(f"{index}.png", label) for index, label in enumerate(labels)]
        write_rows(root / f"{name}.csv", [("file", "label"), *rows])


def write_image_directory(root):
    for name, (images, labels) in SPLITS.items():
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            write_file(root / f"{name}/{label}/{index}.png", encode_image(image))


WRITERS = {
    "npz": write_npz,
    "IDX": write_idx,
    "Parquet": write_parquet,
    "pixel CSV": write_pixel_csv,
    "label CSV": write_label_csv,
    "image directory": write_image_directory,
}
