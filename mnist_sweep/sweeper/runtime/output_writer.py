"""Keeps the views of a sweep current: the files that are derived from its trials."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mnist_sweep.messages import print_notice
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.runtime.callbacks import Callback

if TYPE_CHECKING:
    from mnist_sweep.analysis.results import Results

REFRESH_SECONDS = 10
MAX_REFRESH_FRACTION = 0.05  # of the driver's time
VIEW_NAMES = (
    *("results.csv", "history.csv", "table.csv", "table.md", "verdict.json"),
    *("summary.png", "report.html", "study.db"),
)


@dataclass(frozen=True)
class SweepResult:
    results: "Results"
    succeeded: bool  # no trial has failed or is left, and every view is written


class OutputWriter(Callback):
    """Imports pandas, matplotlib and Optuna late, so that the workers start first."""

    def __init__(self, store: SweepStore, executor: ExecutorConfig) -> None:
        self._store, self._executor = store, executor
        self._next_refresh_time: float | None = None
        self._unwritten_names: set[str] = set()

    def on_wait(self) -> None:
        start_time = time.monotonic()
        if self._next_refresh_time is None:
            from mnist_sweep.report import views
            from mnist_sweep.sweeper.runtime import study_export

            views.preload_renderers()
            study_export.create_schema(self._store)
            self._next_refresh_time = start_time + REFRESH_SECONDS
        elif start_time > self._next_refresh_time:
            self.write_csv_views()
            interval = (time.monotonic() - start_time) / MAX_REFRESH_FRACTION
            self._next_refresh_time = start_time + max(REFRESH_SECONDS, interval)

    def has_all_views(self) -> bool:
        has_files = all((self._store.root / name).exists() for name in VIEW_NAMES)
        return has_files and not self._executor.storage

    def load_results(self) -> "Results":
        from mnist_sweep.analysis.results import Results

        return Results([self._store])

    def write_csv_views(self) -> "Results":
        from mnist_sweep.report import views

        results = self.load_results()
        self._write_views(views.render_csv_views(results))
        return results

    def write_all_views(self) -> SweepResult:
        from mnist_sweep.report import views
        from mnist_sweep.sweeper.runtime import study_export

        results = self.write_csv_views()
        self._write_views(views.render_summary_views(results))
        is_exported = study_export.export_studies(self._store, results, self._executor)
        return SweepResult(results, is_exported and not self._unwritten_names)

    def _write_views(self, views: Iterable[tuple[str, bytes]]) -> None:
        for name, content in views:
            try:
                self._store.save_view(name, content)
                self._unwritten_names.discard(name)
            except OSError as error:
                if name not in self._unwritten_names:
                    print_notice(f"{self._store.root / name} was not written: {error.strerror}.")
                self._unwritten_names.add(name)
