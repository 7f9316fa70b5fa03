"""Optuna's side of a search, or of one value of `hydra.sweeper.compare` in it."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.pruners import NopPruner
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import Trial, TrialState

from mnist_sweep.analysis import studies
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.store.search import Candidate
from mnist_sweep.sweeper.plan.options import MAX_TRIALS
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.templates import Point
from mnist_sweep.sweeper.schedulers.samplers import create_pruner, create_sampler

MAX_SAMPLER_ATTEMPTS = 4  # for one new candidate, before random points take over
MAX_RANDOM_ATTEMPTS = 200


@dataclass(frozen=True)
class Suggestion:
    params: Point
    sampler_trial: Trial
    pruner_trial: Trial


class StudyAdapter:
    """Keeps the sampler and the pruner in separate studies.

    Only TPE learns from pruned trials. Every other sampler is told that a pruned candidate is
    complete, with its last score, while the pruner must know that it was pruned.
    """

    def __init__(
        self, config: SweepConfig, compared_point: Point, budget: int, seed_offset: int = 0
    ) -> None:
        space, options = config.space, config.options
        self._space, self._compared_point = space, compared_point
        fixed_keys = {"seed", *options.compare}
        # Groups come first, since they decide which other keys exist.
        self._dimensions = sorted(
            (dimension for dimension in space.dimensions if dimension.key not in fixed_keys),
            key=lambda dimension: not space.templates.is_group(dimension.key),
        )
        self._signs = [get_metric(name).sign for name in options.metric]
        directions = [get_metric(name).direction for name in options.metric]
        self._sampler_study = optuna.create_study(
            directions=directions,
            sampler=create_sampler(options.sampler, budget, seed_offset),
            pruner=NopPruner(),
        )
        self._pruner_study = optuna.create_study(
            study_name="search",  # Hyperband draws its brackets from the name
            direction=get_metric(options.ranking_metric).direction,
            sampler=RandomSampler(),
            pruner=create_pruner(options.pruner) if len(directions) == 1 else NopPruner(),
        )
        self.can_prune = not isinstance(self._pruner_study.pruner, NopPruner)
        self._worst_values: list[float] | None = None
        self._random = random.Random(seed_offset)
        self._unvisited_points = self._shuffle_all_points()

    def suggest_point(
        self, is_acceptable: Callable[[Point], bool], first_points: Sequence[Point] = ()
    ) -> Suggestion | None:
        """Return an acceptable point, trying `first_points` first; None if none is found."""
        sampled: list[Point | None] = [None] * MAX_SAMPLER_ATTEMPTS
        random_points = (self._draw_random_point() for _ in range(MAX_RANDOM_ATTEMPTS))
        for point in itertools.chain(
            first_points, sampled, self._unvisited_points or random_points
        ):
            trial, params = self._ask_sampler(point)
            if is_acceptable(params):
                return Suggestion(params, trial, self._pruner_study.ask())
            self._sampler_study.tell(trial, state=TrialState.FAIL)
        return None

    def open_point(self, point: Point) -> Suggestion:
        """Return `point` as if the sampler had suggested it."""
        trial, params = self._ask_sampler(point)
        return Suggestion(params, trial, self._pruner_study.ask())

    def report_epoch(self, suggestion: Suggestion, epoch: int, value: float) -> bool:
        """Return whether the pruner would stop the candidate after `epoch`."""
        if not self.can_prune:
            return False
        suggestion.pruner_trial.report(value, epoch)
        return suggestion.pruner_trial.should_prune()

    def report_result(self, suggestion: Suggestion, candidate: Candidate) -> None:
        state, values = studies.TRIAL_STATES[candidate.status], candidate.values
        last_value = candidate.curve[-1] if values else None
        self._pruner_study.tell(suggestion.pruner_trial, last_value, state)
        if state == TrialState.PRUNED and isinstance(self._sampler_study.sampler, TPESampler):
            if candidate.curve and len(self._signs) == 1:
                suggestion.sampler_trial.report(candidate.curve[-1], len(candidate.curve))
        elif state == TrialState.PRUNED:
            values = candidate.curve[-1:] if candidate.status == "pruned" else self._worst_values
            state = TrialState.COMPLETE if values else state
        self._sampler_study.tell(suggestion.sampler_trial, values, state)
        if values:
            pairs = zip(self._signs, values, self._worst_values or values, strict=True)
            self._worst_values = [sign * min(sign * new, sign * old) for sign, new, old in pairs]

    def _ask_sampler(self, point: Point | None) -> tuple[Trial, Point]:
        """Open a trial with the values of `point`; the sampler chooses those that it lacks."""
        if point is not None:
            self._sampler_study.enqueue_trial(studies.encode_params(point))
        trial, params = self._sampler_study.ask(), dict(self._compared_point)
        for dimension in self._dimensions:
            if self._has_key(dimension.key, params):
                params[dimension.key] = _suggest_value(trial, dimension)
        return trial, params

    def _has_key(self, key: str, params: Point) -> bool:
        templates = self._space.templates
        return templates.is_group(key) or key in templates.get_keys(self._space.fixed | params)

    def _shuffle_all_points(self) -> Iterator[Point] | None:
        """Return every point in random order, if there are few enough to list."""
        if math.prod(dimension.size for dimension in self._dimensions) > MAX_TRIALS:
            return None
        combinations = list(itertools.product(*self._dimensions))
        self._random.shuffle(combinations)
        keys = [dimension.key for dimension in self._dimensions]
        return (dict(zip(keys, values, strict=True)) for values in combinations)

    def _draw_random_point(self) -> Point:
        trial = optuna.create_study(sampler=RandomSampler(self._random.getrandbits(31))).ask()
        return {dimension.key: _suggest_value(trial, dimension) for dimension in self._dimensions}


def _suggest_value(trial: Trial, dimension: Dimension) -> Any:
    key = dimension.key
    match studies.create_distribution(dimension):
        case CategoricalDistribution(choices=choices):
            values = {studies.encode_params({key: value})[key]: value for value in dimension}
            return values[trial.suggest_categorical(key, choices)]
        case IntDistribution(low=low, high=high, step=step, log=log):
            return trial.suggest_int(key, low, high, step=step, log=log)
        case FloatDistribution() as floats:
            value = trial.suggest_float(
                key, floats.low, floats.high, step=floats.step, log=floats.log
            )
            return dimension.snap_value(value)
