"""Describes the torch engine without importing torch."""

from collections.abc import Hashable

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines import costs, gpu_costs
from mnist_sweep.train.engines.base import Engine, SerialEngine

IMPORT_SECONDS = 2.0
STEP_OVERHEAD_SECONDS = 5e-4  # Python, autograd and waking the threads
SLOWDOWN = 1.5  # against the compiled engine, for the same operations


class TorchFactory:
    name = "torch"
    module = "mnist_sweep.train.engines.torch_engine"

    def supports(self, spec: TrialSpec, device: str) -> bool:
        return True

    def get_group_key(self, spec: TrialSpec, device: str) -> Hashable | None:
        return None

    def estimate_seconds(self, spec: TrialSpec, device: str) -> float:
        if device.startswith("cuda"):
            return gpu_costs.estimate_eager_seconds(spec)
        operations = costs.count_step_operations(spec) / costs.estimate_speedup(spec.threads or 1)
        step_seconds = SLOWDOWN * costs.SECONDS_PER_OPERATION * operations + STEP_OVERHEAD_SECONDS
        return IMPORT_SECONDS + spec.epochs * spec.steps_per_epoch * step_seconds

    def estimate_memory(self, spec: TrialSpec, parameter_count: int) -> int:
        return costs.estimate_training_memory(spec, parameter_count)

    def create_engine(self, spec: TrialSpec, data: Dataset, device: str) -> Engine:
        from mnist_sweep.train.engines.torch_engine import TorchTrainer

        return SerialEngine(lambda spec, state: TorchTrainer(spec, data, state, device))
