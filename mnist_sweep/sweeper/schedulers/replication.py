"""`seed=auto`: trains settings in rounds of seeds, until the stopping rule asks for no more."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import Phase, TrialRecord
from mnist_sweep.sweeper.schedulers.base import Event, TrialRequest
from mnist_sweep.sweeper.schedulers.grid import GridScheduler

# From each setting's ended trials to the number of seeds that it should have, by setting id.
type SeedPlanner = Callable[[Mapping[str, Sequence[TrialRecord]]], Mapping[str, int]]


class ReplicationScheduler:
    """A round ends before the next is planned, so no decision depends on the order of results."""

    def __init__(
        self,
        specs: Sequence[TrialSpec],
        phase: Phase,
        seeds: Sequence[int],
        plan_seed_counts: SeedPlanner,
        events: list[Event],
    ) -> None:
        """`specs` holds each setting once for each fold; `seeds` are used in their order."""
        self.events = events
        self._specs, self._phase, self._seeds = specs, phase, seeds
        self._plan_seed_counts = plan_seed_counts
        self._records: dict[str, list[TrialRecord]] = {spec.setting_id: [] for spec in specs}
        self._seed_counts = dict.fromkeys(self._records, 0)
        self._has_failure = False
        self.expected_trial_count = 0  # up to the end of the current round
        self._round = self._plan_round()

    def is_done(self) -> bool:
        return self._round.is_done()

    def next_request(self, can_start_trial: bool) -> TrialRequest | None:
        return self._round.next_request(can_start_trial)

    def handle_result(self, record: TrialRecord) -> None:
        self._records[record.setting_id].append(record)
        self._round.handle_result(record)
        self._has_failure |= record.status == "failed"
        # A decision without a failed trial's result could differ from the one after `resume`.
        if self._round.is_done() and not self._has_failure:
            self._round = self._plan_round()

    def _plan_round(self) -> GridScheduler:
        for records in self._records.values():
            records.sort(key=lambda record: (record.config["seed"], record.config.get("fold")))
        new_counts = self._plan_seed_counts(self._records)
        specs = []
        for spec in self._specs:
            seeds = self._seeds[self._seed_counts[spec.setting_id] : new_counts[spec.setting_id]]
            specs += replicate_spec(spec, seeds)
        self._seed_counts |= new_counts
        self.expected_trial_count += len(specs)
        return GridScheduler(specs, self._phase, self.events)


def replicate_spec(spec: TrialSpec, seeds: Iterable[int]) -> list[TrialSpec]:
    return [dataclasses.replace(spec, seed=seed) for seed in seeds]
