import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.models.network import build_network
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import LINEAR, cnn, create_noise_dataset, create_spec, mlp, sgd

TUTORIAL_CNN = {"channels": [16, 32], "pool_size": 3, "pool_padding": 1, "hidden": [120]}
MODELS = {
    "linear": LINEAR,
    "mlp": mlp(120, 84),
    "mlp with all options": mlp(9, 5, batch_norm=True, dropout=0.2, activation="gelu"),
    "cnn": cnn(**TUTORIAL_CNN),
    "lenet": cnn(channels=[20, 50], kernel=5, padding=0, hidden=[500]),
    "cifar_cnn": cnn(
        **TUTORIAL_CNN | {"hidden": [1024, 120]}, batch_norm=True, norm_after="pool", dropout=0.2
    ),
    "cnn without pooling": cnn(convs_per_block=2, kernel=2, pool_size=1, activation="tanh"),
    "cnn without blocks": cnn(channels=[], hidden=[]),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("shape", "class_count"), [((1, 28, 28), 10), ((3, 32, 32), 2), ((1, 17, 23), 20)]
)
def test_network_matches_the_layers_of_its_spec(name, shape, class_count):
    data = create_noise_dataset(shape, class_count, train_count=20, test_count=4)
    spec = create_spec(data, model=MODELS[name], engine="torch", epochs=1, optimizer=sgd(lr=0.1))
    result, state = train_and_evaluate(spec, data)
    network = build_network(spec, state.weights).eval()
    assert sum(weight.numel() for weight in network.parameters()) == spec.parameter_count

    mean, std = (torch.tensor(item).view(-1, 1, 1) for item in (spec.info.mean, spec.info.std))
    values = (torch.tensor(data.images[20:]) / 255 - mean) / std
    for layer, module in zip(spec.layers, network, strict=True):
        values = module(values)
        assert values.shape[1:] == layer.shape
    loss = nn.functional.cross_entropy(values, torch.tensor(data.labels[20:]))
    assert result.metrics["test_loss"] == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "parameter_count"),
    [
        ("linear", 7850),
        ("mlp", 105_214),
        ("cnn", 194_290),
        ("lenet", 431_080),
        ("cifar_cnn", 2_227_570),
    ],
)
def test_tutorial_network_has_its_published_parameter_count(name, parameter_count):
    data = create_noise_dataset((3, 32, 32) if name == "cifar_cnn" else (1, 28, 28), 10)
    assert create_spec(data, model=MODELS[name]).parameter_count == parameter_count


def test_initial_weights_have_pytorchs_default_distribution():
    spec = create_spec(create_noise_dataset((1, 28, 28), 10), model=MODELS["lenet"])
    defaults = build_network(spec, {}).state_dict()
    for name, values in create_initial_weights(spec).items():
        assert values.dtype == np.float32
        assert stats.ks_2samp(values.ravel(), defaults[name].ravel()).pvalue > 0.001, name


def test_initial_weights_depend_on_the_seed_but_not_the_optimizer():
    first, paired, other = (
        create_initial_weights(create_spec(create_noise_dataset(), **changes))
        for changes in ({}, {"optimizer": sgd()}, {"seed": 1})
    )
    np.testing.assert_equal(first, paired)
    assert not np.isin(first["dense1.bias"], other["dense1.bias"]).any()
