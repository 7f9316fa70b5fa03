"""Finds a machine's accelerators, and resolves the `device` key to one of them or to the CPU."""

import dataclasses
import math
import platform
from collections.abc import Collection, Sequence
from pathlib import Path

from mnist_sweep.messages import UserError
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train import cuda_driver
from mnist_sweep.train.engines import gpu_costs
from mnist_sweep.train.engines.registry import select_factory

Accelerators = dict[str, int]  # the free bytes of each `cuda:N`, or of `mps`

DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's and WSL's


def may_have_accelerator() -> bool:
    """Rule out a GPU without importing torch, which takes longer than many whole trials."""
    return platform.system() != "Linux" or any(Path(file).exists() for file in DRIVER_FILES)


def may_have_nvidia_gpu() -> bool:
    """Return False if `device=auto` can only mean the CPU. It never selects MPS or ROCm."""
    return may_have_accelerator() and bool(cuda_driver.read_torch_build()["cuda"])


def list_accelerators() -> list[str]:
    """Return their names. Unlike `detect_accelerators`, this creates no context on any GPU."""
    if not may_have_accelerator():
        return []
    cuda_driver.configure_cuda()
    import torch

    if torch.backends.mps.is_available():
        return ["mps"]
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(gpu_count)]


def detect_accelerators() -> Accelerators:
    return {name: _measure_free_memory(name) for name in list_accelerators()}


def _measure_free_memory(device: str) -> int:
    import torch

    if device == "mps":
        return torch.mps.recommended_max_memory()
    try:
        return torch.cuda.mem_get_info(device)[0]
    except RuntimeError:  # other processes have reserved it, or left no room for a context
        return 0


def select_device_type(
    specs: Sequence[TrialSpec], accelerators: Collection[str], cpu_count: int
) -> str:
    """Return `cpu` or `cuda`, whichever is estimated to finish a sweep of `specs` first."""
    gpu_count = sum(name.startswith("cuda") for name in accelerators)
    if not gpu_count:
        return "cpu"
    cpu_seconds = _estimate_cpu_seconds(specs, cpu_count)
    if math.isfinite(cpu_seconds) and not gpu_costs.IS_VERIFIED:
        return "cpu"
    if cpu_seconds <= gpu_costs.STARTUP_SECONDS:  # decided without initializing CUDA
        return "cpu"
    return "cuda" if _estimate_gpu_seconds(specs, gpu_count) < cpu_seconds else "cpu"


def _estimate_cpu_seconds(specs: Sequence[TrialSpec], cpu_count: int) -> float:
    if thread_count := cpu_count // len(specs):
        specs = [dataclasses.replace(spec, threads=spec.threads or thread_count) for spec in specs]
    durations = [_estimate_seconds(spec, "cpu") for spec in specs]
    return max(*durations, sum(durations) / cpu_count)


def _estimate_gpu_seconds(specs: Sequence[TrialSpec], gpu_count: int) -> float:
    total = sum(_estimate_seconds(spec, "cuda") for spec in specs)
    latency = max(map(gpu_costs.estimate_latency, specs))
    return gpu_costs.STARTUP_SECONDS + latency + total / min(gpu_count, len(specs))


def _estimate_seconds(spec: TrialSpec, device: str) -> float:
    try:
        return select_factory(spec, device).estimate_seconds(spec, device)
    except UserError:  # `spec.engine` does not run on this device
        return math.inf


def resolve_device(device: str, accelerators: Collection[str], worker_index: int = 0) -> str:
    """Return the device that `device` names. Under `cuda`, workers take the GPUs in turn."""
    gpus = [name for name in accelerators if name.startswith("cuda")]
    if device == "cuda" and gpus:
        return gpus[worker_index % len(gpus)]
    available = [*accelerators, "cpu"]
    if device not in available:
        raise UserError(
            f"device={device}: PyTorch finds only {', '.join(available)} on this machine"
        )
    return device


def resolve_trial_device(spec: TrialSpec, worker_index: int = 0) -> str:
    """Return the device for a trial that runs alone in this process."""
    device, cpu_count = spec.device, spec.threads or 1
    if device == "auto":
        # Listing the GPUs imports torch, so first see whether one would be selected.
        device = select_device_type([spec], ["cuda:0"] if may_have_nvidia_gpu() else [], cpu_count)
        if device == "cuda" and not list_accelerators():
            device = "cpu"
    accelerators = [] if device == "cpu" else list_accelerators()
    return resolve_device(device, accelerators, worker_index)
