import sys

import pytest

from mnist_sweep.train.group import TrialGroup
from mnist_sweep.train.loop import train_and_evaluate
from tests.custom.references import define, define_model
from tests.specs import create_noise_dataset, create_spec, mlp
from tests.train.reference import assert_same_state

MEAN_PROBABILITY = """
def average(labels, probabilities, scale):
    return scale * -np.log(probabilities[np.arange(len(labels)), labels]).mean()
"""


def define_scaled_model(scale):
    """Return a model that draws in `forward`, and only then imports its version of `factor.py`."""
    model = define_model("self.head(images.flatten(1)) * random.random() * __import__('factor').X")
    model["sources"]["factor.py"] = f"X = {scale}"
    return model


def test_interleaved_trials_end_as_they_do_alone():
    variants = [
        {"model": define_scaled_model(1)},
        {"model": define_scaled_model(2)},
        {"model": mlp(8, dropout=0.5)},
        {"model": mlp(8, dropout=0.5), "drop_last": True},
    ]
    specs = [create_spec(create_noise_dataset(), engine="torch", **changes) for changes in variants]
    group = TrialGroup(specs[0], create_noise_dataset(), "cpu")
    for spec in specs:
        group.add_trial(spec, None, evaluate_test=True)
    trial_ids = [spec.id for spec in specs]
    group.train_epoch(trial_ids)
    group.train_epoch(trial_ids[::-1])
    finished = group.finish_trials(trial_ids)
    assert len(group) == 0
    assert "factor" not in sys.modules
    for spec in specs:
        assert_same_state(finished[spec.id][1], train_and_evaluate(spec, create_noise_dataset())[1])


@pytest.mark.parametrize("early_stopping", [{"kind": "none"}, {"kind": "val_acc", "patience": 1}])
def test_custom_metric_is_reported_for_each_epoch_and_for_the_test_set(early_stopping):
    metric = define("average", MEAN_PROBABILITY, scale=2) | {"input": "probabilities"}
    del metric["kind"]
    spec = create_spec(
        create_noise_dataset(), metrics={"doubled": metric}, early_stopping=early_stopping
    )
    result, state = train_and_evaluate(spec, create_noise_dataset())
    for values in (*state.history, result.metrics):
        assert values["val_doubled"] == pytest.approx(2 * values["val_loss"])
    assert result.metrics["test_doubled"] == pytest.approx(2 * result.metrics["test_loss"])
