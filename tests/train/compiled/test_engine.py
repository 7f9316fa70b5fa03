"""Compares the compiled engine with the torch engine, and so with autograd."""

import dataclasses

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from mnist_sweep.messages import UserError
from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.compiled.engine import CompiledTrainer
from mnist_sweep.train.engines.compiled.strategy import get_thread_count, has_sparse_input
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import LINEAR, adam, cnn, create_noise_dataset, create_spec, mlp, sgd

ACTIVATIONS = ["relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid"]
RMSPROP = {"kind": "rmsprop", "lr": 0.001, "alpha": 0.9, "eps": 1e-2}
AFFINE = {"kind": "affine", "degrees": 40, "translate": 0.3, "scale": 0.3}

weight_decays = st.sampled_from([0, 0.05])
momenta = st.sampled_from([0, 0.5, 0.9])
optimizers = st.one_of(
    st.builds(
        sgd,
        lr=st.just(0.002),  # more is chaotic with batches of one image
        momentum=momenta,
        nesterov=st.booleans(),
        weight_decay=weight_decays,
    ),
    st.builds(
        adam,
        kind=st.sampled_from(["adam", "adamw"]),
        beta1=momenta,
        beta2=st.sampled_from([0.9, 0.999]),
        eps=st.sampled_from([1e-5, 1e-3]),  # less would amplify rounding errors to whole steps
        weight_decay=weight_decays,
    ),
    st.builds(dict, st.just(RMSPROP), momentum=momenta, weight_decay=weight_decays),
)
losses = st.fixed_dictionaries(
    {
        "kind": st.just("cross_entropy"),
        "label_smoothing": st.sampled_from([0, 0.2]),
        "class_weight": st.sampled_from(["none", "balanced"]),
    }
)
augmentations = st.sampled_from([{"kind": "none"}, AFFINE, {"kind": "flip_crop", "padding": 2}])
layer_options = {
    "activation": st.sampled_from(ACTIVATIONS),
    "dropout": st.sampled_from([0, 0.3]),
    "batch_norm": st.booleans(),
}
widths = st.sampled_from([1, 7, 16, 33, 64, 129, 211])
mlps = st.builds(
    lambda hidden, **options: mlp(*hidden, **options),
    st.lists(widths, min_size=1, max_size=3),
    **layer_options,
)
cnns = st.builds(
    cnn,
    channels=st.lists(st.sampled_from([1, 5, 8, 16, 20, 33, 50]), min_size=1, max_size=2),
    convs_per_block=st.integers(1, 2),
    kernel=st.integers(1, 5),
    padding=st.integers(0, 3),
    pool_size=st.integers(1, 3),
    pool_stride=st.integers(1, 3),
    pool_padding=st.integers(0, 1),
    norm_after=st.sampled_from(["conv", "pool"]),
    hidden=st.sampled_from([[], [9]]),
    **layer_options,
)


def create_datasets(shapes, densities):
    classes = st.sampled_from([2, 10, 17])
    return st.builds(
        create_noise_dataset,
        st.sampled_from(shapes),
        classes,
        st.sampled_from(densities),
        st.just(34),
    )


def limit_examples(count):
    return settings(
        max_examples=count, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
    )


def train_with_both_engines(spec, data):
    specs = [dataclasses.replace(spec, engine=engine) for engine in ("compiled", "torch")]
    return [train_and_evaluate(spec, data) for spec in specs]


def compute_changes(spec, state):
    """Return each array's change from its initial value, with second moments as square roots."""
    initial = create_initial_weights(spec)
    changes = {name: array - initial.get(name, 0) for name, array in state.weights.items()}
    square_prefix = "0/" if spec.optimizer.kind == "rmsprop" else "1/"
    for name, array in state.optimizer_state.items():
        changes[name] = np.sqrt(array) if name.startswith(square_prefix) else array
    return changes


def assert_same_training(spec, actual, expected, tolerance=1e-4):
    (result, state), (expected_result, expected_state) = actual, expected
    assert (result.status, result.parameters) == ("complete", expected_result.parameters)
    assert result.metrics == pytest.approx(expected_result.metrics, rel=tolerance)
    changes, expected_changes = compute_changes(spec, state), compute_changes(spec, expected_state)
    assert changes.keys() == expected_changes.keys()
    for name, values in expected_changes.items():
        # The floor is for gradients that cancel to almost 0, such as a bias's before batch norm.
        atol = tolerance * (np.abs(values).max() + 5e-3)
        np.testing.assert_allclose(changes[name], values, atol=atol, err_msg=name, strict=True)


def assert_same_gradients(data, **changes):
    """Take two steps of SGD, whose weight changes are proportional to the gradients."""
    try:
        spec = create_spec(data, optimizer=sgd(lr=0.05), batch_size=18, epochs=1, **changes)
    except UserError:  # the layers leave no pixels
        assume(False)
    assert_same_training(spec, *train_with_both_engines(spec, data), tolerance=1e-3)


