"""Converts a search's log to Optuna's trials and distributions."""

import warnings
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.store.search import SearchLog

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

MIN_IMPORTANCE_TRIALS = 10

# Samplers learn nothing from a failed trial, and they should learn to avoid what diverges.
TRIAL_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def encode_params(point: dict[str, Any]) -> dict[str, Any]:
    """Optuna's choices are scalars, so encode a list as an override writes it."""
    return {
        key: format_value(x) if isinstance(x, list | tuple | dict) else x
        for key, x in point.items()
    }


def create_distribution(dimension: Dimension) -> BaseDistribution:
    key, low, high, step = dimension.key, dimension.low, dimension.high, dimension.step
    if dimension.choices is not None:
        choices = (encode_params({key: value})[key] for value in dimension.choices)
        return CategoricalDistribution(list(dict.fromkeys(choices)))
    if dimension.is_integer:
        return IntDistribution(int(low), int(high), dimension.log, int(step or 1))
    return FloatDistribution(low, high, dimension.log, step)


def create_frozen_trials(log: SearchLog, compared_value: str) -> list[FrozenTrial]:
    """Return the ended candidates of one compared value."""
    distributions = {dimension.key: create_distribution(dimension) for dimension in log.dimensions}
    return [
        optuna.trial.create_trial(
            state=TRIAL_STATES[candidate.status],
            values=candidate.values,
            params=encode_params(candidate.params),
            distributions={key: distributions[key] for key in candidate.params},
            intermediate_values=dict(enumerate(candidate.curve, start=1)),
            user_attrs={"trials": candidate.trial_ids, "status": candidate.status},
        )
        for candidate in log.candidates
        if candidate.compared_value == compared_value
        and candidate.status != "pending"
        and log.contains(candidate)
    ]


def compute_importances(log: SearchLog, compared_value: str) -> dict[str, float]:
    """Return each key's share in separating the best candidates; empty if there are too few."""
    trials = [x for x in create_frozen_trials(log, compared_value) if x.state != TrialState.FAIL]
    keys = [
        dimension.key
        for dimension in log.dimensions
        if len({x.params[dimension.key] for x in trials if dimension.key in x.params}) > 1
    ]
    if len(keys) < 2 or len(trials) < MIN_IMPORTANCE_TRIALS:
        return {}
    # Not at the top: it imports scikit-learn, which takes longer than a small sweep's figures.
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    if len(log.metrics) == 1:
        trials = _score_by_rank(trials, get_metric(log.metrics[0]).sign)
    study = optuna.create_study(directions=[get_metric(x).direction for x in log.metrics])
    study.add_trials(trials)
    # The default quantile, 0.1, would leave only 2 of 20 candidates.
    evaluator = PedAnovaImportanceEvaluator(target_quantile=0.25)
    with warnings.catch_warnings(action="ignore"):
        return get_param_importances(study, evaluator=evaluator, params=keys)


def _score_by_rank(trials: list[FrozenTrial], sign: int) -> list[FrozenTrial]:
    """Score each trial by its rank, so that the pruned ones, which are the majority, count too.

    Optuna's measure (PED-ANOVA) uses only the order, but ignores trials that are not complete.
    """

    def get_sort_key(trial: FrozenTrial) -> tuple[bool, int, float]:
        if trial.value is not None:
            return True, 0, sign * trial.value
        curve = list(trial.intermediate_values.values())
        return False, len(curve), sign * curve[-1] if curve else 0

    return [
        optuna.trial.create_trial(
            value=sign * rank, params=trial.params, distributions=trial.distributions
        )
        for rank, trial in enumerate(sorted(trials, key=get_sort_key))
    ]
