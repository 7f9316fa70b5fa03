"""Describes the compiled engine without importing it."""

from collections.abc import Hashable

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.network import CnnSpec, LinearSpec, MlpSpec
from mnist_sweep.spec.optimizer import AdamSpec, RmspropSpec, SgdSpec
from mnist_sweep.spec.training import CrossEntropySpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines import costs
from mnist_sweep.train.engines.base import Engine, SerialEngine
from mnist_sweep.train.engines.compiled.strategy import (
    MAX_TASKS,
    count_step_operations,
    get_thread_count,
)

MAX_EFFECTIVE_THREADS = 6  # a stage has few tasks, and sleeping threads wake slowly

# The update kernel rounds the smallest moments to zero, which a smaller epsilon would reveal.
MIN_EPS = 1e-12


class CompiledFactory:
    name = "compiled"
    module = "mnist_sweep.train.engines.compiled.engine"

    def supports(self, spec: TrialSpec, device: str) -> bool:
        optimizer = spec.optimizer
        is_adaptive = isinstance(optimizer, AdamSpec | RmspropSpec) and optimizer.eps >= MIN_EPS
        return (
            device == "cpu"
            and isinstance(spec.model, LinearSpec | MlpSpec | CnnSpec)
            and isinstance(spec.loss, CrossEntropySpec)
            and (is_adaptive or isinstance(optimizer, SgdSpec))
        )

    def get_group_key(self, spec: TrialSpec, device: str) -> Hashable | None:
        return None

    def estimate_seconds(self, spec: TrialSpec, device: str) -> float:
        speedup = costs.estimate_speedup(min(get_thread_count(spec), MAX_EFFECTIVE_THREADS))
        operations = count_step_operations(spec) / speedup
        return spec.epochs * spec.steps_per_epoch * operations * costs.SECONDS_PER_OPERATION

    def estimate_memory(self, spec: TrialSpec, parameter_count: int) -> int:
        # Each task of a convolution sums into its own copy of the gradient.
        conv_size = sum(layer.parameter_count for layer in spec.layers if layer.kind == "conv")
        return costs.estimate_training_memory(spec, parameter_count) + 4 * MAX_TASKS * conv_size

    def create_engine(self, spec: TrialSpec, data: Dataset, device: str) -> Engine:
        from mnist_sweep.train.engines.compiled.engine import CompiledTrainer

        return SerialEngine(lambda spec, state: CompiledTrainer(spec, data, state))
