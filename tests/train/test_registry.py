"""Which engine `engine=auto` selects on a CPU, and how many threads it uses."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.registry import select_factory
from mnist_sweep.train.engines.torch_settings import apply_torch_settings
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import LINEAR, adam, cnn, create_config, create_noise_dataset, create_spec, mlp

AFFINE = {"kind": "affine", "degrees": 10, "translate": 0.1, "scale": 0.1}
MNIST = DataInfo(
    "mnist", "", (1, 28, 28), tuple("0123456789"), (0,), (1,), 54_000, 0, 0, density=0.19
)


def select_engine(**changes):
    values = create_config(**{"batch_size": 64, "epochs": 5} | changes)
    return select_factory(TrialSpec.parse(values).bind_data(MNIST), "cpu").name


@pytest.mark.parametrize(
    "changes",
    [
        {"model": LINEAR},
        {"model": mlp(*[2048] * 7), "batch_size": 1024},
        {"model": mlp(16, dropout=0.1, batch_norm=True, activation="gelu")},
        {"model": cnn(channels=[16, 32])},
        {"augmentation": AFFINE, "gradient_clip": 1},
        {"loss": {"kind": "cross_entropy", "label_smoothing": 0.1, "class_weight": "balanced"}},
    ],
)
def test_built_in_models_and_options_are_compiled(changes):
    assert select_engine(**changes) == "compiled"


@pytest.mark.parametrize(
    "changes",
    [
        {"engine": "torch"},
        {"model": {"kind": "own", "target": "mine.Net"}},
        {"loss": {"kind": "own", "target": "mine.loss"}},
        {"optimizer": {"kind": "muon", "lr": 0.02, "momentum": 0.95, "ns_steps": 5}},
        {"optimizer": adam(eps=1e-20)},
    ],
)
def test_custom_code_and_other_optimizers_use_torch(changes):
    assert select_engine(**changes) == "torch"


@pytest.mark.parametrize(
    ("model", "threads", "expected_engine"),
    [
        (mlp(128, 128), 64, "compiled"),
        (mlp(2048, 2048), 2, "compiled"),
        (mlp(2048, 2048), 16, "torch"),
        (cnn(channels=[64, 128], convs_per_block=2, batch_norm=True), 8, "torch"),
    ],
)
def test_large_networks_use_torch_with_many_threads(model, threads, expected_engine):
    assert select_engine(model=model, threads=threads) == expected_engine


def test_a_cached_compiled_trial_imports_neither_torch_nor_numba():
    train_and_evaluate(create_spec(create_noise_dataset()), create_noise_dataset())
    code = """if True:
        import sys
        from mnist_sweep.train.loop import train_and_evaluate
        from tests.specs import create_noise_dataset, create_spec
        train_and_evaluate(create_spec(create_noise_dataset()), create_noise_dataset())
        assert not sys.modules.keys() & {"torch", "numba"}"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(("model", "expected_count"), [(mlp(128, 128), 1), (mlp(1024, 1024), 3)])
def test_torch_uses_several_threads_only_for_long_steps(model, expected_count):
    spec = TrialSpec.parse(create_config(model=model, batch_size=64, threads=3)).bind_data(MNIST)
    with apply_torch_settings(spec):
        assert torch.get_num_threads() == expected_count
