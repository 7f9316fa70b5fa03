import functools
from pathlib import Path

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from mnist_sweep import UserError
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.sweeper.hydra_adapter.application import build_run_config
from mnist_sweep.sweeper.hydra_adapter.arguments import Arguments
from mnist_sweep.sweeper.hydra_adapter.overrides import read_overrides
from mnist_sweep.sweeper.python_overrides import convert_mapping

MODULE_TEXT = """
def Wide(input_shape, width=4): ...
def Plain(input_shape): ...
def Lion(params, lr=0.25, betas=(0.9, 0.99)): ...
def mlp(input_shape): ...
def top2(labels, probabilities): ...
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (tmp_path / "mapping_example.py").write_text(MODULE_TEXT)
    monkeypatch.syspath_prepend(tmp_path)
    return __import__("mapping_example")


def build_specs(mapping):
    lines, inline = convert_mapping(mapping)
    space = build_run_config(Arguments(lines, multirun=True), inline).sweep_config.space
    return [space.build_spec(point) for point in space.iter_points()]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("seed", [0, 1], Dimension("seed", [0, 1])),
        ("seed", (0, 1), Dimension("seed", [0, 1])),
        ("seed", range(2), Dimension("seed", [0, 1])),
        ("seed", [np.int64(3)], 3),
        ("lr", np.array([0.5, 0.25]), Dimension("lr", [0.5, 0.25])),
        ("name", "a,b c", "a,b c"),
        ("dataset.path", Path("my data"), "my data"),
        ("model.hidden", [128, 64], [128, 64]),
        ("model.hidden", [[8], (4, 4)], Dimension("model.hidden", [[8], [4, 4]])),
        ("optimizer.betas", (0.5, 0.9), [0.5, 0.9]),
        ("hydra.sweeper.compare", ["optimizer", "model"], ["optimizer", "model"]),
        ("lr", FloatDistribution(1e-5, 1, log=True), Dimension("lr", None, 1e-5, 1.0, None, True)),
        ("lr", FloatDistribution(0.1, 0.3, step=0.1), Dimension("lr", None, 0.1, 0.3, 0.1)),
        ("epochs", IntDistribution(1, 9, log=True), Dimension("epochs", None, 1, 9, None, True)),
        ("epochs", IntDistribution(2, 8, step=2), Dimension("epochs", None, 2, 8, 2)),
        ("batch", CategoricalDistribution(["a", "b"]), Dimension("batch", ["a", "b"])),
    ],
)
def test_a_python_value_means_this_override(key, value, expected):
    lines, _ = convert_mapping({key: value})
    assert repr(read_overrides(lines).values[key]) == repr(expected)


def test_a_discrete_distribution_still_makes_a_search():
    lines, _ = convert_mapping({"optimizer": CategoricalDistribution(["adam", "sgd"])})
    assert "hydra.sweeper.n_trials=20" in lines


def test_a_key_is_passed_only_to_the_classes_that_declare_it(user_module):
    specs = build_specs({"model": [user_module.Wide, user_module.Plain, "mlp"], "model.width": 7})
    assert [spec.labels["model"] for spec in specs] == ["Wide", "Plain", "mlp"]
    assert [specs[0].model.arguments, specs[1].model.arguments] == [{"width": 7}, {}]
    assert specs[2].model.width == 7


def test_an_optimizer_has_its_own_default_learning_rate(user_module):
    tuned = functools.partial(user_module.Lion, betas=(0.5, 0.75))
    plain_spec, tuned_spec = build_specs({"optimizer": [user_module.Lion, tuned]})
    assert (plain_spec.lr, tuned_spec.optimizer.arguments) == (0.25, {"betas": [0.5, 0.75]})
    assert tuned_spec.labels["optimizer"] == "Lion(betas=[0.5,0.75])"


def test_cells_and_metrics_may_hold_definitions(user_module):
    cells = [{"model": user_module.Wide, "model.width": [1, 2]}, {"model": "linear"}]
    specs = build_specs({"hydra.sweeper.cells": cells, "metrics": {"top2": user_module.top2}})
    assert [getattr(spec.model, "arguments", None) for spec in specs] == [
        {"width": 1},
        {"width": 2},
        None,
    ]
    assert specs[0].metrics["top2"].target == "mapping_example.top2"


def test_invalid_python_values_are_refused(user_module):
    for mapping, expected_message in [
        ({"model": user_module.mlp}, "also named mlp"),
        ({"model": lambda input_shape: None}, "model: .*top level"),
        ({"lr": {0.1, 0.2}}, "lr: got a value of type set"),
        ({"seed": []}, "seed: the list .* is empty"),
    ]:
        with pytest.raises(UserError, match=expected_message):
            convert_mapping(mapping)
