import pytest

from mnist_sweep.messages import UserError
from mnist_sweep.train import cuda_driver
from mnist_sweep.train.engines import gpu_costs
from mnist_sweep.train.engines.registry import select_factory
from mnist_sweep.train.engines.triton import factory
from tests.specs import adam, cnn, create_noise_dataset, create_spec, mlp


@pytest.fixture(autouse=True)
def ampere_gpu(monkeypatch):
    monkeypatch.setattr(gpu_costs, "IS_VERIFIED", True)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(cuda_driver, "list_capabilities", lambda: (8,))
    monkeypatch.setattr(factory, "_is_installed", lambda: True)
    monkeypatch.setattr(factory, "_has_compiler", lambda: True)


def test_auto_selects_triton_for_an_mlp_on_a_gpu():
    spec = create_spec(create_noise_dataset(), model=mlp(16, activation="gelu", dropout=0.5))
    assert select_factory(spec, "cuda:0").name == "triton"


@pytest.mark.parametrize(
    "changes",
    [
        {"model": cnn()},
        {"model": mlp(16, batch_norm=True)},
        {"model": mlp(2**15, 2**15)},
        {"optimizer": adam(eps=1e-20)},
        {"optimizer": {"kind": "rmsprop", "lr": 0.01, "alpha": 0.9, "eps": 1e-8}},
        {"augmentation": {"kind": "flip_crop", "padding": 1}},
        {"gradient_clip": 1.0},
    ],
)
def test_what_has_no_kernel_goes_to_the_graph_engine(changes):
    assert select_factory(create_spec(create_noise_dataset(), **changes), "cuda:0").name == "graph"


def test_a_gpu_before_ampere_gets_the_graph_engine(monkeypatch):
    monkeypatch.setattr(cuda_driver, "list_capabilities", lambda: (7,))
    assert select_factory(create_spec(create_noise_dataset()), "cuda:0").name == "graph"


@pytest.mark.parametrize(
    ("engine", "expected"), [("auto", "torch"), ("triton", "triton"), ("graph", "graph")]
)
def test_an_unverified_engine_runs_only_when_named(engine, expected, monkeypatch):
    monkeypatch.setattr(gpu_costs, "IS_VERIFIED", False)
    assert (
        select_factory(create_spec(create_noise_dataset(), engine=engine), "cuda:0").name
        == expected
    )


def test_triton_on_the_cpu_needs_the_interpreter():
    with pytest.raises(UserError, match="engine=triton"):
        select_factory(create_spec(create_noise_dataset(), engine="triton"), "cpu")


def test_auto_never_selects_the_interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert select_factory(create_spec(create_noise_dataset()), "cpu").name != "triton"
    assert (
        select_factory(create_spec(create_noise_dataset(), engine="triton"), "cpu").name == "triton"
    )
