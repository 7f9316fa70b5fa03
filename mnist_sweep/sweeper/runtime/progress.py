"""Shows a sweep's progress: as lines in a log, as bars in a terminal, or in a notebook's cell."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mnist_sweep.messages import print_notice, sanitize_text
from mnist_sweep.report.formatting import format_settings
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.runtime.callbacks import Callback

MAX_QUIET_SECONDS = 10  # between the lines of a log
MAX_SHOWN_TRIALS = 8
REFRESH_SECONDS = 0.25


def create_progress_display(swept_keys: Sequence[str], metric: str) -> Callback:
    if sys.stderr.isatty():
        return ProgressBars(swept_keys, metric)
    if "ipykernel" in sys.modules:
        return NotebookProgress(swept_keys, metric)
    return ProgressLog(swept_keys, metric)


class ProgressLog(Callback):
    """Prints a line on standard error for each trial that ends, and now and then for an epoch."""

    def __init__(self, swept_keys: Sequence[str], metric: str) -> None:
        self._swept_keys, self._metric = swept_keys, metric
        self._trial_count: int | None = None
        self._ended_count = 0
        self._output_time = time.monotonic()

    def on_plan_change(self, trial_count: int | None) -> None:
        self._trial_count = trial_count

    def on_epoch_end(self, record: TrialRecord, metrics: Mapping[str, float]) -> None:
        if record.status == "pending" and time.monotonic() - self._output_time > MAX_QUIET_SECONDS:
            self._write_line(self._format_epoch(record))

    def on_trial_end(self, record: TrialRecord) -> None:
        self._ended_count += 1
        total = f"/{self._trial_count}" if self._trial_count else ""
        name = self._format_name(record)
        self._write_line(
            f"[{self._ended_count}{total}] {name}: {format_outcome(record, self._metric)}"
        )

    def _write_line(self, line: str) -> None:
        self._output_time = time.monotonic()
        print_notice(line)

    def _format_epoch(self, record: TrialRecord) -> str:
        epochs = f"epoch {len(record.history)} of {record.config['epochs']}"
        return f"{self._format_name(record)}: {epochs}, {_format_score(record, self._metric)}"

    def _format_name(self, record: TrialRecord) -> str:
        keys = [*self._swept_keys, "fold"]
        if record.phase == "confirm":
            keys.append("seed")
        name = format_settings(record.settings, dict.fromkeys(keys)) or f"trial {record.id}"
        return sanitize_text(f"confirming {name}" if record.phase == "confirm" else name)


class ProgressBars(ProgressLog):
    """Also shows a bar for the sweep, and one for each running trial."""

    def __init__(self, swept_keys: Sequence[str], metric: str) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__(swept_keys, metric)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[score]}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=1 / REFRESH_SECONDS,
        )
        self._sweep_bar = self._bars.add_task("trials", total=None, score="")
        self._trial_bars: dict[str, progress.TaskID] = {}

    def on_sweep_start(self, store: SweepStore) -> None:
        self._bars.start()

    def on_plan_change(self, trial_count: int | None) -> None:
        super().on_plan_change(trial_count)
        self._bars.update(self._sweep_bar, total=trial_count)

    def on_trial_start(self, record: TrialRecord) -> None:
        if record.id not in self._trial_bars and len(self._trial_bars) < MAX_SHOWN_TRIALS:
            name, epochs = self._format_name(record), record.config["epochs"]
            self._trial_bars[record.id] = self._bars.add_task(name, total=epochs, score="")

    def on_epoch_end(self, record: TrialRecord, metrics: Mapping[str, float]) -> None:
        self.on_trial_start(record)
        if record.id in self._trial_bars:
            bar = self._trial_bars[record.id]
            self._bars.update(
                bar, completed=metrics["epoch"], score=_format_score(record, self._metric)
            )

    def on_trial_end(self, record: TrialRecord) -> None:
        super().on_trial_end(record)
        if record.id in self._trial_bars:
            self._bars.remove_task(self._trial_bars.pop(record.id))
        self._bars.update(self._sweep_bar, completed=self._ended_count)

    def on_sweep_end(self) -> None:
        self._bars.stop()


class NotebookProgress(ProgressLog):
    """Keeps the last lines in one output of the cell, which it updates in place."""

    def __init__(self, swept_keys: Sequence[str], metric: str) -> None:
        super().__init__(swept_keys, metric)
        self._lines: list[str] = []
        self._running: dict[str, TrialRecord] = {}
        self._display_handle: Any = None

    def on_epoch_end(self, record: TrialRecord, metrics: Mapping[str, float]) -> None:
        self._running[record.id] = record

    def on_trial_end(self, record: TrialRecord) -> None:
        self._running.pop(record.id, None)
        super().on_trial_end(record)

    def on_wait(self) -> None:
        if time.monotonic() - self._output_time > REFRESH_SECONDS:
            self._update_display()

    def on_sweep_end(self) -> None:
        self._update_display()

    def _write_line(self, line: str) -> None:
        self._lines = [*self._lines, sanitize_text(line)][-MAX_SHOWN_TRIALS:]

    def _update_display(self) -> None:
        from IPython.display import DisplayHandle

        self._output_time = time.monotonic()
        running = list(self._running.values())[:MAX_SHOWN_TRIALS]
        content = {"text/plain": "\n".join([*self._lines, *map(self._format_epoch, running)])}
        if self._display_handle:
            self._display_handle.update(content, raw=True)
        elif content["text/plain"]:
            self._display_handle = DisplayHandle()  # type: ignore[no-untyped-call]
            self._display_handle.display(content, raw=True)


def format_outcome(record: TrialRecord, metric: str = "val_acc") -> str:
    score = _format_score(record, metric)
    match record.status:
        case "complete":
            return f"{score} in {record.seconds:.1f} s"
        case "pruned":
            return f"pruned after epoch {len(record.history)}, {record.message or score}"
        case "failed":
            return f"failed: {record.message} (trials/{record.id}/traceback.txt)"
    return f"{record.status}: {record.message}"


def _format_score(record: TrialRecord, metric: str) -> str:
    name = metric if metric in record.metrics else "train_acc"
    return f"{name} {record.metrics[name]:.4f}" if name in record.metrics else ""
