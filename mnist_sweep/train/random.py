"""The counter-based random generator that all engines share.

A draw is a function of the seed, the step, a stream and an index, so a trial's dropout masks and
augmentations do not depend on its engine, its group or where it was interrupted.

- Dropout uses the layer's index in `spec.layers` as its stream. It keeps unit `u` of row `r` of a
  batch if the bits at index `r * width + u` are at least `get_dropout_threshold(probability)`.
- Augmentation uses `AUGMENTATION_STREAM`, and the indices `4 * r` to `4 * r + 3` for row `r`.

Kernels get the keys from `derive_keys`, and compute `mix_bits(mix_bits(index) ^ key)` themselves.
"""

import numpy as np
from numpy.typing import NDArray

AUGMENTATION_STREAM = 2**16  # above any layer index
MULTIPLIERS = 0x7FEB352D, 0x846CA68B  # of Chris Wellons's 32-bit hash, lowbias32

Bits = NDArray[np.uint32]


def mix_bits(values: Bits) -> Bits:
    values = (values ^ (values >> 16)) * np.uint32(MULTIPLIERS[0])
    values = (values ^ (values >> 15)) * np.uint32(MULTIPLIERS[1])
    values ^= values >> 16
    return values


def derive_keys(seed: int, stream: int, first_step: int, step_count: int) -> Bits:
    """Return a key for each of `step_count` steps, counted over the whole trial from 0."""
    (stream_key,) = np.random.SeedSequence([seed, stream]).generate_state(1)
    steps = (first_step + np.arange(step_count)).astype(np.uint32)
    return mix_bits(mix_bits(steps) + stream_key)


def draw_bits(keys: Bits, count: int) -> Bits:
    """Return the bits at the indices 0 to `count - 1`, shaped (key, index)."""
    return mix_bits(mix_bits(np.arange(count, dtype=np.uint32)) ^ keys[:, None])


def draw_uniform(keys: Bits, count: int) -> NDArray[np.float32]:
    """Return `draw_bits` as numbers from 0 to below 1."""
    return (draw_bits(keys, count) >> 8).astype(np.float32) * np.float32(2**-24)


def get_dropout_threshold(probability: float) -> int:
    return int(probability * 2**32)
