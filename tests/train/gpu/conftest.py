import importlib.util
import os

import pytest

from mnist_sweep.train.cuda_driver import list_capabilities

HAS_GPU = bool(list_capabilities())
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.integration, id="interpreter"),
        pytest.param("cuda:0", marks=pytest.mark.gpu, id="gpu"),
    ]
)
def triton_device(request):
    """The device on which the Triton kernels run. A process can use only one of the two."""
    if not importlib.util.find_spec("triton"):
        pytest.skip("needs Triton")
    if request.param == "cpu" and HAS_GPU:
        pytest.skip("the interpreter is used only where there is no GPU")
    return request.param
