"""The interface between a scheduler and the driver."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import Phase, TrialRecord
from mnist_sweep.store.search import Candidate, SearchLog


@dataclass(frozen=True)
class TrialRequest:
    """Asks for a trial's record once it has ended, or has trained for at least `until_epoch`."""

    spec: TrialSpec
    phase: Phase
    until_epoch: int
    prune_reason: str | None = None  # if not None, the trial is pruned at `until_epoch`


@dataclass(frozen=True)
class TrialsPlanned:
    """These trials will be requested."""

    specs: Sequence[TrialSpec]
    phase: Phase


@dataclass(frozen=True)
class SearchChanged:
    log: SearchLog
    candidate: Candidate | None = None  # if nothing else has changed


@dataclass(frozen=True)
class Notice:
    text: str


type Event = TrialsPlanned | SearchChanged | Notice


class Scheduler(Protocol):
    """Decides what to train. The driver does the storing and printing that `events` call for."""

    events: list[Event]  # the driver handles and clears them after each call

    @property
    def expected_trial_count(self) -> int | None:
        """How many trials this scheduler will have planned in the end; None if unknown."""

    def is_done(self) -> bool:
        """Return whether every request has been made and answered. Changes nothing."""

    def next_request(self, can_start_trial: bool) -> TrialRequest | None:
        """Return the next request, or None if there is none until a result arrives.

        Args:
            can_start_trial: If False the workers are full, so only continue started trials.
        """

    def handle_result(self, record: TrialRecord) -> None:
        """Take the answer to a request. A trial has at most one request open."""
