import dataclasses

import numpy as np
import pytest

from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.training import BestEpochSpec
from mnist_sweep.train.early_stopping import EarlyStopping, split_halves
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import create_noise_dataset, create_spec
from tests.train.reference import assert_resumes_exactly, serialize_and_load

DATA = create_noise_dataset(train_count=200)  # random labels, so the validation loss soon rises
ENGINES = pytest.mark.parametrize("engine", ["auto", "torch"])


def create_stopping_spec(kind="val_loss", **changes):
    early_stopping = {"kind": kind, "patience": 2}
    return create_spec(
        DATA, **{"early_stopping": early_stopping, "epochs": 30, "lr": 0.003} | changes
    )


def run_until_stopped(kind, patience, labels, logits_by_epoch):
    is_first_half = np.arange(len(labels)) % 2 == 0
    stopping = EarlyStopping(BestEpochSpec(kind=kind, patience=patience), labels, is_first_half)
    for epoch, logits in enumerate(logits_by_epoch, 1):
        stopping.update(epoch, logits)
        if stopping.should_stop(epoch):
            break
    return stopping, epoch


def test_training_stops_patience_epochs_after_the_best():
    margins = [1.0, 3, 2, 4, 4, 3, 9]
    logits = [np.tile([margin, 0], (4, 1)) for margin in margins]
    stopping, last_epoch = run_until_stopped("val_loss", 2, np.zeros(4, int), logits)
    assert (stopping.best_epoch, last_epoch) == (4, 6)


def test_reported_accuracy_is_unbiased_where_the_best_epochs_is_not():
    """Every epoch guesses, so its true accuracy is 0.5. The standard error below is 0.003."""
    generator, labels = np.random.default_rng(0), np.zeros(100, int)
    reported, best = [], []
    for logits in generator.normal(size=(300, 20, 100, 2)):
        stopping, _ = run_until_stopped("val_acc", 5, labels, logits)
        reported.append(np.mean(stopping.cross_fitted_logits.argmax(1) == labels))
        best.append(np.mean(logits[stopping.best_epoch - 1].argmax(1) == labels))
    assert np.mean(best) > 0.56
    assert np.mean(reported) == pytest.approx(0.5, abs=0.01)


@ENGINES
@pytest.mark.parametrize(("kind", "sign"), [("val_loss", -1), ("val_acc", 1)])
def test_weights_and_test_metrics_are_those_of_the_best_epoch(engine, kind, sign):
    result, state = train_and_evaluate(create_stopping_spec(kind, engine=engine), DATA)
    best_epoch = result.metrics["best_epoch"]
    assert best_epoch + 2 <= len(state.history) < 30
    assert best_epoch == 1 + np.argmax(
        [sign * row[kind] for row in state.history[: best_epoch + 2]]
    )
    short_spec = create_spec(DATA, engine=engine, epochs=best_epoch, lr=0.003)
    expected_result, expected_state = train_and_evaluate(short_spec, DATA)
    np.testing.assert_equal(state.weights, expected_state.weights)
    for key in ("train_loss", "test_loss", "test_acc"):
        assert result.metrics[key] == expected_result.metrics[key]


def test_each_half_is_scored_at_the_epoch_that_the_other_half_selects():
    spec = create_stopping_spec(early_stopping={"kind": "val_loss", "patience": 8}, epochs=8)
    result, _ = train_and_evaluate(spec, DATA)
    plain_specs = [create_spec(DATA, epochs=epochs, lr=0.003) for epochs in range(1, 9)]
    results = [train_and_evaluate(plain_spec, DATA)[0] for plain_spec in plain_specs]
    losses = np.array([item.predictions["val_losses"] for item in results])  # (epoch, image)
    half = split_halves(DATA, DATA.split(spec.split_spec).val)
    first_index, second_index = (losses[:, mask].sum(axis=1).argmin() for mask in (half, ~half))
    assert first_index != second_index
    expected = np.where(half, losses[second_index], losses[first_index])
    assert result.predictions["val_losses"] == pytest.approx(expected)
    assert result.metrics["val_loss"] == pytest.approx(expected.mean())


@ENGINES
def test_early_stopping_resumes_exactly(engine):
    assert_resumes_exactly(create_stopping_spec(engine=engine), DATA)


def test_finished_trial_gets_its_test_metrics_later_from_its_state_or_by_training_again():
    spec = create_stopping_spec()
    expected, _ = train_and_evaluate(spec, DATA)
    _, state = train_and_evaluate(spec, DATA, score_test=False)
    for stored in serialize_and_load(state), TrainingState(state.weights, history=state.history):
        assert train_and_evaluate(spec, DATA, stored)[0].metrics == expected.metrics


def test_halves_are_stratified_and_keep_copies_together():
    indices = np.tile(np.arange(60), 2)
    data = dataclasses.replace(DATA, images=DATA.images[indices], labels=DATA.labels[indices])
    half = split_halves(data, np.arange(120))
    assert (half[:60] == half[60:]).all()
    assert np.bincount(data.labels[half]).tolist() == [20, 20, 20]
