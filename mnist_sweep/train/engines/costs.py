"""Rough costs of a trial on a CPU, from which each factory derives its estimates.

An operation is one parameter's share of the forward and backward passes at one position of one
image: about three multiply-adds.
"""

from mnist_sweep.spec.network import Layer
from mnist_sweep.spec.trial import TrialSpec

SECONDS_PER_OPERATION = 6e-11  # on one thread
UPDATE_OPERATIONS = 12  # for each parameter and step
CUSTOM_MODEL_OPERATIONS = 1e7  # assumed for each image, since its layers are unknown
MIN_THREADED_OPERATIONS = 2e7  # in one step; a shorter one ends before other threads wake
THREAD_SCALING = 0.8  # two threads are at best 1.7 times as fast as one


def count_layer_operations(layer: Layer) -> int:
    """Return the operations for one image."""
    return layer.parameter_count * layer.output_size // layer.shape[0]


def count_step_operations(spec: TrialSpec) -> float:
    batch_size = min(spec.batch_size, spec.info.train_count)
    image_operations = sum(map(count_layer_operations, spec.layers)) or CUSTOM_MODEL_OPERATIONS
    return image_operations * batch_size + UPDATE_OPERATIONS * spec.parameter_count


def estimate_speedup(thread_count: int) -> float:
    return float(thread_count**THREAD_SCALING)


def estimate_training_memory(spec: TrialSpec, parameter_count: int) -> int:
    """Return the bytes for the state, its copies at a checkpoint, gradients and activations."""
    state_size = parameter_count * (1 + spec.optimizer.moment_count)
    batch_size = min(spec.batch_size, spec.info.train_count)
    activation_size = sum(layer.output_size for layer in spec.layers) * batch_size
    return 4 * (4 * state_size + parameter_count + 3 * activation_size)
