"""Each test runs in Triton's interpreter, or on a GPU where there is one."""

import dataclasses

import numpy as np
import pytest

from tests.specs import LINEAR, adam, create_noise_dataset, create_spec, mlp, sgd
from tests.train.gpu.groups import (
    assert_close,
    assert_identical,
    create_group,
    finish_group,
    train_group,
    train_reference,
)

DATA = create_noise_dataset()  # 72 training images of 64 pixels
COLOR_DATA = dataclasses.replace(  # 75 pixels, which is no multiple of 16, and unbalanced classes
    create_noise_dataset((3, 5, 5), 3, 0.9), labels=np.minimum(np.arange(113) % 5, 2)
)
SMOOTHED = {"kind": "cross_entropy", "label_smoothing": 0.2}
BALANCED = {"kind": "cross_entropy", "label_smoothing": 0.1, "class_weight": "balanced"}

CASES = {
    "linear": {"model": LINEAR},
    "several_tiles": {"model": mlp(70, 65), "epochs": 1},
    "one_unit": {"model": mlp(1, activation="sigmoid")},
    "leaky_relu_sgd": {"model": mlp(9, activation="leaky_relu"), "optimizer": sgd(lr=0.1)},
    "gelu_momentum": {
        "model": mlp(9, activation="gelu"),
        "optimizer": sgd(lr=0.1, momentum=0.9, weight_decay=0.05),
    },
    "silu_nesterov": {
        "model": mlp(9, activation="silu"),
        "optimizer": sgd(lr=0.1, momentum=0.8, nesterov=True),
    },
    "tanh_adam_constants": {
        "model": mlp(9, activation="tanh"),
        "optimizer": adam(lr=0.01, beta1=0.5, beta2=0.9, eps=1e-2, weight_decay=0.1),
    },
    "adamw_cosine": {
        "optimizer": adam(kind="adamw", lr=0.01, weight_decay=0.5),
        "lr_schedule": {"kind": "cosine"},
    },
    "dropout": {"model": mlp(20, 9, dropout=0.3)},
    "two_row_blocks": {"model": mlp(20, dropout=0.3), "batch_size": 70},
    "oversized_batch": {"batch_size": 1000},
    "drop_last": {"drop_last": True},
    "more_steps_than_a_graph": {"model": LINEAR, "batch_size": 4, "epochs": 1},
    "label_smoothing": {"loss": SMOOTHED},
}


def create_test_spec(data=DATA, **changes):
    return create_spec(data, **{"engine": "triton", "batch_size": 40, **changes})


@pytest.mark.parametrize("changes", CASES.values(), ids=CASES)
def test_training_matches_the_torch_engine(triton_device, changes):
    spec = create_test_spec(**changes)
    (actual,) = train_group([spec], DATA, triton_device)
    assert actual[0].engine == "triton"
    assert_close(spec, actual, train_reference(spec, DATA), 1e-4)


def test_channel_statistics_and_class_weights_match_the_torch_engine(triton_device):
    normalization = {"mean": [0.2, 0.5, 0.7], "std": [0.3, 0.6, 0.2]}
    spec = create_test_spec(COLOR_DATA, normalization=normalization, loss=BALANCED)
    (actual,) = train_group([spec], COLOR_DATA, triton_device)
    assert_close(spec, actual, train_reference(spec, COLOR_DATA), 1e-4)


def test_tf32_stays_near_float32(triton_device):
    spec = create_test_spec(
        precision="tf32", model=mlp(20, activation="tanh"), optimizer=sgd(lr=0.1)
    )
    (actual,) = train_group([spec], DATA, triton_device)
    assert_close(spec, actual, train_reference(spec, DATA), 1e-2)


def test_a_trial_has_the_same_numbers_alone_and_in_a_group(triton_device):
    specs = [
        create_test_spec(model=mlp(20, dropout=0.5), seed=1),
        create_test_spec(model=mlp(9, activation="tanh"), optimizer=sgd(), loss=SMOOTHED, epochs=1),
        create_test_spec(model=mlp(30, dropout=0.1), normalization={"mean": [0.5], "std": [0.5]}),
        create_test_spec(model=LINEAR, batch_size=70),
    ]
    for spec, actual in zip(specs, train_group(specs, DATA, triton_device), strict=True):
        assert_identical(actual, train_group([spec], DATA, triton_device)[0])


def test_trials_pause_join_and_leave_between_epochs(triton_device):
    first, second, third = (
        create_test_spec(model=mlp(9, dropout=0.2), seed=seed) for seed in range(3)
    )
    group = create_group([first, second], DATA, triton_device)
    group.train_epoch([first.id, second.id])
    checkpoint = group.export_state(second.id)
    group.remove_trial(second.id)
    group.add_trial(third, None, evaluate_test=True)
    group.train_epoch([third.id])
    group.add_trial(second, checkpoint, evaluate_test=True)
    specs = [third, first, second]
    expected_outputs = train_group(specs, DATA, triton_device)
    for actual, expected in zip(finish_group(group, specs), expected_outputs, strict=True):
        assert_identical(actual, expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter computes with NumPy
def test_a_diverged_trial_does_not_change_its_neighbors(triton_device):
    stable = create_test_spec()
    specs = [create_test_spec(optimizer=sgd(lr=1e30), seed=seed) for seed in range(2)]
    before, actual, after = train_group([specs[0], stable, specs[1]], DATA, triton_device)
    assert before[0].status == after[0].status == "diverged"
    assert_identical(actual, train_group([stable], DATA, triton_device)[0])


def test_a_checkpoint_of_the_torch_engine_continues(triton_device):
    spec = create_test_spec()
    group = create_group([dataclasses.replace(spec, engine="torch")], DATA, "cpu")
    group.train_epoch([spec.id])
    (actual,) = train_group([spec], DATA, triton_device, [group.export_state(spec.id)])
    assert_close(spec, actual, train_reference(spec, DATA), 1e-4)


def test_evaluation_in_several_batches_gives_the_same_numbers(triton_device, monkeypatch):
    data = create_noise_dataset(test_count=150)
    spec = create_test_spec(data, model=LINEAR, epochs=1)
    (expected,) = train_group([spec], data, triton_device)
    monkeypatch.setattr("mnist_sweep.train.engines.triton.stack.MAX_EVALUATION_VALUES", 1)
    assert_identical(train_group([spec], data, triton_device)[0], expected)


@pytest.mark.gpu
@pytest.mark.parametrize("batch_size", [64, 200])
def test_a_full_gpu_gives_the_numbers_of_a_trial_alone(batch_size):
    data = create_noise_dataset((1, 28, 28), 10, train_count=3000)
    changes = {"model": mlp(128, 64, activation="tanh", dropout=0.1), "batch_size": batch_size}
    specs = [create_test_spec(data, seed=seed, **changes) for seed in range(200)]
    outputs = train_group(specs, data, "cuda:0")
    for index in range(0, 200, 33):
        assert_identical(outputs[index], train_group([specs[index]], data, "cuda:0")[0])
    assert_close(specs[0], outputs[0], train_reference(specs[0], data), 1e-3)
