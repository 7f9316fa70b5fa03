"""Times an epoch of an Adam grid in JAX: `vmap` over the trials, around a `scan` over the steps.

usage: python -m benchmarks.gpu.jax_vmap TRIAL_COUNT REPEAT_COUNT OUTPUT_FILE
The batch orders are on the device beforehand, and the short last batch is dropped.
"""

import itertools
import json
import sys
import time
from pathlib import Path

import jax
import numpy as np
import optax

from benchmarks.peers.mnist import BATCH_SIZE, MEAN, STD, TRAIN_COUNT
from mnist_sweep.data.published import get_data_directory

WIDTHS = (784, 128, 64, 10)
MATMUL_PRECISIONS = {"float32": "highest", "tf32": "default"}


def read_mnist():
    directory = get_data_directory() / "MNIST/raw"
    pixels = np.fromfile(directory / "train-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(directory / "train-labels-idx1-ubyte", np.uint8, offset=8)
    return jax.device_put((pixels.reshape(len(labels), -1), labels.astype(np.int32)))


def compute_loss(layers, pixels, labels):
    values = (pixels / 255 - MEAN) / STD
    for weight, bias in layers[:-1]:
        values = jax.nn.relu(values @ weight + bias)
    weight, bias = layers[-1]
    return optax.softmax_cross_entropy_with_integer_labels(values @ weight + bias, labels).mean()


def train_epoch(state, learning_rate, batches, images, labels):
    def take_step(state, indices):
        layers, moments = state
        gradients = jax.grad(compute_loss)(layers, images[indices], labels[indices])
        updates, moments = optax.adam(learning_rate).update(gradients, moments)
        return (optax.apply_updates(layers, updates), moments), None

    return jax.lax.scan(take_step, state, batches, unroll=4)[0]


def time_epochs(trial_count, repeat_count):
    generator = np.random.default_rng(0)

    def draw_parameter(fan_in, *shape):
        return generator.uniform(-1, 1, (trial_count, *shape)).astype(np.float32) / fan_in**0.5

    layers = [
        (draw_parameter(fan_in, fan_in, width), draw_parameter(fan_in, width))
        for fan_in, width in itertools.pairwise(WIDTHS)
    ]
    state = jax.device_put((layers, jax.vmap(optax.adam(1).init)(layers)))
    orders = [
        generator.permutation(TRAIN_COUNT)[TRAIN_COUNT % BATCH_SIZE :] for _ in range(trial_count)
    ]
    batches = np.reshape(orders, (trial_count, -1, BATCH_SIZE))
    arguments = *jax.device_put((np.full(trial_count, 1e-3), batches)), *read_mnist()
    train = jax.jit(jax.vmap(train_epoch, (0, 0, 0, None, None)), donate_argnums=0)
    durations = []
    for _ in range(1 + repeat_count):
        start_time = time.perf_counter()
        state = jax.block_until_ready(train(state, *arguments))
        durations.append(time.perf_counter() - start_time)
    return durations[1:]  # the first compiles


if __name__ == "__main__":
    if jax.default_backend() != "gpu":
        sys.exit("JAX finds no GPU: pip install 'jax[cuda13]'")
    seconds = {}
    for precision, name in MATMUL_PRECISIONS.items():
        with jax.default_matmul_precision(name):
            seconds[precision] = time_epochs(int(sys.argv[1]), int(sys.argv[2]))
    Path(sys.argv[3]).write_text(json.dumps(seconds))
