"""Downloads a published data set. A file gets its final name only once its checksum is right."""

import contextlib
import gzip
import http.client
import os
import socket
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from mnist_sweep.data.published import Source, get_data_directory
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.store.files import write_atomically

TIMEOUT_SECONDS = 20.0


class UnavailableError(UserError):
    """The data set is not on disk and could not be downloaded."""


def fetch_files(source: Source) -> None:
    """Unpack or download the files of `source` that are not on disk."""
    missing_files = source.list_missing_files()
    if not missing_files:
        return
    for name in source.checksums.keys() - missing_files:
        source.read_file(name)  # a corrupt file is an error, and must not cause a fallback
    archives = [archive for archive in _list_needed_archives(source) if archive.exists()]
    is_offline = os.environ.get("MNIST_SWEEP_OFFLINE", "0") not in ("", "0")
    if archives or not is_offline:
        try:
            source.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _create_error(source, f"{error.filename}: {error.strerror}") from None
        with FileLock(get_data_directory() / f".{source.name}.lock"):
            for archive in archives:
                if not _unpack_archive(source, archive):
                    raise UserError(f"{archive} is corrupt; delete it to download it again")
            if source.list_missing_files() and not is_offline:
                _download_archives(source)
    if source.list_missing_files():
        raise _create_error(source, "MNIST_SWEEP_OFFLINE is set")


def _list_needed_archives(source: Source) -> list[Path]:
    return list(dict.fromkeys(map(source.get_archive_path, source.list_missing_files())))


def _download_archives(source: Source) -> None:
    mirror = os.environ.get("MNIST_SWEEP_MIRROR")
    print_notice(f"Downloading {source.name} to {source.directory}")
    for archive in _list_needed_archives(source):
        failures = []
        base_urls = [mirror] if mirror else source.mirrors
        for base_url in base_urls:
            url = f"{base_url.rstrip('/')}/{archive.name}"
            try:
                _download_archive(source, url, archive.name)
                break
            except (OSError, RuntimeError, ValueError, http.client.HTTPException) as error:
                failures.append(f"{url}: {error}")
        else:
            raise _create_error(source, "; ".join(failures))


def _download_archive(source: Source, url: str, name: str) -> None:
    from torchvision.datasets.utils import download_url

    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # `download_url` has no timeout parameter
    try:
        with tempfile.TemporaryDirectory(dir=get_data_directory()) as directory:
            download_url(url, directory, name)
            if not _unpack_archive(source, Path(directory, name)):
                raise ValueError("wrong checksum")
    finally:
        socket.setdefaulttimeout(previous_timeout)


def _unpack_archive(source: Source, archive: Path) -> bool:
    """Extract the missing files that `archive` should hold. Return whether all were valid."""
    expected_names = {
        name
        for name in source.list_missing_files()
        if source.get_archive_path(name).name == archive.name
    }
    for name, content in _iterate_members(source, archive):
        if name in expected_names and source.has_valid_checksum(name, content):
            write_atomically(source.directory / name, content)
            expected_names.remove(name)
    return not expected_names


def _iterate_members(source: Source, archive: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file, up to the first error."""
    with contextlib.suppress(gzip.BadGzipFile, EOFError, tarfile.TarError, zlib.error):
        if not source.tarball:
            yield archive.stem, gzip.decompress(archive.read_bytes())
            return
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (file := tar.extractfile(member)):
                    yield Path(member.name).name, file.read()


def _create_error(source: Source, reason: str) -> UnavailableError:
    archives = _list_needed_archives(source)
    return UnavailableError(
        f"{source.name} is not on disk and was not downloaded ({reason}). To add it manually, put "
        f"{', '.join(archive.name for archive in archives)} from {source.mirrors[0]} in "
        f"{archives[0].parent}, or set MNIST_SWEEP_DATA to a torchvision data directory."
    )
