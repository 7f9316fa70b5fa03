"""Describes the Triton engine without importing Triton or torch."""

import functools
import importlib.util
import os
import shutil
import sysconfig
from collections.abc import Hashable
from pathlib import Path

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.network import LinearSpec, MlpSpec
from mnist_sweep.spec.optimizer import AdamSpec, SgdSpec
from mnist_sweep.spec.training import CrossEntropySpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train import cuda_driver
from mnist_sweep.train.engines import gpu_costs
from mnist_sweep.train.engines.base import Engine

MIN_CAPABILITY = 8  # the first with tensor cores for TF32 and bfloat16
MIN_ADAM_EPS = 1e-12  # the square root flushes denormals to zero, which a smaller one would expose
MAX_CLASS_COUNT = 256  # the loss kernel holds a row's logits in registers
MAX_VALUE_COUNT = 2**28  # of a trial's parameters, or its activations: offsets have 32 bits
MAX_LAYER_SIZE = 2**21  # of a batch or a layer: a grid axis has 65,535 blocks at most


class TritonFactory:
    name = "triton"
    module = "mnist_sweep.train.engines.triton.engine"

    def supports(self, spec: TrialSpec, device: str) -> bool:
        if spec.engine != self.name and not gpu_costs.IS_VERIFIED:
            return False
        return has_kernels(spec) and _can_launch(spec, device) and _fits_offsets(spec)

    def get_group_key(self, spec: TrialSpec, device: str) -> Hashable | None:
        return self.name  # the engine stacks the trials of each shape itself

    def estimate_seconds(self, spec: TrialSpec, device: str) -> float:
        return gpu_costs.estimate_triton_seconds(spec)

    def estimate_memory(self, spec: TrialSpec, parameter_count: int) -> int:
        # Padding adds up to 31 units to each layer, and 63 rows to a batch.
        shapes = [layer.weight_shape for layer in spec.layers if layer.kind == "dense"]
        padded_count = sum((units + 31) * (inputs + 32) for units, inputs in shapes)
        row_count = min(spec.batch_size, spec.info.train_count) + 63
        activation_count = 2 * row_count * sum(units + 31 for units, _ in shapes)
        logit_count = max(spec.info.val_count, spec.info.test_count) * (shapes[-1][0] + 1)
        table_count = 2 * spec.info.train_count + spec.steps_per_epoch * (4 + len(shapes))
        state_count = padded_count * (1 + spec.optimizer.moment_count)
        return 4 * (state_count + activation_count + logit_count + table_count)

    def create_engine(self, spec: TrialSpec, data: Dataset, device: str) -> Engine:
        from mnist_sweep.train.engines.triton.engine import TritonEngine

        return TritonEngine(data, device)


def has_kernels(spec: TrialSpec) -> bool:
    model, optimizer = spec.model, spec.optimizer
    is_mlp = isinstance(model, MlpSpec) and not (model.widths and model.batch_norm)
    is_adam = isinstance(optimizer, AdamSpec) and optimizer.eps >= MIN_ADAM_EPS
    return (
        (is_mlp or isinstance(model, LinearSpec))
        and (is_adam or isinstance(optimizer, SgdSpec))
        and isinstance(spec.loss, CrossEntropySpec)
        and spec.augmentation.kind == "none"
        and spec.gradient_clip is None  # its norm needs the gradient, which is never stored
    )


def _fits_offsets(spec: TrialSpec) -> bool:
    if spec.data is None:
        return True
    batch_size = min(spec.batch_size, spec.info.train_count)
    max_width = max(layer.output_size for layer in spec.layers)
    return (
        len(spec.info.classes) <= MAX_CLASS_COUNT
        and max(batch_size, max_width) <= MAX_LAYER_SIZE
        and max(spec.parameter_count, (batch_size + 63) * max_width) <= MAX_VALUE_COUNT
    )


def _can_launch(spec: TrialSpec, device: str) -> bool:
    if not _is_installed():
        return False
    if os.environ.get("TRITON_INTERPRET") == "1":  # far too slow for `engine=auto`
        return device == "cpu" and spec.engine == "triton"
    if not device.startswith("cuda") or cuda_driver.read_torch_build()["hip"]:
        return False
    # With no GPU here, the trial is bound for a Ray node, which asks again.
    capabilities = cuda_driver.list_capabilities()
    return all(capability >= MIN_CAPABILITY for capability in capabilities) and _has_compiler()


@functools.cache
def _is_installed() -> bool:
    return importlib.util.find_spec("triton") is not None


@functools.cache
def _has_compiler() -> bool:
    """Triton builds a Python extension on its first launch."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return bool(compiler) and Path(sysconfig.get_path("include"), "Python.h").exists()
