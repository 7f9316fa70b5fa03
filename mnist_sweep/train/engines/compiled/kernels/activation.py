"""The activation functions. Each works in place, and stores its derivative."""

import math
from collections.abc import Callable

from mnist_sweep.train.engines.compiled.jit.compiler import inline
from mnist_sweep.train.engines.compiled.jit.memory import Pointer, load, store
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.jit.tile import Tile, shift_to_exponent, where

MAX_EXPONENT = 30.0  # `exp` saturates here, so that products of derivatives do not become denormal
LOG2_E = 1 / math.log(2)
LN2_HIGH = 355 / 512  # exact in products with small integers
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDING_OFFSET = 1.5 * 2**23 + 127  # adding it leaves the biased, rounded value in the lowest bits
INVERSE_SQRT_2 = 1 / math.sqrt(2)
INVERSE_SQRT_2_PI = 1 / math.sqrt(2 * math.pi)
LEAKY_SLOPE = 0.01


@inline
def _decompose_exp(x: Tile) -> tuple[Tile, Tile]:
    """Return `power` and `fraction` such that `exp(x) = power * (1 + fraction)`. NaN propagates."""
    x = where(x > MAX_EXPONENT, MAX_EXPONENT, x)
    x = where(x < -MAX_EXPONENT, -MAX_EXPONENT, x)
    biased = x * LOG2_E + ROUNDING_OFFSET
    exponent = biased - ROUNDING_OFFSET
    r = x - exponent * LN2_HIGH - exponent * LN2_LOW
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    return shift_to_exponent(biased), r + r * r * series


@inline
def _exp(x: Tile) -> Tile:
    power, fraction = _decompose_exp(x)
    return power * fraction + power


def _create_kernel(function: Callable[[Tile], tuple[Tile, Tile]]) -> Callable[..., None]:
    """Return a kernel that applies `function`, which returns a value and its derivative."""
    evaluate = inline(function)

    def apply_activation(values: Pointer, derivatives: Pointer, size: int) -> None:
        for index in range(0, size, LANES):
            value, derivative = evaluate(load(values + index))
            store(values + index, value)
            store(derivatives + index, derivative)

    return apply_activation


@_create_kernel
def relu(x: Tile) -> tuple[Tile, Tile]:
    return where(x < 0, 0, x), where(x > 0, 1, 0)


@_create_kernel
def leaky_relu(x: Tile) -> tuple[Tile, Tile]:
    slope = where(x > 0, 1, LEAKY_SLOPE)
    return slope * x, slope


@_create_kernel
def tanh(x: Tile) -> tuple[Tile, Tile]:
    power, fraction = _decompose_exp(2 * x)
    expm1 = power * fraction + (power - 1)  # keeps its relative precision near 0
    value = expm1 / (expm1 + 2)
    return value, 1 - value * value


@_create_kernel
def sigmoid(x: Tile) -> tuple[Tile, Tile]:
    value = 1 / (1 + _exp(-x))
    return value, value * (1 - value)


@_create_kernel
def silu(x: Tile) -> tuple[Tile, Tile]:
    gate = 1 / (1 + _exp(-x))
    return x * gate, gate * (1 + x * (1 - gate))


@_create_kernel
def gelu(x: Tile) -> tuple[Tile, Tile]:
    # The error function by Abramowitz and Stegun's formula 7.1.26, whose error is below 1.5e-7.
    t = 1 / (1 + 0.3275911 * INVERSE_SQRT_2 * abs(x))
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    series = t * (0.254829592 + t * (-0.284496736 + t * series))
    gaussian = _exp(-0.5 * x * x)
    tail = 0.5 * series * gaussian
    probability = where(x < 0, tail, 1 - tail)
    return x * probability, probability + x * gaussian * INVERSE_SQRT_2_PI
