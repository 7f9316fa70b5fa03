"""Files that are either whole or absent, and that never hold a pickle."""

import json
import os
import uuid
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from mnist_sweep.messages import UserError
from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.state import Arrays


class CorruptFileError(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged")


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` in one step. A durable file is synced to disk before it gets its name."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    except BaseException as error:
        temporary_path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def encode_json(value: Any) -> bytes:
    return json.dumps(encode(value), separators=(",", ":")).encode()


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    write_atomically(path, encode_json(value), durable=durable)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise CorruptFileError(path) from None


def write_arrays(
    path: Path, arrays: Mapping[str, NDArray[Any]], metadata: Any = None, *, durable: bool = True
) -> None:
    """Write a safetensors file whose header has `metadata` as JSON, and checksums."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata_text = json.dumps(metadata)
    checksums = {name: _compute_checksum(name, array) for name, array in contiguous.items()}
    checksums[""] = zlib.crc32(metadata_text.encode())
    header = {"note": metadata_text, "crc32": json.dumps(checksums)}
    write_atomically(path, safetensors.numpy.save(contiguous, header), durable=durable)


def read_arrays(path: Path, prefix: str = "") -> tuple[Arrays, Any]:
    """Return the arrays whose names start with `prefix`, and the metadata.

    Raises:
        CorruptFileError: The file cannot be parsed, or a checksum is wrong. Format 1 has none.
    """
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header, names = file.metadata() or {}, file.keys()
            arrays = {name: file.get_tensor(name) for name in names if name.startswith(prefix)}
        metadata_text = header.get("note", "null")
        if "crc32" in header:
            actual = {name: _compute_checksum(name, array) for name, array in arrays.items()}
            actual[""] = zlib.crc32(metadata_text.encode())
            if not actual.items() <= json.loads(header["crc32"]).items():
                raise CorruptFileError(path)
        return arrays, json.loads(metadata_text)
    except (safetensors.SafetensorError, ValueError):
        raise CorruptFileError(path) from None


def _compute_checksum(name: str, array: NDArray[Any]) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(name.encode()))


def reject_symlinks(paths: Iterable[Path]) -> None:
    """Keep a directory from an untrusted source from overwriting files outside it."""
    if link := next(filter(Path.is_symlink, paths), None):
        raise UserError(f"{link} is a link, and writing to it could change other files")
