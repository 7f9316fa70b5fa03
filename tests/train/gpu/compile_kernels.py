"""Compiles the kernels that the Triton engine launches, for a GPU that need not be present.

usage: python -m tests.train.gpu.compile_kernels CAPABILITY PRECISION
Prints a line of JSON for each distinct kernel.
"""

import json
import re
import sys
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.triton.engine import TritonEngine
from mnist_sweep.train.schedule import compute_learning_rates
from tests.specs import adam, create_noise_dataset, create_spec, mlp, sgd


def compile_kernels(capability, precision):
    target = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: target,
        )
    )
    kernels = {}

    def compile_launch(function, grid):
        def compile_kernel(*arguments, **options):
            kernel = function.warmup(*arguments, grid=grid, **options)
            kernels[kernel.hash] = kernel

        return compile_kernel

    triton.JITFunction.__getitem__ = compile_launch
    data = create_noise_dataset()
    indices = data.split(create_spec(data).split_spec).train
    engine = TritonEngine(data, "cpu")
    for model, optimizer, batch_size in [
        (mlp(128, 64), adam(), 64),
        (mlp(1, 77, activation="gelu", dropout=0.5), sgd(), 70),
    ]:
        spec = create_spec(
            data, model=model, optimizer=optimizer, batch_size=batch_size, precision=precision
        )
        engine.add_trial(spec, TrainingState(create_initial_weights(spec)))
        engine.train_epoch({spec.id: EpochInputs(indices, compute_learning_rates(spec, 1), 0)})
        engine.compute_logits([spec.id], indices[:1])
    return list(kernels.values())


if __name__ == "__main__":
    for kernel in compile_kernels(int(sys.argv[1]), sys.argv[2]):
        description = {
            "name": kernel.name,
            "shared_bytes": kernel.metadata.shared,
            "uses_tensor_cores": "mma" in kernel.asm["ptx"],
            "scalar_store_count": len(re.findall(r"st\.global\.[bf]32", kernel.asm["ptx"])),
        }
        print(json.dumps(description))
