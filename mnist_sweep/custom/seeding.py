"""Seeds the global generators that user code may draw from: Python's, NumPy's and PyTorch's."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np

ACCELERATOR_TYPES = ("cuda", "mps")


def seed_generators(seed: int, device: str = "cpu") -> None:
    """Seed the host's generators, and that of `device` alone among the accelerators."""
    random.seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(1))
    if "torch" not in sys.modules:  # a metric function may not need it, and it is slow to import
        return
    import torch

    torch.default_generator.manual_seed(seed)
    if device.startswith(ACCELERATOR_TYPES):
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextlib.contextmanager
def fork_generators(seed: int, device: str = "cpu") -> Iterator[None]:
    """Call `seed_generators` on entry, and restore the generators' states on exit."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if "torch" in sys.modules:
            import torch

            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if device.startswith(ACCELERATOR_TYPES):
                backend = torch.get_device_module(device)
                stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
        seed_generators(seed, device)
        yield
