"""Writes the files that are derived from a sweep's trials, without losing a user's edits."""

import hashlib
from pathlib import Path

from mnist_sweep.messages import print_notice
from mnist_sweep.store.files import write_atomically


def write_view(path: Path, content: bytes) -> None:
    if path.suffix == ".csv":
        _preserve_edits(path, content)
    write_atomically(path, content, durable=False)


def _preserve_edits(path: Path, new_content: bytes) -> None:
    """Rename a CSV that a user has edited: one that has neither of the last two checksums."""
    checksum_path = path.with_name(f".{path.name}.md5")
    old_checksum = _compute_md5(path.read_bytes()) if path.exists() else ""
    if checksum_path.exists() and not old_checksum:
        print_notice(f"{path} is missing; writing it again.")
    elif checksum_path.exists() and old_checksum.encode() not in checksum_path.read_bytes():
        backup_path = path.with_stem(f"{path.stem}.edited-{old_checksum[:6]}")
        path.replace(backup_path)
        print_notice(f"{path} was edited; your version is now {backup_path.name}.")
    checksums = f"{old_checksum} {_compute_md5(new_content)}"
    write_atomically(checksum_path, checksums.encode(), durable=False)


def _compute_md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
