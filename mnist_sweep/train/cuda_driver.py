"""Queries CUDA without importing torch, which takes longer than many whole sweeps."""

import ctypes
import functools
import importlib.util
import os
import runpy
import sys
from pathlib import Path

COMPUTE_CAPABILITY_MAJOR = 75  # a `CUdevice_attribute`


def configure_cuda() -> None:
    """Give the streams 32 hardware queues in place of 8. CUDA reads this when it initializes."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


@functools.cache
def read_torch_build() -> dict[str, str | None]:
    """Return the versions of `cuda` and `hip` that torch was built with; None where it was not."""
    module = importlib.util.find_spec("torch")
    assert module and module.origin
    versions = runpy.run_path(str(Path(module.origin).with_name("version.py")))
    return {name: versions.get(name) for name in ("cuda", "hip")}


@functools.cache
def _load_driver() -> ctypes.CDLL | None:
    """Return the initialized driver, if it is recent enough for the installed torch."""
    torch_version = read_torch_build()["cuda"]
    if not torch_version:
        return None
    configure_cuda()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    is_recent = version.value // 1000 >= int(torch_version.partition(".")[0])
    return driver if is_recent and driver.cuInit(0) == 0 else None


@functools.cache
def list_capabilities() -> tuple[int, ...]:
    """Return the major compute capability of each GPU that torch can see: 8 is Ampere."""
    driver = _load_driver()
    if driver is None:
        return ()
    count, capability = ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))
    capabilities = []
    for index in range(count.value):
        driver.cuDeviceGetAttribute(ctypes.byref(capability), COMPUTE_CAPABILITY_MAJOR, index)
        capabilities.append(capability.value)
    return tuple(capabilities)
