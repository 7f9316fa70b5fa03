"""A search: Optuna suggests and prunes candidates, then the winners train on fresh seeds."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mnist_sweep.analysis.pareto import find_best_candidates, find_best_pruned
from mnist_sweep.messages import format_count
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.search import Candidate, SearchLog, Winner
from mnist_sweep.sweeper.plan.retraining import format_retraining_command
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.validation import get_compared_values, get_search_seeds
from mnist_sweep.sweeper.schedulers import candidates
from mnist_sweep.sweeper.schedulers.base import (
    Event,
    Notice,
    Scheduler,
    SearchChanged,
    TrialRequest,
    TrialsPlanned,
)
from mnist_sweep.sweeper.schedulers.grid import GridScheduler
from mnist_sweep.sweeper.schedulers.proposer import CandidateProposer
from mnist_sweep.sweeper.schedulers.replication import (
    ReplicationScheduler,
    SeedPlanner,
    replicate_spec,
)
from mnist_sweep.sweeper.schedulers.study_adapter import Suggestion

FIRST_FRESH_SEED = 1000  # above the seeds that a later search in the directory is likely to use


@dataclass(frozen=True)
class SearchLimits:
    max_running_candidates: int  # 1 makes the search repeat exactly
    can_prune: bool = True  # False where a trial always runs to its end
    is_trainable: Callable[[TrialSpec], bool] = lambda spec: True
    clock: Callable[[], float] = time.monotonic


@dataclass(eq=False)
class _RunningCandidate:
    """A candidate whose trials go through the epochs together."""

    candidate: Candidate
    suggestion: Suggestion
    specs: list[TrialSpec]
    records: dict[str, TrialRecord] = field(default_factory=dict)
    open_request_count: int = 0
    should_prune: bool = False


class SearchScheduler:
    def __init__(
        self,
        config: SweepConfig,
        log: SearchLog,
        finished_records: Mapping[str, TrialRecord],
        limits: SearchLimits,
        plan_seed_counts: SeedPlanner,
        root: Path = Path(),  # the sweep's directory, which the winners' commands may name
    ) -> None:
        """Continue `log`. `finished_records` are the directory's trials with intact results."""
        self.events: list[Event] = []
        self._config, self._log, self._limits = config, log, limits
        self._plan_seed_counts, self._root = plan_seed_counts, root
        self._start_time = limits.clock() - log.seconds
        candidates.adopt_trials(config, log, finished_records)
        self._unfinished = deque(
            candidate
            for candidate in filter(log.contains, log.candidates)
            if candidate.status in ("pending", "failed")
            or not all(trial_id in finished_records for trial_id in candidate.trial_ids)
        )
        numbers = {candidate.number for candidate in self._unfinished}
        self._proposer = CandidateProposer(config, log, numbers, limits.is_trainable, self.events)
        self._running: dict[int, _RunningCandidate] = {}  # by the candidate's number
        self._running_by_trial: dict[str, _RunningCandidate] = {}
        self._requests: deque[TrialRequest] = deque()
        self._pruning_exempt_numbers: set[int] = set()
        self._confirmation: Scheduler | None = None
        self._planned_trial_count = 0
        self._trials_per_candidate = len(get_search_seeds(config.space))
        self.events.append(SearchChanged(log))
        if tried_count := len(log.candidates) - len(self._unfinished):
            text = f"Already tried: {format_count(tried_count, 'candidate')}."
            if not any(self._proposer.remaining_counts.values()):
                text += " Raise hydra.sweeper.n_trials to try more."
            self.events.append(Notice(text))

    @property
    def expected_trial_count(self) -> int | None:
        if self._confirmation:
            return self._planned_trial_count + (self._confirmation.expected_trial_count or 0)
        options = self._config.options
        if options.timeout and not options.n_trials:
            return None
        candidate_count = len(self._unfinished) + sum(self._proposer.remaining_counts.values())
        seed_count = 0 if options.confirm_seeds == "auto" else options.confirm_seeds
        confirm_count = seed_count * len(get_compared_values(self._config))
        search_count = candidate_count * self._trials_per_candidate
        return self._planned_trial_count + search_count + confirm_count

    def is_done(self) -> bool:
        return self._confirmation is not None and self._confirmation.is_done()

    def next_request(self, can_start_trial: bool) -> TrialRequest | None:
        has_capacity = len(self._running) < self._limits.max_running_candidates
        if can_start_trial and has_capacity and not (self._requests or self._confirmation):
            self._start_next_candidate()
        if self._confirmation:
            return self._confirmation.next_request(can_start_trial)
        return self._requests.popleft() if self._requests else None

    def handle_result(self, record: TrialRecord) -> None:
        if self._confirmation:
            self._confirmation.handle_result(record)
            return
        running = self._running_by_trial[record.id]
        running.records[record.id] = record
        running.open_request_count -= 1
        if not running.open_request_count:
            self._advance_candidate(running)

    def _start_next_candidate(self) -> None:
        """Start a candidate; or, once every candidate has ended, the winners' confirmation."""
        if not self._unfinished:
            self._apply_timeout()
            if proposal := self._proposer.propose_candidate():
                self._start_candidate(*proposal)
                return
            if self._running:
                return
            # The candidate that beat all others may have diverged since.
            self._unfinished += find_best_pruned(self._log)
            self._pruning_exempt_numbers |= {candidate.number for candidate in self._unfinished}
        if self._unfinished:
            candidate = self._unfinished.popleft()
            self._start_candidate(candidate, self._proposer.reopen_candidate(candidate))
        else:
            self._confirmation = self._plan_confirmation()

    def _apply_timeout(self) -> None:
        """The timeout applies only between rounds, so that compared values get equal budgets."""
        counts, timeout = self._proposer.remaining_counts, self._config.options.timeout or math.inf
        is_between_rounds = self._log.candidates and len(set(counts.values())) == 1
        if is_between_rounds and any(counts.values()) and self._get_elapsed_seconds() > timeout:
            counts.clear()
            text = f"hydra.sweeper.timeout={timeout:g} reached: no further candidate starts."
            self.events.append(Notice(text))

    def _start_candidate(self, candidate: Candidate, suggestion: Suggestion) -> None:
        candidate.status, candidate.curve, candidate.values = "pending", [], None
        specs = candidates.build_candidate_specs(self._config, candidate.params)
        running = self._running[candidate.number] = _RunningCandidate(candidate, suggestion, specs)
        self._running_by_trial |= dict.fromkeys(candidate.trial_ids, running)
        self._trials_per_candidate = len(specs)
        self._planned_trial_count += len(specs)
        self._report_change(candidate)
        self.events.append(TrialsPlanned(specs, "search"))
        self._request_next_epoch(running, specs)

    def _request_next_epoch(self, running: _RunningCandidate, specs: Sequence[TrialSpec]) -> None:
        candidate = running.candidate
        is_prunable = (
            self._limits.can_prune and self._proposer.get_study(candidate.compared_value).can_prune
        )
        for spec in specs:
            until_epoch = len(candidate.curve) + 1 if is_prunable else spec.epochs
            self._requests.append(TrialRequest(spec, "search", until_epoch))
        running.open_request_count = len(specs)

    def _advance_candidate(self, running: _RunningCandidate) -> None:
        """With every request answered, continue the candidate, prune it or end it."""
        candidate, study = (
            running.candidate,
            self._proposer.get_study(running.candidate.compared_value),
        )
        records = [running.records[spec.id] for spec in running.specs]
        metric = self._config.options.ranking_metric
        for value in candidates.compute_curve(records, metric, start=len(candidate.curve)):
            candidate.curve.append(value)
            running.should_prune = study.report_epoch(
                running.suggestion, len(candidate.curve), value
            )
        pending = [spec for spec in running.specs if running.records[spec.id].status == "pending"]
        failure_statuses = [
            record.status for record in records if record.status in ("failed", "diverged")
        ]
        is_exempt = candidate.number in self._pruning_exempt_numbers
        if not pending:
            candidates.set_outcome(candidate, records, self._log.metrics)
            study.report_result(running.suggestion, candidate)
            self._report_change(candidate)
            del self._running[candidate.number]
            for trial_id in candidate.trial_ids:
                del self._running_by_trial[trial_id]
        elif failure_statuses or (running.should_prune and not is_exempt):
            reason = f"another of its seeds {failure_statuses[0]}" if failure_statuses else ""
            for spec in pending:
                epoch = len(running.records[spec.id].history)
                self._requests.append(TrialRequest(spec, "search", epoch, prune_reason=reason))
            running.open_request_count = len(pending)
        else:
            self._request_next_epoch(running, pending)

    def _plan_confirmation(self) -> Scheduler:
        config, options = self._config, self._config.options
        seed_count = options.max_seeds if options.confirm_seeds == "auto" else options.confirm_seeds
        self._log.winners, specs, fresh_seeds = [], [], []
        for candidate in find_best_candidates(self._log):
            searched = candidates.build_candidate_specs(config, candidate.params)
            used_seeds = list(dict.fromkeys(spec.seed for spec in searched))
            unused = (seed for seed in itertools.count(FIRST_FRESH_SEED) if seed not in used_seeds)
            fresh_seeds = list(itertools.islice(unused, seed_count))
            point = config.space.fixed | candidate.params
            spec = config.build_spec(point) if fresh_seeds else searched[0]
            shown_seeds = fresh_seeds[:3] if options.confirm_seeds == "auto" else fresh_seeds
            seeds = shown_seeds or used_seeds
            first_trial = replace(spec, seed=seeds[0])
            command = format_retraining_command(config, self._root, first_trial, seeds, point)
            self._log.winners.append(Winner(candidate.number, spec.setting_id, command))
            specs += spec.expand_folds()
        self._report_change()
        if options.confirm_seeds == "auto" and specs:
            return ReplicationScheduler(
                specs, "confirm", fresh_seeds, self._plan_seed_counts, self.events
            )
        trials = [trial for spec in specs for trial in replicate_spec(spec, fresh_seeds)]
        return GridScheduler(trials, "confirm", self.events)

    def _report_change(self, candidate: Candidate | None = None) -> None:
        self._log.seconds = self._get_elapsed_seconds()
        self.events.append(SearchChanged(self._log, candidate))

    def _get_elapsed_seconds(self) -> float:
        return self._limits.clock() - self._start_time
