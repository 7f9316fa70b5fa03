import numpy as np
import pytest
import torch

from mnist_sweep.train.engines.graph.engine import GraphEngine
from mnist_sweep.train.engines.torch_engine import TorchTrainer
from tests.specs import adam, cnn, create_noise_dataset, create_spec, mlp, sgd
from tests.train.gpu.groups import (
    assert_close,
    create_epoch_inputs,
    create_initial_state,
    train_group,
    train_reference,
    user_model,
)

pytestmark = pytest.mark.gpu

DEVICE = "cuda:0"
DATA = create_noise_dataset(train_count=600)  # with batches of 14: 34 full steps and a short one
AFFINE = {"kind": "affine", "degrees": 10, "translate": 0.1, "scale": 0.1}
RMSPROP = {"kind": "rmsprop", "lr": 0.001, "alpha": 0.9, "eps": 1e-8, "momentum": 0.5}
MUON = {"kind": "muon", "lr": 0.01, "momentum": 0.9, "ns_steps": 5}
BALANCED = {"kind": "cross_entropy", "label_smoothing": 0.1, "class_weight": "balanced"}

CAPTURED = {
    "cnn": {"model": cnn(), "lr_schedule": {"kind": "cosine"}},
    "cnn_tf32": {"model": cnn(), "precision": "tf32"},
    "batch_norm": {"model": cnn(batch_norm=True, dropout=0.2), "optimizer": sgd(momentum=0.9)},
    "affine": {"model": mlp(16, dropout=0.5), "augmentation": AFFINE},
    "flip_crop": {"model": cnn(), "augmentation": {"kind": "flip_crop", "padding": 2}},
    "clipping": {"gradient_clip": 0.1, "optimizer": adam(kind="adamw", weight_decay=0.1)},
    "class_weights": {"loss": BALANCED, "optimizer": sgd()},
    "rmsprop": {"optimizer": RMSPROP, "lr_schedule": {"kind": "cosine"}},
    "muon": {"optimizer": MUON, "model": mlp(16, 16), "lr_schedule": {"kind": "cosine"}},
    "user_dropout": {"model": user_model("Plain")},
    "user_dropout_other_seed": {"model": user_model("Plain"), "seed": 1},
    "user_epoch_counter": {"model": user_model("CountsEpochs")},
}
EAGER = {
    "short_epoch": {"batch_size": 200},
    "user_optimizer": {"optimizer": {"kind": "own", "target": "torch.optim.Adagrad", "lr": 0.01}},
    **{
        name: {"model": user_model(name)}
        for name in ("ReadsItem", "CountsSteps", "RebindsBuffer", "DrawsOnHost", "Synchronizes")
    },
}


def create_test_spec(**changes):
    return create_spec(DATA, **{"engine": "graph", "batch_size": 14, "epochs": 3, **changes})


def assert_matches_eager_steps(specs):
    """Train `specs` together, compare each with eager steps alone, and return the engine."""
    engine = GraphEngine(DATA, DEVICE)
    for spec in specs:
        engine.add_trial(spec, create_initial_state(spec))
    totals = [
        engine.train_epoch({spec.id: create_epoch_inputs(spec, DATA, epoch) for spec in specs})
        for epoch in (1, 2, 3)
    ]
    for spec in specs:
        trainer = TorchTrainer(spec, DATA, create_initial_state(spec), DEVICE)
        for epoch, epoch_totals in enumerate(totals, 1):
            expected = trainer.train_epoch(create_epoch_inputs(spec, DATA, epoch))
            assert epoch_totals[spec.id] == expected
        state, expected_state = engine.export_state(spec.id), trainer.export_state()
        np.testing.assert_equal(state.weights, expected_state.weights)
        np.testing.assert_equal(state.optimizer_state, expected_state.optimizer_state)
    return engine


@pytest.mark.parametrize("changes", CAPTURED.values(), ids=CAPTURED)
def test_a_graph_gives_the_numbers_of_eager_steps(changes):
    spec = create_test_spec(**changes)
    assert assert_matches_eager_steps([spec]).trials[spec.id].graph


@pytest.mark.parametrize("changes", EAGER.values(), ids=EAGER)
def test_what_cannot_be_captured_takes_eager_steps(changes):
    spec = create_test_spec(**changes)
    assert not assert_matches_eager_steps([spec]).trials[spec.id].graph


def test_concurrent_trials_do_not_change_each_other():
    specs = [create_test_spec(**changes) for changes in (EAGER | CAPTURED).values()]
    specs += [
        create_test_spec(model=cnn(), seed=seed) for seed in range(1, 20)
    ]  # more than the streams
    assert_matches_eager_steps(specs)


def test_a_cnn_has_the_accuracy_of_float32_on_the_cpu():
    spec = create_test_spec(model=cnn(activation="tanh"), optimizer=sgd(lr=0.05), epochs=1)
    (actual,) = train_group([spec], DATA, DEVICE)
    assert_close(spec, actual, train_reference(spec, DATA), 1e-4)


def test_training_leaves_the_callers_generator_unchanged():
    expected = torch.cuda.get_rng_state()
    train_group([create_test_spec(model=user_model("Plain"))], DATA, DEVICE)
    assert torch.equal(torch.cuda.get_rng_state(), expected)
