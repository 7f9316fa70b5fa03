"""Dropout, with the generator of `train/random.py`."""

import numpy as np

from mnist_sweep.train.engines.compiled.jit.compiler import inline
from mnist_sweep.train.engines.compiled.jit.memory import Pointer
from mnist_sweep.train.random import MULTIPLIERS


@inline
def _mix_bits(value: int) -> np.uint32:
    bits = np.uint32(value)  # Numba widens each result to 64 bits
    bits = np.uint32((bits ^ (bits >> 16)) * MULTIPLIERS[0])
    bits = np.uint32((bits ^ (bits >> 15)) * MULTIPLIERS[1])
    return np.uint32(bits ^ (bits >> 16))


def apply_dropout(
    values: Pointer,
    factors: Pointer,
    mixed_indices: Pointer,
    size: int,
    key: Pointer,
    threshold: int,
    scale: float,
) -> None:
    """Multiply each value in place by `scale` or 0, and store that factor."""
    step_key, min_bits = key[0], np.uint32(threshold)
    for index in range(size):
        is_kept = _mix_bits(mixed_indices[index] ^ step_key) >= min_bits
        factor = scale if is_kept else np.float32(0)
        factors[index] = factor
        values[index] *= factor
