"""Small specs and data sets for tests, built without Hydra."""

import functools

import numpy as np

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.published import read_sample
from mnist_sweep.spec.trial import TrialSpec

LINEAR = {"kind": "linear"}

load_sample = functools.cache(read_sample)


def mlp(*hidden, **options):
    return {"kind": "mlp", "depth": 0, "width": 1, "hidden": hidden, **options}


def cnn(**options):
    blocks = {"channels": [4, 6], "kernel": 3, "padding": 1, "pool_size": 2, "pool_stride": 2}
    return {"kind": "cnn", **blocks, "hidden": [12], **options}


def adam(**options):
    return {"kind": "adam", "lr": 0.001, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, **options}


def sgd(**options):
    return {"kind": "sgd", "lr": 0.01, **options}


def create_config(**changes):
    """The plain values of a small trial."""
    return {
        "dataset": {"kind": "mnist_5k"},
        "model": mlp(16),
        "optimizer": adam(),
        "lr": changes.get("optimizer", adam())["lr"],
        "lr_schedule": {"kind": "constant"},
        "normalization": {},
        "augmentation": {"kind": "none"},
        "batch_size": 16,
        "drop_last": False,
        "epochs": 2,
        "seed": 0,
        "val_fraction": 0.2,
        "track_test": False,
        "device": "cpu",
        "engine": "auto",
        "threads": 1,
        **changes,
    }


def create_spec(data, **changes):
    spec = TrialSpec.parse(create_config(**changes))
    return spec.bind_data(data.describe(spec.split_spec))


@functools.cache
def create_noise_dataset(
    shape=(1, 8, 8), class_count=3, density=0.2, train_count=90, test_count=23
):
    """Return random images, in which the fraction `density` of the pixels is nonzero."""
    generator, size = np.random.default_rng(0), (train_count + test_count, *shape)
    images = generator.integers(1, 256, size, np.uint8) * (generator.random(size) < density)
    labels = np.arange(train_count + test_count) % class_count
    return Dataset("noise", images, labels, tuple(map(str, range(class_count))), test_count)
