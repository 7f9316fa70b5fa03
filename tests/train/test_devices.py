import dataclasses

import pytest

from mnist_sweep.messages import UserError
from mnist_sweep.train import devices
from mnist_sweep.train.devices import resolve_device, resolve_trial_device, select_device_type
from mnist_sweep.train.engines import gpu_costs
from tests.specs import cnn, create_noise_dataset, create_spec, mlp

TWO_GPUS = {"cuda:0": 2**34, "cuda:1": 2**34}
SMALL_MLP, CNN = mlp(128, 64), cnn(channels=[16, 32], hidden=[120])


@pytest.fixture(autouse=True)
def verified_gpu(monkeypatch):
    monkeypatch.setattr(gpu_costs, "IS_VERIFIED", True)


@pytest.mark.parametrize(("engine", "expected"), [("auto", "cpu"), ("graph", "cuda")])
def test_auto_takes_an_unverified_gpu_only_for_an_engine_that_needs_it(
    engine, expected, monkeypatch
):
    monkeypatch.setattr(gpu_costs, "IS_VERIFIED", False)
    specs = [create_mnist_spec(model=CNN, engine=engine)] * 16
    assert select_device_type(specs, ["cuda:0"], 2) == expected


def create_mnist_spec(**changes):
    spec = create_spec(
        create_noise_dataset((1, 28, 28), 10), batch_size=64, epochs=5, threads=None, **changes
    )
    return spec.bind_data(dataclasses.replace(spec.info, train_count=54_000))


def test_a_named_device_that_is_missing_is_an_error():
    with pytest.raises(UserError, match=r"device=cuda:2: PyTorch finds only .*cpu"):
        resolve_device("cuda:2", TWO_GPUS)


def test_workers_take_the_gpus_in_turn():
    assigned = [resolve_device("cuda", TWO_GPUS, index) for index in range(3)]
    assert assigned == ["cuda:0", "cuda:1", "cuda:0"]


@pytest.mark.parametrize(
    ("model", "trial_count", "expected"),
    [(SMALL_MLP, 2, "cpu"), (SMALL_MLP, 8, "cpu"), (mlp(2048, 2048), 2, "cuda"), (CNN, 16, "cuda")],
)
def test_auto_takes_the_gpu_only_for_work_that_outlasts_its_startup(model, trial_count, expected):
    specs = [create_mnist_spec(model=model)] * trial_count
    assert select_device_type(specs, ["cuda:0"], cpu_count=8) == expected


@pytest.mark.parametrize(("cpu_count", "expected"), [(2, "cuda"), (128, "cpu")])
def test_auto_counts_the_cores(cpu_count, expected):
    specs = [create_mnist_spec(model=SMALL_MLP)] * 128
    assert select_device_type(specs, ["cuda:0"], cpu_count) == expected


@pytest.mark.parametrize("accelerators", [[], ["mps"]])
def test_auto_takes_the_cpu_without_cuda(accelerators):
    assert select_device_type([create_mnist_spec(model=CNN)] * 16, accelerators, 2) == "cpu"


def test_auto_takes_the_device_that_a_named_engine_runs_on():
    specs = [create_mnist_spec(model=mlp(2048, 2048), engine="compiled")] * 16
    assert select_device_type(specs, TWO_GPUS, 2) == "cpu"


def test_a_short_trial_does_not_list_the_gpus(monkeypatch):
    monkeypatch.setattr(devices, "may_have_nvidia_gpu", lambda: True)
    monkeypatch.delattr(devices, "list_accelerators")
    assert resolve_trial_device(create_mnist_spec(model=SMALL_MLP, device="auto")) == "cpu"


@pytest.mark.gpu
def test_the_driver_and_torch_find_the_same_gpus():
    import torch

    from mnist_sweep.train.cuda_driver import list_capabilities

    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    accelerators = devices.detect_accelerators()
    assert all(accelerators.values())
    assert list_capabilities() == tuple(
        torch.cuda.get_device_capability(name)[0] for name in accelerators
    )
