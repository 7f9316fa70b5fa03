"""The trials, searches and runs of one sweep or several, as far as they have got."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from mnist_sweep.analysis.metrics import get_metric_value
from mnist_sweep.analysis.stopping import StoppingRule
from mnist_sweep.messages import UserError
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.metric import get_metric, list_metrics, register_custom_metric
from mnist_sweep.spec.state import Arrays
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.search import SearchLog
from mnist_sweep.store.sweep_store import SweepStore

if TYPE_CHECKING:
    import pandas as pd  # imported late, since `predict` needs no table

# Columns that are always written. Any other metric gets a column if a trial has it.
METRIC_COLUMNS = (
    *("val_acc", "val_loss", "test_acc", "test_loss", "test_error_pct"),
    *("train_acc", "train_loss", "parameters", "epochs_run", "seconds"),
)
HISTORY_COLUMNS = (
    *("trial", "epoch", "lr", "train_loss", "train_acc"),
    *("val_loss", "val_acc", "test_loss", "test_acc", "seconds"),
)
_STATUSES_BY_PROGRESS = ("pending", "failed", "pruned", "diverged", "complete")


class Results:
    def __init__(self, stores: Sequence[SweepStore]) -> None:
        self.stores = stores
        self.runs = [run for store in stores for run in store.manifest.runs]
        self.swept = _deduplicate_keys(key for run in self.runs for key in run.swept)
        self.metric = self.runs[-1].metric if self.runs else "val_acc"  # ranks the settings
        self.searches: list[SearchLog] = []
        self.replaced_searches: list[SearchLog] = []  # those of `searches` that were run again
        self.trial_stores: dict[str, SweepStore] = {}
        self.unsaved_predictions: dict[str, Arrays] = {}  # by trial id, for a read-only directory
        records: dict[str, TrialRecord] = {}
        current_ids: set[str] = set()
        for store in stores:
            store_records = store.load_records()
            self._add_searches(store, store_records)
            superseded_ids = store.find_superseded(store_records)
            current_ids |= {record.id for record in store_records} - superseded_ids
            for record in store_records:
                # A trial that is in two directories counts once, from where it got further.
                known = records.get(record.id)
                if not known or _get_progress(record) > _get_progress(known):
                    records[record.id] = record
                    self.trial_stores[record.id] = store
        self.records = list(records.values())
        self.superseded_ids = records.keys() - current_ids  # trained on replaced code or data
        self._register_custom_metrics()

    @classmethod
    def open(cls, paths: Sequence[str | os.PathLike[str] | None]) -> Self:
        """Read the sweeps at `paths`; given none, the newest sweep."""
        return cls([SweepStore.open(path) for path in paths or [None]])

    def check_not_empty(self) -> None:
        if not self.records:
            raise UserError(f"there is no trial yet in {self.stores[0].root}")

    def load_predictions(self, trial_id: str, split_name: str) -> Arrays:
        """Return a trial's per-image values on `val` or `test`; empty if there are none."""
        if arrays := self.unsaved_predictions.get(trial_id):
            return {name: x for name, x in arrays.items() if name.startswith(split_name)}
        return self.trial_stores[trial_id].load_predictions(trial_id, split_name)

    @property
    def stopping_rule(self) -> StoppingRule | None:
        """The newest rule that added seeds. Its repeated tests affect every later comparison."""
        rules = [run.stopping_rule for run in self.runs if run.stopping_rule]
        return StoppingRule(**rules[-1]) if rules else None

    @functools.cached_property
    def trials(self) -> "pd.DataFrame":
        """The rows of `results.csv`."""
        import pandas as pd

        keys = _deduplicate_keys(key for record in self.records for key in record.settings)
        swept = [key for key in (*self.swept, "fold") if key in keys]
        reported = {name for record in self.records for name in record.metrics}
        optional = [metric.name for metric in list_metrics() if metric.name in reported]
        metrics = _deduplicate_keys([*METRIC_COLUMNS, *optional])
        labels = ["phase", "superseded"] if self.superseded_ids else ["phase"]
        names = _deduplicate_keys(["trial", "status", *swept, *metrics, *labels, "message", *keys])
        rows = [self._build_row(record, metrics) for record in self.records]
        columns = {name: _build_column([row.get(name) for row in rows]) for name in names}
        float_metrics = [name for name in metrics if get_metric(name).digits]
        return pd.DataFrame(columns).astype(dict.fromkeys(float_metrics, float))

    @functools.cached_property
    def history(self) -> "pd.DataFrame":
        """The rows of `history.csv`."""
        import pandas as pd

        rows = [{"trial": record.id, **row} for record in self.records for row in record.history]
        reported = (name for record in self.records for row in record.history[-1:] for name in row)
        return pd.DataFrame(rows, columns=_deduplicate_keys([*HISTORY_COLUMNS, *reported]))

    def _build_row(self, record: TrialRecord, metrics: Sequence[str]) -> dict[str, Any]:
        return {
            **record.settings,
            **{metric: get_metric_value(record, metric) for metric in metrics},
            "trial": record.id,
            "status": record.status,
            "phase": record.phase,
            "superseded": record.id in self.superseded_ids,
            "message": record.message,
        }

    def _add_searches(self, store: SweepStore, records: Sequence[TrialRecord]) -> None:
        """Note the store's searches. One replaces another of the same keys, metrics and data."""
        logs = store.load_searches()
        store.report_missing_logs(records, logs)
        records_by_id = {record.id: record for record in records}

        def get_signature(log: SearchLog) -> tuple[Any, ...]:
            trials = (records_by_id.get(candidate.trial_ids[0]) for candidate in log.candidates)
            splits = {trial.data.split_id for trial in trials if trial}
            return {x.key for x in log.dimensions}, log.metrics, log.compare, splits

        if len(logs) > 1:
            signatures = list(map(get_signature, logs))
            self.replaced_searches += [
                log
                for index, log in enumerate(logs)
                if signatures[index] in signatures[index + 1 :]
            ]
        self.searches += [log for log in logs if log not in self.searches]

    def _register_custom_metrics(self) -> None:
        """Each trial stores its custom metrics' directions, so that reading runs no user code."""
        current_last = sorted(self.records, key=lambda x: x.id not in self.superseded_ids)
        configs: dict[str, Any] = {}
        for record in current_last:
            configs |= record.config.get("metrics", {})
        for name, config in configs.items():
            register_custom_metric(name, config)


def _get_progress(record: TrialRecord) -> tuple[int, bool]:
    return _STATUSES_BY_PROGRESS.index(record.status), record.phase != "search"


def _build_column(values: list[Any]) -> Any:
    """Write lists as overrides do, and keep integers integral where some rows lack the key."""
    types = set(map(type, values))
    if types & {list, tuple, dict}:
        return [None if value is None else format_value(value) for value in values]
    import pandas as pd

    return pd.array(values, "Int64") if types == {int, type(None)} else values


def _deduplicate_keys(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(keys))
