"""An Adam grid in JAX, with a process for each core. An MLP's epoch is one compiled `scan`.

usage: python -m benchmarks.peers.jax_grid root=DATA epochs=5 lr=1e-3,3e-3 [seed=0,1]
       [model=mlp|cnn] [activation=relu] [dropout=0]
"""

import itertools
import multiprocessing
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.peers.mnist import MEAN, STD, TRAIN_COUNT


class Options(NamedTuple):
    root: str
    epochs: int
    model: str
    activation: str
    dropout: float


def read_split(options: Options, name: str) -> tuple[np.ndarray, np.ndarray]:
    directory = Path(options.root, "MNIST", "raw")
    pixels = np.fromfile(directory / f"{name}-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(directory / f"{name}-labels-idx1-ubyte", np.uint8, offset=8)
    images = np.subtract(pixels, 255 * MEAN, dtype=np.float32)
    images /= 255 * STD
    shape = (28, 28, 1) if options.model == "cnn" else (784,)
    return images.reshape(-1, *shape), labels.astype(np.int32)


def train_on_core(core: int, trials: list[tuple[float, int]], options: Options) -> None:
    os.sched_setaffinity(0, [core])  # before JAX's import, so that XLA starts no further threads
    from benchmarks.peers.jax_models import run_trials

    images, labels = read_split(options, "train")
    train = images[:TRAIN_COUNT], labels[:TRAIN_COUNT]
    val = images[TRAIN_COUNT:], labels[TRAIN_COUNT:]
    run_trials(trials, train, val, read_split(options, "t10k"), options)


def main(root, epochs, lr, seed="0", model="mlp", activation="relu", dropout="0") -> None:
    options = Options(root, int(epochs), model, activation, float(dropout))
    trials = list(itertools.product(map(float, lr.split(",")), map(int, seed.split(","))))
    cores = sorted(os.sched_getaffinity(0))[: len(trials)]
    jobs = [(core, trials[index :: len(cores)], options) for index, core in enumerate(cores)]
    with multiprocessing.get_context("fork").Pool(len(cores), maxtasksperchild=1) as pool:
        pool.starmap(train_on_core, jobs, chunksize=1)


if __name__ == "__main__":
    main(**dict(argument.split("=", 1) for argument in sys.argv[1:]))
