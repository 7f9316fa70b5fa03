"""Unpacks a zip or tar archive into a temporary directory inside the cache."""

import contextlib
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from mnist_sweep.data import limits
from mnist_sweep.data.cache import get_cache_directory
from mnist_sweep.data.files import find_archive
from mnist_sweep.messages import UserError

_UNPACK_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError),
    RuntimeError,  # an encrypted member, or an unsupported compression method
)


@contextlib.contextmanager
def unpack_if_archive(path: Path) -> Iterator[Path]:
    """Yield the unpacked copy of `path` if it is an archive or inside one; or else `path`."""
    archive = find_archive(path)
    if archive is None:
        yield path
        return
    limits.check_data_size(archive, archive.stat().st_size)
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="unpacked-", dir=get_cache_directory()) as name:
        unpack = _unpack_zip if archive.suffix.lower() == ".zip" else _unpack_tar
        try:
            unpack(archive, Path(name))
        except _UNPACK_ERRORS as error:
            reason = str(error).partition("\n")[0].rstrip(":")
            raise UserError(f"{archive}: cannot be unpacked ({reason})") from None
        unpacked_path = Path(name, path.relative_to(archive))
        if not unpacked_path.exists():
            raise UserError(f"{archive}: has no member {path.relative_to(archive)}")
        try:
            yield unpacked_path
        except UserError as error:
            raise UserError(restore_archive_path(str(error), path)) from None


def restore_archive_path(text: str, path: Path) -> str:
    """Replace the temporary directory in `text` with the archive that `path` belongs to."""
    pattern = re.escape(str(get_cache_directory() / "unpacked-")) + r"\w+"
    return re.sub(pattern, lambda _: str(find_archive(path)), text)


def _unpack_zip(path: Path, output_directory: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _check_limits(path, len(members), sum(member.file_size for member in members))
        archive.extractall(output_directory)  # drops `..` and drive letters, and makes no links


def _unpack_tar(path: Path, output_directory: Path) -> None:
    byte_count = 0
    with tarfile.open(path) as archive:
        for member_count, member in enumerate(archive, start=1):
            byte_count += member.size
            _check_limits(path, member_count, byte_count)
            archive.extract(member, output_directory, filter="data")  # refuses paths outside


def _check_limits(path: Path, member_count: int, byte_count: int) -> None:
    limits.check_data_size(f"{path}, unpacked", byte_count)
    if member_count > limits.MAX_ARCHIVE_MEMBERS:
        raise UserError(f"{path}: exceeds the limit of {limits.MAX_ARCHIVE_MEMBERS:,} members")
