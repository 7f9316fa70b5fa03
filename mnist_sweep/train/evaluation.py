"""Recomputes the per-image results of a complete trial."""

from collections.abc import Mapping

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.state import TrainingResult, TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.loop import train_and_evaluate

MAX_CHANGED_PREDICTIONS = 2  # another processor or engine rounds differently


def recompute_result(
    spec: TrialSpec, data: Dataset, state: TrainingState, metrics: Mapping[str, float]
) -> TrainingResult:
    """Evaluate a trial's final weights again, on the splits for which it has `metrics`.

    A trial with early stopping is trained again, since its predictions come from several epochs.

    Raises:
        UserError: The trial cannot be evaluated, or its accuracies are not those in `metrics`.
    """
    try:
        result, _ = train_and_evaluate(spec, data, state, score_test="test_acc" in metrics)
    except Exception as error:  # user code, or a library that it needs, may raise anything
        raise UserError(f"trial {spec.id} cannot be evaluated: {error!r}") from error
    for name, image_count in ("val_acc", spec.info.val_count), ("test_acc", spec.info.test_count):
        change = abs(result.metrics.get(name, 0) - metrics.get(name, 0))
        if round(change * image_count) > MAX_CHANGED_PREDICTIONS:
            raise UserError(f"the weights of trial {spec.id} do not reproduce its {name}")
    return result
