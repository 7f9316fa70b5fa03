"""Fingerprints, normalization constants, and the published data sets."""

import dataclasses

import numpy as np
import pytest

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.load import load_dataset
from mnist_sweep.spec.dataset import DatasetSpec, SplitSpec

IMAGES = np.random.default_rng(0).integers(0, 5, (60, 3, 4, 4), np.uint8) * 50
NOISE = Dataset("noise", IMAGES, np.arange(60) % 3, ("a", "b", "c"), test_count=10)


def test_the_sample_keeps_the_fingerprint_and_split_of_stored_sweeps():
    data = load_dataset(DatasetSpec("mnist_5k"))
    split = data.split(SplitSpec(0.1))
    assert data.describe(SplitSpec(0.1)).split_id == ("e941677e2034ef45", 400)
    assert split.val[:5].tolist() == [10, 14, 27, 42, 43]
    class_counts = [set(np.bincount(data.labels[indices])) for indices in vars(split).values()]
    assert class_counts == [{360}, {40}, {100}]


def test_constants_are_measured_on_the_training_images_only():
    info = NOISE.describe(SplitSpec(0.5))
    pixels = IMAGES[NOISE.split(SplitSpec(0.5)).train] / 255
    assert info.mean == pytest.approx(pixels.mean(axis=(0, 2, 3)), abs=5e-5)
    assert info.std == pytest.approx(pixels.std(axis=(0, 2, 3)), abs=5e-5)
    assert info.density == pytest.approx(0.8, abs=0.02)


def test_blank_images_get_a_std_of_one():
    blank = dataclasses.replace(NOISE, images=IMAGES * 0)
    assert blank.describe(SplitSpec(0)).std == (1, 1, 1)


def test_the_fingerprint_depends_on_pixels_labels_and_splits_but_not_on_names():
    changes = [{}, {"images": IMAGES ^ 1}, {"labels": NOISE.labels[::-1]}, {"test_count": 5}]
    assert len({dataclasses.replace(NOISE, **change).fingerprint for change in changes}) == 4
    assert dataclasses.replace(NOISE, name="other").fingerprint == NOISE.fingerprint


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "shape", "first_labels"),
    [
        pytest.param(name, *expected, marks=pytest.mark.needs_data(name))
        for name, *expected in [
            ("mnist", (70_000, 1, 28, 28), [5, 0, 4, 1]),
            ("fashion_mnist", (70_000, 1, 28, 28), [9, 0, 0, 3]),
            ("cifar10", (60_000, 3, 32, 32), [6, 9, 9, 4]),
        ]
    ],
)
def test_a_published_data_set_has_its_standard_test_set_and_constants(name, shape, first_labels):
    data = load_dataset(DatasetSpec(name))
    assert (data.images.shape, data.labels[:4].tolist()) == (shape, first_labels)
    info = dataclasses.replace(data, published_statistics=None).describe(SplitSpec(0))
    assert (info.test_count, (info.mean, info.std)) == (10_000, data.published_statistics)
    assert not data.describe(SplitSpec(0.1)).is_deduplicated
