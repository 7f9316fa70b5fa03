"""A sweep's finished trials as the contents of Optuna studies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial

from mnist_sweep.analysis import studies
from mnist_sweep.analysis.results import Results
from mnist_sweep.spec.identity import compute_digest
from mnist_sweep.store.record import TrialRecord


@dataclass(frozen=True)
class StudyContents:
    name_suffix: str
    metrics: list[str]
    distributions: dict[str, BaseDistribution]
    trials: dict[str, FrozenTrial]  # by their `key` attribute, which changes with the result

    @property
    def layout(self) -> str:
        """Changes with whatever Optuna cannot change in an existing study."""
        return compute_digest([self.metrics, repr(self.distributions)])


def iter_study_contents(results: Results) -> Iterator[StudyContents]:
    """Yield a study for each compared value of each search, and one for the grid trials."""
    for log in results.searches:
        search_suffix = f"/search-{log.number}" if log.number > 1 else ""
        distributions = {each.key: studies.create_distribution(each) for each in log.dimensions}
        for compared_value in log.compared_values:
            suffix = f"{search_suffix}/{compared_value}" if compared_value else search_suffix
            trials = _index_trials(studies.create_frozen_trials(log, compared_value))
            yield StudyContents(suffix, log.metrics, distributions, trials)
    if records := [record for record in results.records if record.phase == "grid"]:
        yield _build_grid_contents(results, records)


def _build_grid_contents(results: Results, records: list[TrialRecord]) -> StudyContents:
    complete = [record for record in records if record.status == "complete"]
    metric = next(
        name
        for name in (results.metric, "val_acc", "train_acc")
        if all(name in record.metrics for record in complete)
    )
    keys = [key for key in results.swept if key != "seed"]
    points = [
        studies.encode_params(
            {key: record.settings[key] for key in keys if record.settings.get(key) is not None}
        )
        for record in records
    ]
    values = {key: [point[key] for point in points if key in point] for key in keys}
    distributions = {key: _infer_distribution(values[key]) for key in keys if values[key]}
    trials = [
        optuna.trial.create_trial(
            state=studies.TRIAL_STATES[record.status],
            value=record.metrics[metric] if record.status == "complete" else None,
            params=point,
            distributions={key: distributions[key] for key in point},
            intermediate_values={
                int(row["epoch"]): row[metric] for row in record.history if metric in row
            },
            user_attrs={"trial": record.id, "status": record.status, "seed": record.config["seed"]},
        )
        for record, point in zip(records, points, strict=True)
        if record.status != "pending"
    ]
    suffix = "/grid" if results.searches else ""
    return StudyContents(suffix, [metric], distributions, _index_trials(trials))


def _infer_distribution(values: list[Any]) -> BaseDistribution:
    if all(type(value) in (int, float) for value in values):
        low, high = min(values), max(values)
        return FloatDistribution(low, high, log=0 < 10 * low <= high)
    return CategoricalDistribution(list(dict.fromkeys(values)))


def _index_trials(trials: list[FrozenTrial]) -> dict[str, FrozenTrial]:
    for trial in trials:
        trial.user_attrs["key"] = compute_trial_key(trial)
    return {trial.user_attrs["key"]: trial for trial in trials}


def compute_trial_key(trial: FrozenTrial) -> str:
    attributes = {name: value for name, value in trial.user_attrs.items() if name != "key"}
    return compute_digest([attributes, trial.values])
