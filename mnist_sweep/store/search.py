"""What is known of one search: `searches/<number>.json`, and its journal of later changes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from mnist_sweep.spec.codec import StoredAs, decode
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.state import Status
from mnist_sweep.store import files


@dataclass
class Candidate:
    """One suggested setting, trained on each of the search's seeds and folds."""

    number: int  # its index in `SearchLog.candidates`
    compared_value: Annotated[str, StoredAs("arm")]  # `key=value` for each compared key
    params: dict[str, Any]
    trial_ids: Annotated[list[str], StoredAs("trials")]
    status: Status = "pending"
    curve: list[float] = field(default_factory=list)  # the objective after each epoch
    values: list[float] | None = None  # one for each metric, once complete


@dataclass
class Winner:
    candidate: int
    setting_id: str  # of its `confirm` trials
    command: str  # retrains them


@dataclass
class SearchLog:
    number: int
    metrics: list[str]
    compare: tuple[str, ...]
    dimensions: list[Dimension]
    candidates: list[Candidate] = field(default_factory=list)
    winners: list[Winner] = field(default_factory=list)
    seconds: float = 0  # of `hydra.sweeper.timeout`, spent over all runs
    recency: int = 0  # highest in the search that was run last

    def __post_init__(self) -> None:
        keys: Any = self.compare or ()  # format 1 stores one key, or null
        self.compare = (keys,) if isinstance(keys, str) else tuple(keys)

    @property
    def compared_values(self) -> list[str]:
        return list(dict.fromkeys(candidate.compared_value for candidate in self.candidates))

    def contains(self, candidate: Candidate) -> bool:
        """Return False for a candidate that a later, narrower range has left outside."""
        dimensions = {dimension.key: dimension for dimension in self.dimensions}
        return all(value in dimensions.get(key, ()) for key, value in candidate.params.items())


@dataclass(frozen=True)
class JournalEntry:
    candidate: Candidate
    seconds: float


def read_search(path: Path) -> SearchLog:
    log = decode(SearchLog, files.read_json(path))
    try:
        *lines, _ = path.with_suffix(".jsonl").read_bytes().split(b"\n")  # a kill can cut the last
    except FileNotFoundError:
        return log
    for line in lines:
        entry = decode(JournalEntry, json.loads(line))
        number = entry.candidate.number
        if number > len(log.candidates):
            raise files.CorruptFileError(path)
        log.candidates[number : number + 1] = [entry.candidate]
        log.seconds = max(log.seconds, entry.seconds)
    return log


def write_search(path: Path, log: SearchLog) -> None:
    """Write the whole log, which makes its journal redundant."""
    path.parent.mkdir(exist_ok=True)
    files.write_json(path, log)
    path.with_suffix(".jsonl").unlink(missing_ok=True)


def append_candidate(path: Path, log: SearchLog, candidate: Candidate) -> None:
    """Add the candidate's current state to the journal. Call `write_search` once before."""
    with path.with_suffix(".jsonl").open("ab") as journal:
        journal.write(files.encode_json(JournalEntry(candidate, log.seconds)) + b"\n")
