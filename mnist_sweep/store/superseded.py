"""Finds the trials whose code or data has since been replaced."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.dataset import DataInfo, ReaderSpec
from mnist_sweep.spec.identity import compute_digest
from mnist_sweep.store.manifest import RunRecord
from mnist_sweep.store.record import TrialRecord

_DEFAULTS = encode(ReaderSpec())


def find_superseded(records: Sequence[TrialRecord], runs: Sequence[RunRecord]) -> set[str]:
    """Return the ids of the trials that used an input of which a later run used another version."""
    last_use = {version: index for index, run in enumerate(runs) for version in _iter_versions(run)}
    has_code = any(run.sources for run in runs)
    users: dict[Hashable, list[tuple[int, str]]] = defaultdict(list)  # by input: (run, trial)
    for record in records:
        for name, version in _iter_inputs(record, has_code):
            users[name].append((last_use.get(version, -1), record.id))
    superseded = set()
    for uses in users.values():
        newest_run, _ = max(uses)
        superseded |= {trial_id for run_index, trial_id in uses if run_index < newest_run}
    return superseded


def _iter_versions(run: RunRecord) -> Iterator[Hashable]:
    yield from run.data.values()
    yield from map(compute_digest, run.sources.items())
    if run.encoded_config:
        for info in map(DataInfo.parse, run.encoded_config["data"].values()):
            yield from (info.fingerprint, info.split_id)


def _iter_inputs(record: TrialRecord, has_code: bool) -> Iterator[tuple[Hashable, Hashable]]:
    """Yield the name and the version of each input of the trial."""
    config = record.config
    path = config["dataset"].get("path")
    if path:
        options = {key: value for key, value in config["dataset"].items() if key != "kind"}
        # A record lacks the keys that were added after it was written.
        dataset = json.dumps({key: x for key, x in options.items() if x != _DEFAULTS.get(key)})
        yield dataset, record.data.fingerprint
        yield (dataset, config["val_fraction"], config.get("folds")), record.data.split_id
    if has_code:
        for target, sources in record.spec.custom_sources.items():
            yield target, compute_digest((target, sources))
