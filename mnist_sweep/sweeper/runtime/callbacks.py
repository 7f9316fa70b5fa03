"""The hooks through which progress displays, views, trackers and users' code follow a sweep."""

from collections.abc import Mapping

from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore


class Callback:
    """Override any of these. The driver calls them one at a time, so they should be quick.

    Trials that an earlier run has finished cause no calls.
    """

    def on_sweep_start(self, store: SweepStore) -> None:
        """Called once, before any trial. `store.root` is the sweep's directory."""

    def on_plan_change(self, trial_count: int | None) -> None:
        """Called with the number of trials that this run expects to train; None if unknown."""

    def on_trial_start(self, record: TrialRecord) -> None:
        """Called when a trial is given to the workers, also if it continues from a checkpoint."""

    def on_epoch_end(self, record: TrialRecord, metrics: Mapping[str, float]) -> None:
        """Called once for each epoch, in order, with its row of `history.csv`.

        Workers report short epochs in batches, so `record.history` may be further along.
        """

    def on_trial_end(self, record: TrialRecord) -> None:
        """Called once the trial is stored as complete, pruned, diverged or failed."""

    def on_wait(self) -> None:
        """Called when the workers are supplied, before the driver waits for their next report."""

    def on_sweep_end(self) -> None:
        """Called once after the last trial, also if the sweep was interrupted."""
