"""The validation of a spec, and what its id depends on."""

import dataclasses
import json
import math
import re

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnist_sweep.messages import UserError
from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.trial import TrialSpec
from tests.specs import LINEAR, adam, cnn, create_config, mlp, sgd

DIGITS = DataInfo("digits", "f00d", (1, 28, 28), tuple("0123456789"), (0.1,), (0.3,), 801, 200, 50)


def create_spec(data=DIGITS, **changes):
    return TrialSpec.parse(create_config(**changes)).bind_data(data)


# Within each list, each value gives a different computation.
DISTINCT_VALUES = {
    "model": [
        *(LINEAR, mlp(16), mlp(17), mlp(16, 16), mlp(16, dropout=0.1), mlp(16, dropout=0.2)),
        *(mlp(16, activation="tanh"), mlp(16, batch_norm=True), cnn(), cnn(kernel=5, padding=2)),
        *(cnn(batch_norm=True), cnn(batch_norm=True, norm_after="pool"), cnn(convs_per_block=2)),
        {"kind": "own", "target": "a.Net", "sources": {"a.py": "1"}},
        {"kind": "own", "target": "a.Net", "sources": {"a.py": "2"}},
        {"kind": "own", "target": "a.Net", "sources": {"a.py": "2"}, "arguments": {"width": 3}},
    ],
    "optimizer": [
        *(adam(), adam(beta1=0.8), adam(eps=1e-7), adam(weight_decay=0.1)),
        *(adam(kind="adamw", weight_decay=0.1), sgd(), sgd(momentum=0.9)),
        sgd(momentum=0.9, nesterov=True),
        {"_target_": "a.Lion", "lr": 0.1},
        {"_target_": "a.Lion", "lr": 0.1, "beta": 0.9},
    ],
    "lr": [0.001, 0.0010000001],
    "lr_schedule": [{"kind": "constant"}, {"kind": "cosine"}, {"kind": "one_cycle", "warmup": 0.3}],
    "normalization": [{}, {"mean": 0.5}, {"std": 0.5}],
    "augmentation": [{"kind": "none"}, *({"kind": "flip_crop", "padding": n} for n in (1, 2))],
    "loss": [
        {"kind": "cross_entropy"},
        {"kind": "cross_entropy", "label_smoothing": 0.1},
        {"kind": "cross_entropy", "class_weight": "balanced"},
        *({"kind": "own", "target": "a.loss", "sources": {"a.py": text}} for text in "12"),
    ],
    "gradient_clip": [None, 1],
    "early_stopping": [
        {"kind": "none"},
        *({"kind": kind, "patience": 2} for kind in ("val_loss", "val_acc")),
        {"kind": "val_acc", "patience": 3},
    ],
    "metrics": [{}, {"f": "a.f"}, {"f": {"_target_": "a.f", "input": "probabilities"}}],
    "precision": ["float32", "tf32"],
    "batch_size": [15, 17],
    "drop_last": [False, True],
    "epochs": [1, 2],
    "track_test": [False, True],
    "data": [
        DIGITS,
        *(dataclasses.replace(DIGITS, **x) for x in ({"fingerprint": "0"}, {"val_count": 9})),
    ],
}
trials = st.fixed_dictionaries(
    {key: st.sampled_from(values) for key, values in DISTINCT_VALUES.items()}
)
seeded = hypothesis.settings(max_examples=10, derandomize=True, deadline=None, database=None)


@seeded
@given(trials)
def test_each_change_of_the_computation_changes_the_id(trial):
    for key, values in DISTINCT_VALUES.items():
        assert len({create_spec(**trial | {key: value}).id for value in values}) == len(values), key


@seeded
@given(trials)
def test_labels_device_engine_and_threads_do_not_change_the_id(trial):
    placement = {"device": "cuda:1", "engine": "torch", "threads": 7, "labels": {"recipe": "x"}}
    assert create_spec(**trial, **placement).id == create_spec(**trial).id


@seeded
@given(trials)
def test_seeds_are_trials_of_one_setting(trial):
    first, second = create_spec(**trial, seed=0), create_spec(**trial, seed=1)
    assert first.id != second.id
    assert first.setting_id == second.setting_id


@seeded
@given(trials)
def test_spec_round_trips_through_json(trial):
    stored = TrialSpec.parse(json.loads(json.dumps(encode(create_spec(**trial)))))
    assert (stored, stored.id) == (create_spec(**trial), create_spec(**trial).id)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"lr": 1}, {"lr": 1.0}),
        ({"epochs": 3}, {"epochs": 3.0}),
        ({"loss": {"kind": "cross_entropy", "label_smoothing": 0}, "metrics": {}}, {}),
        ({"model": LINEAR}, {"model": mlp(dropout=0.5)}),
        ({"model": mlp(8, 8)}, {"model": {"kind": "mlp", "depth": 2, "width": 8}}),
        ({"model": cnn(norm_after="pool")}, {"model": cnn()}),
        ({"normalization": {}}, {"normalization": {"mean": 0.1, "std": [0.3]}}),
        ({"optimizer": sgd(nesterov=True)}, {"optimizer": sgd()}),
        ({"optimizer": sgd(lr=0.5), "lr": 0.1}, {"optimizer": sgd(lr=0.1)}),
    ],
)
def test_equivalent_configs_have_one_id(one, other):
    assert create_spec(**one).id == create_spec(**other).id


