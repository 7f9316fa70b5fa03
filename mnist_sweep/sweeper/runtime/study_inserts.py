"""Inserts finished trials into an SQLite study in one transaction.

`Study.add_trials` takes several queries and a commit for each trial, which for a small network is
longer than its training. The tests read these rows back through Optuna.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from optuna.distributions import distribution_to_json
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial
from sqlalchemy import column, func, insert, select, table

_TRIALS = table("trials", column("trial_id"), column("study_id"))


def insert_trials(storage: RDBStorage, study_name: str, trials: Sequence[FrozenTrial]) -> None:
    """Append `trials`, whose values must be finite, to the study."""
    study_id = storage.get_study_id_from_name(study_name)
    with storage.engine.begin() as connection:
        last_id = connection.scalar(select(func.max(_TRIALS.c.trial_id))) or 0
        trial_count = connection.scalar(select(func.count()).where(_TRIALS.c.study_id == study_id))
        rows = defaultdict(list)
        for index, trial in enumerate(trials):
            for table_name, row in _iter_rows(trial, study_id, (trial_count or 0) + index):
                rows[table_name].append(row | {"trial_id": last_id + 1 + index})
        for table_name, table_rows in rows.items():
            connection.execute(insert(table(table_name, *map(column, table_rows[0]))), table_rows)


def _iter_rows(
    trial: FrozenTrial, study_id: int, number: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    timestamp = f"{trial.datetime_complete:%Y-%m-%d %H:%M:%S.%f}"
    times = {"datetime_start": timestamp, "datetime_complete": timestamp}
    yield "trials", {"study_id": study_id, "number": number, "state": trial.state.name, **times}
    for key, value in trial.user_attrs.items():
        yield "trial_user_attributes", {"key": key, "value_json": json.dumps(value)}
    for name, distribution in trial.distributions.items():
        row = {
            "param_name": name,
            "param_value": distribution.to_internal_repr(trial.params[name]),
            "distribution_json": distribution_to_json(distribution),
        }
        yield "trial_params", row
    for objective, value in enumerate(trial.values or ()):
        yield "trial_values", {"objective": objective, "value": value, "value_type": "FINITE"}
    for step, value in trial.intermediate_values.items():
        row = {"step": step, "intermediate_value": value, "intermediate_value_type": "FINITE"}
        yield "trial_intermediate_values", row
