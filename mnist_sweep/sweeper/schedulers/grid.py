"""A grid: each trial once, to its last epoch."""

from collections import deque
from collections.abc import Sequence

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import Phase, TrialRecord
from mnist_sweep.sweeper.schedulers.base import Event, TrialRequest, TrialsPlanned
from mnist_sweep.train.engines.costs import count_step_operations


class GridScheduler:
    def __init__(self, specs: Sequence[TrialSpec], phase: Phase, events: list[Event]) -> None:
        self.events = events
        self.expected_trial_count = len(specs)
        self._phase = phase
        # The longest go first, so that the workers finish together.
        self._waiting = deque(sorted(specs, key=_count_operations, reverse=True))
        self._remaining_count = len(specs)
        self._consecutive_failure_count = 0
        events.append(TrialsPlanned(specs, phase))

    def is_done(self) -> bool:
        return not self._remaining_count

    def next_request(self, can_start_trial: bool) -> TrialRequest | None:
        if not (can_start_trial and self._waiting):
            return None
        # After a failure, try the other end, so that one broken model does not abort the sweep.
        from_end = self._consecutive_failure_count % 2
        spec = self._waiting.pop() if from_end else self._waiting.popleft()
        return TrialRequest(spec, self._phase, spec.epochs)

    def handle_result(self, record: TrialRecord) -> None:
        self._remaining_count -= 1
        if record.status == "failed":
            self._consecutive_failure_count += 1
        else:
            self._consecutive_failure_count = 0


def _count_operations(spec: TrialSpec) -> float:
    return spec.epochs * spec.steps_per_epoch * count_step_operations(spec)
