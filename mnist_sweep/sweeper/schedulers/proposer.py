"""Proposes a search's candidates within its budget, and rebuilds Optuna's state on resuming."""

from collections import Counter
from collections.abc import Callable, Collection

from mnist_sweep.messages import format_count
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.search import Candidate, SearchLog
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.templates import Point
from mnist_sweep.sweeper.plan.validation import get_candidate_budget, get_compared_values
from mnist_sweep.sweeper.schedulers.base import Event, Notice
from mnist_sweep.sweeper.schedulers.candidates import build_candidate_specs
from mnist_sweep.sweeper.schedulers.study_adapter import StudyAdapter, Suggestion


class CandidateProposer:
    """Each compared value has its own study and an equal share of the budget."""

    def __init__(
        self,
        config: SweepConfig,
        log: SearchLog,
        unfinished_numbers: Collection[int],
        is_trainable: Callable[[TrialSpec], bool],
        events: list[Event],
    ) -> None:
        """`unfinished_numbers` are those of the logged candidates that will be trained again."""
        self._config, self._log, self._events = config, log, events
        self._unfinished_numbers, self._is_trainable = unfinished_numbers, is_trainable
        self._compared_points = get_compared_values(config)
        self._share = get_candidate_budget(config) // len(self._compared_points)
        self._initial_points = {
            compared_value: self._get_initial_points(compared_value)
            for compared_value in self._compared_points
        }
        self.remaining_counts = self._compute_remaining_counts()
        self._studies: dict[str, StudyAdapter] = {}
        self._open_suggestions: dict[int, Suggestion] = {}  # by the candidate's number
        self._seen_ids: set[str] = set()

    def get_study(self, compared_value: str) -> StudyAdapter:
        if compared_value not in self._studies:
            self._restore_study(compared_value)
        return self._studies[compared_value]

    def reopen_candidate(self, candidate: Candidate) -> Suggestion:
        study = self.get_study(candidate.compared_value)
        suggestion = self._open_suggestions.pop(candidate.number, None)
        return suggestion or study.open_point(candidate.params)

    def propose_candidate(self) -> tuple[Candidate, Suggestion] | None:
        """Add a candidate to the log, for the value with the fewest; None if none is left."""
        while any(self.remaining_counts.values()):
            compared_value = max(self.remaining_counts, key=self.remaining_counts.__getitem__)
            if suggestion := self._suggest_point(self.get_study(compared_value), compared_value):
                specs = build_candidate_specs(self._config, suggestion.params)
                trial_ids = [spec.id for spec in specs]
                candidate = Candidate(
                    len(self._log.candidates), compared_value, suggestion.params, trial_ids
                )
                self._log.candidates.append(candidate)
                self._mark_seen(candidate)
                self.remaining_counts[compared_value] -= 1
                return candidate, suggestion
            subject = f"setting with {compared_value}" if compared_value else "setting"
            self._events.append(Notice(f"Every {subject} has been tried."))
            del self.remaining_counts[compared_value]
        return None

    def _suggest_point(self, study: StudyAdapter, compared_value: str) -> Suggestion | None:
        return study.suggest_point(self._is_acceptable, self._initial_points[compared_value])

    def _is_acceptable(self, params: Point) -> bool:
        specs = build_candidate_specs(self._config, params)
        return bool(specs) and specs[0].id not in self._seen_ids and self._is_trainable(specs[0])

    def _mark_seen(self, candidate: Candidate) -> None:
        self._seen_ids.add(candidate.trial_ids[0])
        points = self._initial_points[candidate.compared_value]
        points[:] = [point for point in points if not _is_tried(point, candidate)]

    def _get_initial_points(self, compared_value: str) -> list[Point]:
        compared_point = self._compared_points[compared_value]
        return [
            point
            for point in self._config.options.initial
            if all(point.get(key, value) == value for key, value in compared_point.items())
        ]

    def _compute_remaining_counts(self) -> dict[str, int]:
        candidates = self._log.candidates
        counts = Counter(candidate.compared_value for candidate in candidates)
        required_counts = []
        for compared_value, points in self._initial_points.items():
            tried = [
                candidate for candidate in candidates if candidate.compared_value == compared_value
            ]
            untried = [
                point for point in points if not any(_is_tried(point, each) for each in tried)
            ]
            required_counts.append(counts[compared_value] + len(untried))
        share = max(self._share, *required_counts)
        if share > max(self._share, min(required_counts)):
            keys = " and ".join(self._config.options.compare)
            count = format_count(share, "candidate")
            self._events.append(Notice(f"For equal budgets, each value of {keys} gets {count}."))
        return {
            compared_value: share - counts[compared_value]
            for compared_value in self._compared_points
        }

    def _restore_study(self, compared_value: str) -> None:
        """Rebuild the sampler's and the pruner's state from the log.

        After a run with one worker, the sampler suggests the logged candidates again, and is then
        exactly where it was. Otherwise a new sampler is given them, with another seed.
        """
        candidates = [
            candidate
            for candidate in self._log.candidates
            if candidate.compared_value == compared_value
        ]
        point = self._compared_points[compared_value]
        study = StudyAdapter(self._config, point, self._share)
        for candidate in candidates:
            suggestion = self._suggest_point(study, compared_value)
            if suggestion is None or suggestion.params != candidate.params:
                break
            self._replay_candidate(study, suggestion, candidate)
        else:
            self._studies[compared_value] = study
            return
        study = StudyAdapter(self._config, point, self._share, seed_offset=len(candidates))
        for candidate in filter(self._log.contains, candidates):
            self._replay_candidate(study, study.open_point(candidate.params), candidate)
        self._studies[compared_value] = study

    def _replay_candidate(
        self, study: StudyAdapter, suggestion: Suggestion, candidate: Candidate
    ) -> None:
        self._mark_seen(candidate)
        if candidate.number in self._unfinished_numbers:
            self._open_suggestions[candidate.number] = suggestion
            return
        for epoch, value in enumerate(candidate.curve, start=1):
            study.report_epoch(suggestion, epoch, value)
        study.report_result(suggestion, candidate)


def _is_tried(point: Point, candidate: Candidate) -> bool:
    return all(candidate.params.get(key, value) == value for key, value in point.items())
