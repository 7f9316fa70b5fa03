"""Maps a search's parameters to trials, and finds the candidates that a directory already has."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import cast

from mnist_sweep.analysis.metrics import get_metric_value
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.state import Status
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.search import Candidate, SearchLog
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.templates import Point
from mnist_sweep.sweeper.plan.validation import get_compared_values, get_search_seeds


def build_candidate_specs(config: SweepConfig, params: Point) -> list[TrialSpec]:
    """Return a trial for each seed and fold; none if `params` describe an invalid trial."""
    with contextlib.suppress(UserError):
        spec = config.build_spec(config.space.fixed | params | {"track_test": False})
        seeds = [spec.seed if seed is None else seed for seed in get_search_seeds(config.space)]
        folds = spec.expand_folds()
        return [dataclasses.replace(fold, seed=seed) for seed in seeds for fold in folds]
    return []


def select_log(config: SweepConfig, stored_logs: Sequence[SearchLog]) -> SearchLog:
    """Return the stored log that this search continues, or else an empty one.

    A search continues a log only if it would build the same trials from every one of its
    candidates. Trial ids cover the settings, the code and the data, so no change goes unnoticed.
    """
    options = config.options
    dimensions = [dimension for dimension in config.space.dimensions if dimension.key != "seed"]
    used_numbers = {log.number for log in stored_logs}
    number = next(number for number in itertools.count(1) if number not in used_numbers)
    new_log = SearchLog(number, list(options.metric), options.compare, dimensions)
    for log in reversed(stored_logs):
        if _get_signature(log) != _get_signature(new_log):
            continue
        candidates = list(filter(new_log.contains, log.candidates))
        if (candidates or not log.candidates) and all(
            candidate.trial_ids
            == [spec.id for spec in build_candidate_specs(config, candidate.params)]
            for candidate in candidates
        ):
            return dataclasses.replace(log, dimensions=dimensions)
    return new_log


def _get_signature(log: SearchLog) -> object:
    return {dimension.key for dimension in log.dimensions}, log.metrics, log.compare


def adopt_trials(config: SweepConfig, log: SearchLog, records: Mapping[str, TrialRecord]) -> None:
    """Add a candidate to `log` for each point of the space whose trials are all among `records`.

    This counts a grid's matching trials, and rebuilds a log that was lost.
    """
    known_ids = {trial_id for candidate in log.candidates for trial_id in candidate.trial_ids}
    compared_points = get_compared_values(config)
    for record in records.values():
        if record.id in known_ids:
            continue
        for params in _infer_params(config, log.dimensions, record):
            trial_ids = [spec.id for spec in build_candidate_specs(config, params)]
            if record.id not in trial_ids or not all(key in records for key in trial_ids):
                continue
            compared_value = next(
                name for name, point in compared_points.items() if _are_consistent(point, params)
            )
            candidate = Candidate(len(log.candidates), compared_value, params, trial_ids)
            trials = [records[trial_id] for trial_id in trial_ids]
            candidate.curve = compute_curve(trials, config.options.ranking_metric)
            set_outcome(candidate, trials, log.metrics)
            log.candidates.append(candidate)
            known_ids.update(trial_ids)
            break


def _are_consistent(first: Point, second: Point) -> bool:
    return all(first[key] == second[key] for key in first.keys() & second.keys())


def _infer_params(
    config: SweepConfig, dimensions: Sequence[Dimension], record: TrialRecord
) -> Iterator[Point]:
    """Yield the points of the space that may have given `record`."""
    options = {}
    for dimension in dimensions:
        key, value = dimension.key, record.settings.get(dimension.key)
        if value is not None and value in dimension:
            options[key] = [value]
        elif config.space.templates.is_group(key) or key in config.options.compare:
            options[key] = list(dimension)  # the record may name the option differently, or not
        elif value is not None:
            return
    for values in itertools.product(*options.values()):
        params = dict(zip(options, values, strict=True))
        keys = config.space.templates.get_keys(config.space.fixed | params)
        if all(dimension.key in params for dimension in dimensions if dimension.key in keys):
            yield params


def compute_curve(records: Sequence[TrialRecord], metric: str, start: int = 0) -> list[float]:
    """Return the mean of `metric` over `records` after each epoch that all of them have reached.

    A trial that has stopped early keeps its last value. The first `start` epochs are left out.
    """
    unfinished = [len(record.history) for record in records if record.status != "complete"]
    epoch_count = min(unfinished, default=max(len(record.history) for record in records))
    return [
        fmean(record.history[min(index, len(record.history) - 1)][metric] for record in records)
        for index in range(start, epoch_count)
    ]


def set_outcome(candidate: Candidate, records: Sequence[TrialRecord], metrics: list[str]) -> None:
    """Set the candidate's status and values from its ended trials."""
    statuses = {record.status for record in records}
    worst_first: list[Status] = ["failed", "diverged", "pruned", "complete"]
    candidate.status = next(status for status in worst_first if status in statuses)
    if candidate.status == "complete":
        values = ([get_metric_value(record, metric) for record in records] for metric in metrics)
        candidate.values = [fmean(cast(list[float], column)) for column in values]