@limit_examples(60)
@given(
    data=create_datasets([(1, 8, 8), (1, 5, 7), (1, 28, 28), (3, 6, 6)], [0.02, 0.2, 1.0]),
    model=st.lists(widths, max_size=4).map(lambda hidden: mlp(*hidden)),
    batch_size=st.sampled_from([1, 3, 7, 10, 19, 64]),
    drop_last=st.booleans(),
    optimizer=optimizers,
    lr_schedule=st.sampled_from([{"kind": "constant"}, {"kind": "one_cycle", "warmup": 0.3}]),
    normalization=st.sampled_from([{}, {"mean": 0.5, "std": 0.5}, {"mean": 0, "std": 1}]),
    gradient_clip=st.sampled_from([None, 0.5]),
)
def test_optimizers_match_torch_over_two_epochs(data, drop_last, **changes):
    spec = create_spec(data, drop_last=drop_last and changes["batch_size"] <= 20, **changes)
    assert_same_training(spec, *train_with_both_engines(spec, data))


@limit_examples(80)
@given(
    data=create_datasets([(1, 9, 9), (1, 5, 7), (3, 6, 4)], [0.2, 1.0]),
    model=mlps,
    loss=losses,
    augmentation=augmentations,
    gradient_clip=st.sampled_from([None, 0.1]),
)
def test_mlp_gradients_match_autograd(data, **changes):
    assert_same_gradients(data, **changes)


@limit_examples(100)
@given(
    data=create_datasets([(1, 9, 9), (1, 5, 12), (2, 1, 7), (3, 8, 6)], [1.0]),
    model=cnns,
    augmentation=st.sampled_from([{"kind": "none"}, AFFINE]),
    gradient_clip=st.sampled_from([None, 0.1]),
)
def test_cnn_gradients_match_autograd(data, **changes):
    assert_same_gradients(data, **changes)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_match_torch_when_saturated(activation):
    model = mlp(40, activation=activation)
    assert_same_gradients(
        create_noise_dataset(train_count=34), model=model, normalization={"mean": 0, "std": 0.01}
    )


def test_normalization_applies_to_each_channel():
    constants = {"mean": [0.1, 0.5, 0.9], "std": [1, 0.2, 0.5]}
    assert_same_gradients(create_noise_dataset((3, 4, 4)), normalization=constants)


@pytest.mark.parametrize("density", [0.2, 1.0])
def test_layers_that_are_split_into_tasks_match_torch(density):
    data = create_noise_dataset((1, 28, 28), 3, density, 400, 100)
    spec = create_spec(data, model=mlp(600, 260), batch_size=300, optimizer=sgd(), epochs=1)
    assert has_sparse_input(spec) == (density < 1)
    assert_same_training(spec, *train_with_both_engines(spec, data))


@pytest.mark.parametrize("model", [mlp(700, 600), cnn(channels=[24, 40], batch_norm=True)])
def test_thread_count_and_interruption_do_not_change_the_weights(model):
    data = create_noise_dataset((1, 28, 28), train_count=100)
    spec = create_spec(data, model=model, batch_size=64, engine="compiled")
    threaded = dataclasses.replace(spec, threads=3)
    assert get_thread_count(threaded) == 3
    _, checkpoint = train_and_evaluate(threaded, data, until_epoch=1)
    _, resumed = train_and_evaluate(threaded, data, checkpoint)
    np.testing.assert_equal(resumed.weights, train_and_evaluate(spec, data)[1].weights)


@pytest.mark.parametrize("model", [mlp(70, 5), cnn(batch_norm=True, dropout=0.2)])
@pytest.mark.parametrize("optimizer", [adam(eps=1e-2), sgd(momentum=0.9)])
@pytest.mark.parametrize("engines", [("compiled", "torch"), ("torch", "compiled")])
def test_either_engine_continues_from_the_others_state(model, optimizer, engines):
    data = create_noise_dataset((1, 8, 8), 3, 1.0)
    first, second = (create_spec(data, engine=x, model=model, optimizer=optimizer) for x in engines)
    _, checkpoint = train_and_evaluate(first, data, until_epoch=1)
    continued = train_and_evaluate(second, data, checkpoint)
    assert_same_training(first, continued, train_and_evaluate(first, data), tolerance=1e-3)


@pytest.mark.parametrize("density", [0.2, 1.0])
@pytest.mark.parametrize(
    ("model", "optimizer", "expected_epoch"),
    [
        (mlp(16, 16), sgd(lr=1e20), 0),
        (mlp(16, 16), adam(lr=1e30), 0),
        (cnn(), sgd(lr=1e30, momentum=0.9), 0),
        (LINEAR, sgd(lr=1000, weight_decay=1), 2),  # grows 1000 times in each of 5 steps an epoch
    ],
)
def test_both_engines_report_divergence_in_the_same_epoch(
    density, model, optimizer, expected_epoch
):
    data = create_noise_dataset((1, 8, 8), 3, density)
    spec = create_spec(data, model=model, optimizer=optimizer, epochs=5)
    for result, state in train_with_both_engines(spec, data):
        assert (result.status, state.epoch) == ("diverged", expected_epoch)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("batch_norm", [False, True])
def test_a_nan_weight_reaches_every_logit(activation, batch_norm):
    spec = create_spec(
        create_noise_dataset(), model=cnn(activation=activation, batch_norm=batch_norm)
    )
    weights = create_initial_weights(spec)
    weights["conv1.weight"][3, 0, 1, 1] = np.nan
    trainer = CompiledTrainer(spec, create_noise_dataset(), TrainingState(weights))
    assert np.isnan(trainer.compute_logits(np.arange(5))).all()
