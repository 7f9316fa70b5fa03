"""The workers, devices and memory of one run, and the checks that its trials fit them."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import loky
import psutil

from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.identity import compute_digest
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors import tasks
from mnist_sweep.sweeper.executors.base import WorkerPool
from mnist_sweep.sweeper.executors.local import LocalPool
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.runtime.grouping import ResourceEstimate, estimate_resources
from mnist_sweep.train import devices
from mnist_sweep.train.engines.registry import find_factories
from mnist_sweep.train.validation import check_custom_code

_SIZE_KEYS = "model", "model.depth", "model.width", "model.channels", "batch_size"


class Resources:
    """No worker starts before it has a task, unless `start_workers` is called."""

    def __init__(
        self,
        executor: ExecutorConfig,
        example: TrialSpec,
        max_trial_count: int,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`example` need not be bound to its data. Workers import its engine when they start."""
        self._executor, self._environment = executor, environment or {}
        self._is_local = executor.kind == "local"
        worker_count = min(executor.n_jobs or loky.cpu_count(), max_trial_count)
        modules = [tasks.__name__]
        with contextlib.suppress(UserError):  # `check_trainable` reports it
            device = "cpu" if example.device == "auto" else example.device
            modules.append(find_factories(example, device)[0].module)
        self._local_pool = LocalPool(worker_count, modules, environment)
        self._may_use_cpu = example.device in ("auto", "cpu")
        self._remote_pool: WorkerPool | None = None
        self._worker_devices: list[str] = []  # empty while the workers train on the CPU
        self._parameter_counts: dict[str, int] = {}  # by `_compute_model_key`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def shutdown(self) -> None:
        self._local_pool.shutdown()
        if self._remote_pool:
            self._remote_pool.shutdown()
            self._remote_pool = None

    @property
    def pool(self) -> WorkerPool:
        if self._is_local:
            return self._local_pool
        self._remote_pool = self._remote_pool or _connect_ray(self._executor, self._environment)
        return self._remote_pool

    def start_workers(self) -> None:
        if self._is_local:
            self._local_pool.start_workers(self._local_pool.size if self._may_use_cpu else 1)

    def run_locally(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` in a worker on this machine, which keeps torch out of the driver."""
        return self._local_pool.submit(0, function, *arguments).result()

    @functools.cached_property
    def _accelerators(self) -> devices.Accelerators:
        if not devices.may_have_accelerator():
            return {}
        accelerators: devices.Accelerators = self.run_locally(devices.detect_accelerators)
        return accelerators

    def select_device_type(
        self, specs: Sequence[TrialSpec], trial_count: int, previous: str | None
    ) -> str:
        """Return what `device=auto` means for `specs`: `previous`, if this machine has it.

        `specs` stand for `trial_count` trials.
        """
        if not self._is_local:
            return "cuda" if self._executor.gpus_per_trial else "cpu"
        specs = [spec for spec in specs if spec.device == "auto"]
        if previous == "cpu" or not specs or not devices.may_have_nvidia_gpu():
            return "cpu"
        if previous and any(name.startswith(previous) for name in self._accelerators):
            return previous
        specs = list(itertools.islice(itertools.cycle(specs), trial_count))
        # Detection imports torch, so first see whether even a large GPU would be chosen.
        cpu_count = self._executor.n_jobs or loky.cpu_count()
        if devices.select_device_type(specs, {"cuda:0": 2**40}, cpu_count) == "cpu":
            return "cpu"
        return devices.select_device_type(specs, self._accelerators, cpu_count)

    def allocate_workers(self, specs: Sequence[TrialSpec]) -> None:
        """Assign the workers to accelerators; one to each, if all of `specs` train in groups."""
        names = {spec.device for spec in specs}
        if not self._is_local or len(names) != 1 or names & {"cpu", "auto"}:
            return
        (device,) = names
        matching = [name for name in self._accelerators if name.startswith(device)]
        if not matching:
            return  # `check_trainable` reports it
        # A trial that takes eager steps alone leaves the device idle, so those share it.
        is_grouped = all(self.estimate_resources(spec).group_key is not None for spec in specs)
        if self._executor.n_jobs is None and is_grouped:
            self._local_pool.resize(min(len(matching) if device == "cuda" else 1, self.pool.size))
        self._worker_devices = [
            devices.resolve_device(device, self._accelerators, index)
            for index in range(self.pool.size)
        ]

    def get_memory_limit(self, worker_index: int) -> tuple[str, float]:
        """Return the device whose memory the worker uses, and its bytes."""
        if not self._is_local:
            return "remote", math.inf
        if not self._worker_devices:
            return "cpu", get_host_memory()
        device = self._worker_devices[worker_index]
        return device, self._accelerators[device]

    def estimate_resources(self, spec: TrialSpec) -> ResourceEstimate:
        if spec.layers:
            return estimate_resources(spec, spec.parameter_count)
        return estimate_resources(spec, self._parameter_counts.get(_compute_model_key(spec), 0))

    def fits_in_memory(self, spec: TrialSpec) -> bool:
        _, limit = self.get_memory_limit(0)
        return self.estimate_resources(spec).memory <= limit

    def check_trainable(self, specs: Sequence[TrialSpec]) -> None:
        """Raise `UserError` for a missing device, broken user code or too large a model."""
        for device in {spec.device for spec in specs} - {"auto", "cpu"}:
            if self._is_local:
                devices.resolve_device(device, self._accelerators)
        custom_specs = {_compute_code_key(spec): spec for spec in specs if spec.code_references}
        if custom_specs:
            print_notice("Checking your code.")
        for spec in custom_specs.values():
            parameter_count = self.run_locally(check_custom_code, spec)
            self._parameter_counts[_compute_model_key(spec)] = parameter_count
        for spec in {spec.setting_id: spec for spec in specs}.values():
            if not self.fits_in_memory(spec):
                raise UserError(self._format_memory_error(spec))

    def _format_memory_error(self, spec: TrialSpec) -> str:
        settings = spec.flatten_settings()
        sizes = [f"{key}={format_value(settings[key])}" for key in _SIZE_KEYS if settings.get(key)]
        device, limit = self.get_memory_limit(0)
        required = self.estimate_resources(spec).memory
        return (
            f"{' '.join(sizes)}: needs about {required / 2**30:,.0f} GiB to train, and {device} "
            f"has {limit / 2**30:.0f}; choose a smaller model or batch"
        )


@functools.cache
def get_host_memory() -> int:
    limit = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # a container may have a lower one
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def _compute_model_key(spec: TrialSpec) -> str:
    return compute_digest([encode(spec.model), spec.info.fingerprint])


def _compute_code_key(spec: TrialSpec) -> str:
    return compute_digest([_compute_model_key(spec), encode(spec.code_references)])


def _connect_ray(executor: ExecutorConfig, environment: Mapping[str, str]) -> WorkerPool:
    try:
        from mnist_sweep.sweeper.executors.ray import RayPool
    except ImportError:
        raise UserError("hydra/sweeper/executor=ray needs Ray: pip install ray") from None
    return RayPool(executor, environment)
