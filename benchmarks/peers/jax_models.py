"""The benchmarks' networks in JAX, and the training of one trial."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from benchmarks.peers.mnist import BATCH_SIZE, TRAIN_COUNT, print_result

WEIGHT_SHAPES = {
    "mlp": list(itertools.pairwise((784, 128, 64, 10))),
    "cnn": [(3, 3, 1, 16), (3, 3, 16, 32), (32 * 7 * 7, 120), (120, 10)],
}
EVALUATION_BATCH_SIZE = 500


def create_layers(model: str, generator: np.random.Generator) -> list[list[np.ndarray]]:
    layers = []
    for shape in WEIGHT_SHAPES[model]:
        bound = math.prod(shape[:-1]) ** -0.5
        arrays = (generator.uniform(-bound, bound, size) for size in (shape, shape[-1]))
        layers.append([array.astype(np.float32) for array in arrays])
    return layers


def max_pool(values):
    """Pool 3 x 3 windows with stride 2. On a CPU, `reduce_window` makes a step twice as slow."""
    side = values.shape[1]
    padded = jnp.pad(values, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    taps = [
        lax.slice(
            padded, (0, y, x, 0), (len(values), y + side, x + side, values.shape[3]), (1, 2, 2, 1)
        )
        for y, x in itertools.product(range(3), repeat=2)
    ]
    return functools.reduce(jnp.maximum, taps)


def compute_logits(layers, values, activation, dropout=0.0, key=None):
    activate = getattr(jax.nn, activation)
    for index, (weight, bias) in enumerate(layers[:-1]):
        if weight.ndim == 4:
            layout = "NHWC", "HWIO", "NHWC"
            values = lax.conv_general_dilated(values, weight, (1, 1), "SAME", None, None, layout)
            values = activate(max_pool(values) + bias)
            continue
        values = activate(values.reshape(len(values), -1) @ weight + bias)
        if dropout:
            mask = jax.random.bernoulli(jax.random.fold_in(key, index), 1 - dropout, values.shape)
            values = values * mask / (1 - dropout)
    weight, bias = layers[-1]
    return values @ weight + bias


@functools.partial(jax.jit, static_argnames="options")
def count_correct(layers, images, labels, options):
    return (compute_logits(layers, images, options.activation).argmax(axis=1) == labels).sum()


def compute_accuracy(layers, batches, options) -> float:
    correct_count = sum(count_correct(layers, *batch, options) for batch in batches)
    return int(correct_count) / sum(len(labels) for _, labels in batches)


@functools.partial(jax.jit, static_argnames="options")
def take_step(state, indices, lr, images, labels, options):
    layers, optimizer_state = state
    key = jax.random.fold_in(jax.random.key(0), optimizer_state[0].count)

    def compute_loss(layers):
        logits = compute_logits(layers, images[indices], options.activation, options.dropout, key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[indices]).mean()

    updates, optimizer_state = optax.adam(lr).update(
        jax.grad(compute_loss)(layers), optimizer_state
    )
    return optax.apply_updates(layers, updates), optimizer_state


@functools.partial(jax.jit, static_argnames="options")
def scan_steps(state, batches, lr, images, labels, options):
    def scan_step(state, indices):
        return take_step(state, indices, lr, images, labels, options), None

    return lax.scan(scan_step, state, batches)[0]


def loop_steps(state, batches, *arguments):
    """Call each step from Python, because XLA's CPU convolutions are slower inside `scan`."""
    for indices in batches:
        state = take_step(state, indices, *arguments)
    return state


def split_batches(images, labels):
    batch_count = len(labels) // EVALUATION_BATCH_SIZE
    return list(zip(np.split(images, batch_count), np.split(labels, batch_count), strict=True))


def run_trials(trials, train, val, test, options) -> None:
    train, val, test = jax.device_put([train, split_batches(*val), split_batches(*test)])
    train_epoch = loop_steps if options.model == "cnn" else scan_steps
    for lr, seed in trials:
        generator = np.random.default_rng(seed)
        layers = jax.device_put(create_layers(options.model, generator))
        state = layers, optax.adam(lr).init(layers)
        for _ in range(options.epochs):
            # Batches of one size need one compilation, so the last, partial batch is dropped.
            order = generator.permutation(TRAIN_COUNT)[TRAIN_COUNT % BATCH_SIZE :]
            state = train_epoch(state, order.reshape(-1, BATCH_SIZE), lr, *train, options)
            val_acc = compute_accuracy(state[0], val, options)
        print_result(val_acc, compute_accuracy(state[0], test, options))
