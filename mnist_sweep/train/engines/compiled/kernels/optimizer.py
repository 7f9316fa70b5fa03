"""The update rules. A parameter's weights and its two moments are `stride` elements apart."""

from mnist_sweep.train.engines.compiled.jit.compiler import inline
from mnist_sweep.train.engines.compiled.jit.memory import Pointer, load, store
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.jit.tile import Tile, sqrt, where

MIN_MAGNITUDE = 1e-30  # a smaller value becomes 0, before it decays into a slow denormal


@inline
def _flush(tile: Tile) -> Tile:
    return where(abs(tile) < MIN_MAGNITUDE, 0, tile)


@inline
def update_block(
    weights: Pointer, stride: int, gradients: Pointer, size: int, step: Pointer
) -> None:
    """Apply `size` gradients. `step` points to the fields of `optimizer.StepSettings`."""
    gradient_scale, learning_rate, eps, decay_factor = step[0], step[1], step[2], step[3]
    weight_decay, beta1, beta2, gain1, gain2 = step[4], step[5], step[6], step[7], step[8]
    is_adam, is_rmsprop, is_nesterov = step[9] != 0, step[10] != 0, step[11] != 0
    first_moments, second_moments = weights + stride, weights + 2 * stride
    for index in range(0, size, LANES):
        weight = load(weights + index)
        gradient = gradient_scale * load(gradients + index) + weight_decay * weight
        if is_adam:
            mean = _flush(beta1 * load(first_moments + index) + gain1 * gradient)
            square = _flush(beta2 * load(second_moments + index) + gain2 * gradient * gradient)
            store(first_moments + index, mean)
            store(second_moments + index, square)
            direction = mean / (sqrt(square) + eps)
        elif is_rmsprop:
            square = _flush(beta2 * load(first_moments + index) + gain2 * gradient * gradient)
            direction = gradient / (sqrt(square) + eps)
            direction = _flush(beta1 * load(second_moments + index) + direction)
            store(first_moments + index, square)
            store(second_moments + index, direction)
        elif beta1 != 0:
            velocity = _flush(beta1 * load(first_moments + index) + gradient)
            store(first_moments + index, velocity)
            direction = gradient + beta1 * velocity if is_nesterov else velocity
        else:
            direction = gradient
        store(weights + index, _flush(decay_factor * weight - learning_rate * direction))


def update(weights: Pointer, stride: int, gradients: Pointer, size: int, step: Pointer) -> None:
    update_block(weights, stride, gradients, size, step)
