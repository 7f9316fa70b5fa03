"""Simulated trials with a known true accuracy, whose noise resembles that of real ones."""

import functools

import numpy as np
from scipy.special import ndtri

from mnist_sweep.analysis.intervals import Sample

# A trial is correct on an image if a standard normal variable is below its setting's threshold.
# These are the shares of that variable's variance.
IMAGE_SHARE = 0.85  # an image's difficulty for every setting
IMAGE_SETTING_SHARE = 0.03  # an image suits one setting; more seeds do not average this out


def simulate_correctness(rng, accuracies, seed_count, image_count, seed_deviation=0.015):
    """Return (setting, seed, image). `seed_deviation` shifts whole trials; it may be a list."""
    setting_count = len(accuracies)
    seed_deviation = np.reshape(seed_deviation, (-1, 1, 1))
    residual_deviation = np.sqrt(1 - IMAGE_SHARE - IMAGE_SETTING_SHARE - seed_deviation**2)
    shared = IMAGE_SHARE**0.5 * rng.standard_normal(image_count)
    shared = shared + IMAGE_SETTING_SHARE**0.5 * rng.standard_normal(
        (setting_count, 1, image_count)
    )
    thresholds = ndtri(accuracies)[:, None, None] - shared
    shifts = seed_deviation * rng.standard_normal((setting_count, seed_count, 1))
    windows = np.lib.stride_tricks.sliding_window_view(_create_noise(), image_count)
    starts = rng.choice(len(windows), (setting_count, seed_count), replace=False)
    residuals = windows[starts] * residual_deviation.astype(np.float32) + shifts.astype(np.float32)
    return residuals < thresholds.astype(np.float32)


@functools.cache
def _create_noise():
    """Each trial takes a window of this sequence, which costs far less than fresh numbers."""
    return np.random.default_rng(1).standard_normal(1_000_000, np.float32)


def create_sample(values, first_seed=0):
    """Return the sample of a setting whose per-image values are `values`, as (seed, image)."""
    fold_scores = {
        first_seed + row: [mean] for row, mean in enumerate(values.mean(axis=1).tolist())
    }
    return Sample(fold_scores, lambda seed: values[seed - first_seed], 1 / values.shape[1])