def test_ids_match_those_of_stored_sweeps():
    affine = {"kind": "affine", "degrees": 10, "translate": 0.1, "scale": 0.1}
    pinned = [create_spec(), create_spec(model=cnn(), optimizer=sgd(), augmentation=affine, seed=3)]
    assert [trial.id for trial in pinned] == ["d2f83835d80b", "960b96447325"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lr": -1}, "lr=-1: must be above 0"),
        ({"lr": math.nan}, "lr=NaN: must be finite"),
        ({"lr": 1e38}, "with a magnitude below 1e"),
        ({"lr": "fast"}, "lr=fast: must be a number"),
        ({"epochs": 0}, "epochs=0: must be 1 or more"),
        ({"epochs": True}, "epochs=true: must be an integer"),
        ({"val_fraction": 1}, "val_fraction=1: must be below 1"),
        ({"drop_last": 1}, "drop_last=1: must be true or false"),
        ({"threads": 0}, "threads=0: must be 1 or more"),
        ({"device": "gpu"}, "device=gpu: choose from"),
        ({"learnrate": 1}, "learnrate=1: no such key"),
        ({"model": None}, "model: needs one of the options"),
        ({"model": {"kind": "mpl"}}, "model.kind=mpl: did you mean mlp?"),
        ({"model": {"kind": "mlp", "depth": 1}}, "model.width: needs a value"),
        ({"model": mlp(depth=2.5)}, "model.depth=2.5: must be an integer"),
        ({"model": mlp(8, 0)}, "model.hidden=[8,0]: must be 1 or more"),
        ({"model": mlp(activation="rleu")}, "model.activation=rleu: did you mean relu?"),
        ({"model": cnn(channels=[1] * 5)}, "pool5 leaves no pixels of a 28 x 28 image"),
        ({"model": cnn(pool_padding=2)}, "model.pool_padding=2: must be at most half"),
        ({"optimizer": sgd(momentun=0.9)}, "momentun=0.9: no such key; did you mean momentum?"),
        ({"augmentation": {"_target_": "a.f"}}, "augmentation._target_: only model, optimizer"),
        ({"optimizer": {"_target_": "a.Lion", "lr": -1}}, "optimizer.lr=-1: must be above 0"),
        ({"gradient_clip": 0}, "gradient_clip=0: must be above 0"),
        ({"metrics": {"acc": "a.f"}}, "metrics.acc: "),
        ({"metrics": {"f": {"k": 1}}}, "metrics.f._target_: needs a value"),
        ({"metrics": {"f": {"_target_": "a.f", "direction": "up"}}}, "metrics.f.direction=up: "),
        ({"normalization": {"std": 0}}, "normalization.std=0: must be above 0"),
        ({"normalization": {"mean": [0, 0, 0]}}, "normalization.mean=[0.0,0.0,0.0]: give one"),
        ({"batch_size": 900, "drop_last": True}, "batch_size=900: drop_last=true leaves no batch"),
        ({"model": mlp(8, batch_norm=True)}, "batch_size=16: leaves a batch of one image"),
    ],
)
def test_error_names_the_key_and_the_invalid_value(changes, message):
    with pytest.raises(UserError, match=re.escape(message)):
        create_spec(**changes)


def test_flatten_settings_gives_effective_values_by_override_key():
    settings = create_spec(model=mlp(8, 8), lr=0.5, labels={"batch": "small"}).flatten_settings()
    expected = {
        "model": "mlp",
        "model.depth": 2,
        "model.width": 8,
        "optimizer.lr": 0.5,
        "dataset": "digits",
        "normalization.mean": 0.1,
        "batch": "small",
        "recipe": None,
    }
    assert {key: settings[key] for key in expected} == expected


def test_early_stopping_needs_validation_images():
    data = dataclasses.replace(DIGITS, val_count=0)
    with pytest.raises(UserError, match="early_stopping=val_acc: needs at least 2 validation"):
        create_spec(data, val_fraction=0, early_stopping={"kind": "val_acc", "patience": 1})


@pytest.mark.parametrize(
    "changes",
    [
        {"lr_schedule": {"kind": "cosine"}},
        {"lr_schedule": {"_target_": "a.Schedule"}},
        {"early_stopping": {"kind": "val_acc", "patience": 1}},
    ],
)
def test_trial_that_depends_on_its_epoch_count_is_not_extendable(changes):
    assert not create_spec(**changes).is_extendable
