"""Rough costs of trials on a GPU, from bandwidths and launch latencies. None has been measured.

The trials of a group overlap. So a trial costs what it adds to a large group, and the group also
takes at least the latency of its longest chain of kernels.
"""

from mnist_sweep.spec.optimizer import CustomOptimizerSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines import costs

# While this is False, `auto` selects neither CUDA nor its engines. Set it once `make test-gpu` has
# passed on a GPU, and the costs below have been fitted to `make bench PARTS=gpu`.
IS_VERIFIED = False

STARTUP_SECONDS = 5.0  # to import torch, create the context and load the kernels
LAYER_LATENCY_SECONDS = 1e-5  # for each layer and step
CUSTOM_MODEL_LAYER_COUNT = 20  # assumed, since its layers are unknown

TRITON_SECONDS_PER_OPERATION = 1.2e-13
TORCH_SECONDS_PER_OPERATION = 5e-13
GRAPH_STEP_SECONDS = 3e-5
EAGER_STEP_SECONDS = 8e-4  # spent on the host, so it overlaps with no other trial's


def estimate_triton_seconds(spec: TrialSpec) -> float:
    return _count_steps(spec) * costs.count_step_operations(spec) * TRITON_SECONDS_PER_OPERATION


def estimate_graph_seconds(spec: TrialSpec) -> float:
    if isinstance(spec.optimizer, CustomOptimizerSpec):  # its steps are never captured
        return estimate_eager_seconds(spec)
    return _estimate_torch_seconds(spec, GRAPH_STEP_SECONDS)


def estimate_eager_seconds(spec: TrialSpec) -> float:
    return _estimate_torch_seconds(spec, EAGER_STEP_SECONDS)


def estimate_latency(spec: TrialSpec) -> float:
    layer_count = len(spec.layers) or CUSTOM_MODEL_LAYER_COUNT
    return _count_steps(spec) * layer_count * LAYER_LATENCY_SECONDS


def _estimate_torch_seconds(spec: TrialSpec, overhead_seconds: float) -> float:
    kernel_seconds = costs.count_step_operations(spec) * TORCH_SECONDS_PER_OPERATION
    return _count_steps(spec) * (overhead_seconds + kernel_seconds)


def _count_steps(spec: TrialSpec) -> int:
    return spec.epochs * spec.steps_per_epoch
