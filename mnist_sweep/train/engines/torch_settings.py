"""Applies a trial's settings to PyTorch's global state, and restores the caller's."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines import costs


@contextlib.contextmanager
def apply_torch_settings(spec: TrialSpec) -> Iterator[None]:
    # Each flag is set alone: `cudnn.flags` resets the flags that it is not given, and raises if
    # the caller has set an `fp32_precision`.
    backends: Any = torch.backends
    cuda_precision = "tf32" if spec.precision == "tf32" else "ieee"
    flags = [
        (backends.cudnn, "deterministic", True),
        (backends.cudnn, "benchmark", False),
        (backends.cuda.matmul, "fp32_precision", cuda_precision),
        (backends.cudnn.conv, "fp32_precision", cuda_precision),
        (backends.cudnn.rnn, "fp32_precision", cuda_precision),
        (backends.mkldnn.matmul, "fp32_precision", "ieee"),
        (backends.mkldnn.conv, "fp32_precision", "ieee"),
    ]
    with contextlib.ExitStack() as stack:
        for backend, name, value in flags:
            stack.callback(setattr, backend, name, getattr(backend, name))
            setattr(backend, name, value)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        is_long_step = costs.count_step_operations(spec) > costs.MIN_THREADED_OPERATIONS
        torch.set_num_threads((spec.threads or torch.get_num_threads()) if is_long_step else 1)
        # Adam's moments decay into denormals, which are slow. Torch's threads inherit this flag
        # when they start, so nothing that could start them runs outside this context.
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        yield
