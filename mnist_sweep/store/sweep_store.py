"""Reads and writes a sweep's directory."""

import contextlib
import dataclasses
import itertools
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.spec.codec import decode
from mnist_sweep.spec.state import Arrays, TrainingState
from mnist_sweep.store import files, search, views
from mnist_sweep.store.manifest import FORMAT_VERSION, Manifest, RunRecord
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.search import Candidate, SearchLog
from mnist_sweep.store.superseded import find_superseded

SWEEPS_DIRECTORY = Path("multirun")
_DECODING_ERRORS = files.CorruptFileError, KeyError, TypeError, ValueError


class SweepStore:
    """A file that is missing or damaged loads as None or as empty; damage is also reported."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest = self._read_manifest()
        self._printed_notices: set[str] = set()

    @classmethod
    def open(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Open a sweep by its path or its name; by default, the newest one."""
        if path is None:
            manifests = list(SWEEPS_DIRECTORY.glob("*/sweep.json"))
            if not manifests:
                raise UserError(
                    f"there is no sweep under {SWEEPS_DIRECTORY}/; run one, or name its directory"
                )
            return cls(max(manifests, key=lambda file: file.stat().st_mtime).parent)
        for root in Path(path), SWEEPS_DIRECTORY / path:
            if (root / "sweep.json").exists():
                return cls(root)
        raise UserError(f"{path} is not a sweep's directory: it has no sweep.json")

    @classmethod
    def create(cls, root: Path | None) -> Self:
        """Open or create the directory `root`; by default, create one named for the time."""
        if root is None:
            return cls(_create_unique_directory())
        is_sweep = any((root / name).exists() for name in ("sweep.json", "trials"))
        if not is_sweep and any(root.glob("[!.]*")):
            raise UserError(f"{root} holds other files than a sweep's; choose another name=")
        root.mkdir(parents=True, exist_ok=True)
        return cls(root)

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Become the only writer. The system releases the lock however the process ends."""
        try:
            lock = FileLock(self.root / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"another sweep is running in {self.root}; wait for it") from None
        with lock:
            self.manifest = self._read_manifest()
            patterns = "*", "trials/*", "searches/*"
            files.reject_symlinks(itertools.chain(*map(self.root.glob, patterns)))
            for pattern in (".*.tmp", "searches/.*.tmp", "trials/*/.*.tmp"):
                for temporary_file in self.root.glob(pattern):
                    temporary_file.unlink()
            yield

    def is_locked(self) -> bool:
        """Return whether a sweep is running in the directory."""
        lock_path = self.root / ".lock"
        try:
            if lock_path.exists():
                FileLock(lock_path).acquire(timeout=0).lock.release()
        except Timeout:
            return True
        except PermissionError:  # a read-only copy
            return False
        return False

    # The manifest

    def add_run(self, run: RunRecord) -> None:
        """Make `run` the newest run, in place of an earlier one of its command on its data."""
        runs = self.manifest.runs
        others = [other for other in runs if (other.command, other.data) != (run.command, run.data)]
        self.manifest.runs = [*others, run]
        self.save_manifest()

    def update_run(self, run: RunRecord, **changes: Any) -> None:
        self.manifest.runs[self.manifest.runs.index(run)] = dataclasses.replace(run, **changes)
        self.save_manifest()

    def save_manifest(self) -> None:
        self.manifest.format = FORMAT_VERSION
        files.write_json(self.root / "sweep.json", self.manifest)

    def _read_manifest(self) -> Manifest:
        path = self.root / "sweep.json"
        if not path.exists():
            return Manifest()
        try:
            values = files.read_json(path)
            if values["format"] > FORMAT_VERSION:
                raise UserError(
                    f"{self.root} has format version {values['format']}, and this release reads "
                    f"up to version {FORMAT_VERSION}; upgrade mnist-sweep"
                )
            return decode(Manifest, values)
        except _DECODING_ERRORS:
            raise UserError(
                f"{path} is damaged; delete it and run the sweep's command again with "
                f"name={self.root.name}, which keeps every finished trial"
            ) from None

    # Trials

    def get_trial_directory(self, trial_id: str) -> Path:
        if not re.fullmatch("[0-9a-f]{12}", trial_id):
            raise UserError(f"{trial_id} is not a trial's id")
        return self.root / "trials" / trial_id

    def list_trial_ids(self) -> list[str]:
        return [path.name for path in self.root.glob("trials/" + "[0-9a-f]" * 12)]

    def load_records(self) -> list[TrialRecord]:
        records = filter(None, map(self.load_record, self.list_trial_ids()))
        return sorted(records, key=lambda record: (record.number, record.id))

    def load_record(self, trial_id: str) -> TrialRecord | None:
        return self._load(
            self.get_trial_directory(trial_id) / "trial.json",
            lambda path: decode(TrialRecord, files.read_json(path) | {"id": trial_id}),
        )

    def save_record(self, record: TrialRecord) -> None:
        """Write the file that makes a result count, so call this after `save_weights`."""
        directory = self.get_trial_directory(record.id)
        directory.mkdir(parents=True, exist_ok=True)
        files.write_json(directory / "trial.json", record, durable=record.status != "pending")
        if record.status not in ("pending", "failed"):
            for name in ("checkpoint.safetensors", "traceback.txt"):
                (directory / name).unlink(missing_ok=True)

    def remove_trial(self, trial_id: str) -> None:
        shutil.rmtree(self.get_trial_directory(trial_id))

    def find_superseded(self, records: Sequence[TrialRecord]) -> set[str]:
        """Return the ids of those `records` whose code or data a later run has replaced."""
        return find_superseded(records, self.manifest.runs)

    def save_weights(self, trial_id: str, weights: Arrays) -> None:
        files.write_arrays(self._get_array_path(trial_id, "weights"), weights)

    def has_weights(self, trial_id: str) -> bool:
        return self._load_arrays(trial_id, "weights") is not None

    def load_weights(self, trial_id: str) -> Arrays:
        content = self._load_arrays(trial_id, "weights")
        if content is None:
            raise UserError(
                f"trial {trial_id} has no intact weights; `resume {self.root}` trains it again"
            )
        return content[0]

    # What follows can be computed again, so it is not synced to disk.

    def save_mistakes(self, trial_id: str, mistakes: Arrays) -> None:
        files.write_arrays(self._get_array_path(trial_id, "mistakes"), mistakes, durable=False)

    def load_mistakes(self, trial_id: str) -> Arrays:
        content = self._load_arrays(trial_id, "mistakes")
        return content[0] if content else {}

    def save_predictions(self, trial_id: str, predictions: Arrays) -> None:
        path = self._get_array_path(trial_id, "predictions")
        files.write_arrays(path, predictions, durable=False)

    def load_predictions(self, trial_id: str, split_name: str | None = None) -> Arrays:
        """Return the per-image values on `val`, on `test`, or by default on both."""
        prefix = f"{split_name}_" if split_name else ""
        content = self._load_arrays(trial_id, "predictions", prefix)
        return content[0] if content else {}

    def save_optimizer_state(self, trial_id: str, state: TrainingState) -> None:
        """Keep what a complete trial needs, besides its weights, to train for more epochs."""
        path = self._get_array_path(trial_id, "optimizer")
        files.write_arrays(path, state.optimizer_state, state.metadata, durable=False)

    def load_final_state(self, record: TrialRecord) -> TrainingState | None:
        optimizer = self._load_arrays(record.id, "optimizer")
        weights = optimizer and self._load_arrays(record.id, "weights")
        if not optimizer or not weights:
            return None
        return TrainingState(weights[0], optimizer[0], record.history, optimizer[1])

    def save_checkpoint(self, trial_id: str, state: TrainingState) -> None:
        header = {
            "moments": list(state.optimizer_state),
            "history": state.history,
            "metadata": state.metadata,
        }
        path = self._get_array_path(trial_id, "checkpoint")
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_arrays(path, state.weights | state.optimizer_state, header)

    def load_checkpoint(self, trial_id: str) -> TrainingState | None:
        content = self._load_arrays(trial_id, "checkpoint")
        if content is None:
            return None
        arrays, header = content
        optimizer_state = {name: arrays.pop(name) for name in header["moments"]}
        return TrainingState(arrays, optimizer_state, header["history"], header.get("metadata", {}))

    def save_traceback(self, trial_id: str, text: str) -> None:
        files.write_atomically(self.get_trial_directory(trial_id) / "traceback.txt", text.encode())

    # Searches and views

    def load_searches(self) -> list[SearchLog]:
        """Return the logs, with that of the search that was run last at the end."""
        logs = (self._load(path, search.read_search) for path in self.root.glob("searches/*.json"))
        return sorted(filter(None, logs), key=lambda log: (log.recency, log.number))

    def report_missing_logs(
        self, records: Sequence[TrialRecord], logs: Sequence[SearchLog]
    ) -> None:
        """Print a notice if some of `records` are candidates of a search that is not in `logs`."""
        logged_ids = {key for log in logs for entry in log.candidates for key in entry.trial_ids}
        ended = (record for record in records if record.status not in ("pending", "failed"))
        orphan_ids = {record.id for record in ended if record.phase == "search"} - logged_ids
        if orphan_ids:
            count = format_count(len(orphan_ids), "trial")
            self._print_once(
                f"{self.root / 'searches'} lacks the log of {count}; resuming rebuilds it."
            )

    def save_search(self, log: SearchLog) -> None:
        search.write_search(self._get_search_path(log), log)

    def save_candidate(self, log: SearchLog, candidate: Candidate) -> None:
        search.append_candidate(self._get_search_path(log), log, candidate)

    def save_view(self, name: str, content: bytes) -> None:
        views.write_view(self.root / name, content)

    @property
    def study_file(self) -> Path:
        return self.root / "study.db"

    def _get_search_path(self, log: SearchLog) -> Path:
        return self.root / "searches" / f"{log.number:d}.json"

    def _get_array_path(self, trial_id: str, name: str) -> Path:
        return self.get_trial_directory(trial_id) / f"{name}.safetensors"

    def _load_arrays(self, trial_id: str, name: str, prefix: str = "") -> tuple[Arrays, Any] | None:
        path = self._get_array_path(trial_id, name)
        return self._load(path, lambda path: files.read_arrays(path, prefix))

    def _load[T](self, path: Path, read: Callable[[Path], T]) -> T | None:
        try:
            return read(path)
        except FileNotFoundError:
            return None
        except _DECODING_ERRORS:
            remedy = "" if path.stem == "optimizer" else "; resuming the sweep rebuilds it"
            self._print_once(f"{path} is damaged and is left out{remedy}.")
            return None

    def _print_once(self, text: str) -> None:
        if text not in self._printed_notices:
            self._printed_notices.add(text)
            print_notice(text)


def _create_unique_directory() -> Path:
    timestamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    SWEEPS_DIRECTORY.mkdir(exist_ok=True)
    suffixes = itertools.count(2)
    root = SWEEPS_DIRECTORY / timestamp
    while True:
        try:
            root.mkdir()
            return root
        except FileExistsError:
            root = SWEEPS_DIRECTORY / f"{timestamp}_{next(suffixes)}"
