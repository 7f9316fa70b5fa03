"""Batch normalization of a (row, width) matrix, whose rows are divided into chunks.

`statistics` is (5, width): the mean, the inverse standard deviation, the latter times the weight,
and the two coefficients of the input gradient.
"""

from mnist_sweep.train.engines.compiled.jit.memory import Pointer, create_zeros, load, store
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.jit.tile import sqrt, where
from mnist_sweep.train.engines.compiled.kernels.bias import BLOCK_ROWS


def sum_deviations(
    left: Pointer,
    left_center: Pointer,
    right: Pointer,
    right_center: Pointer,
    row_count: int,
    width: int,
    sums: Pointer,
) -> None:
    """Store the column sums of `left - left_center`, then those of its products with `right`'s."""
    for start in range(0, row_count, BLOCK_ROWS):
        for column in range(0, width, LANES):
            total = product_total = create_zeros(1, 1)
            for row in range(start, min(start + BLOCK_ROWS, row_count)):
                index = row * width + column
                deviation = load(left + index) - load(left_center + column)
                total += deviation
                product_total += deviation * (load(right + index) - load(right_center + column))
            if start:
                total += load(sums + column)
                product_total += load(sums + width + column)
            store(sums + column, total)
            store(sums + width + column, product_total)


def merge_statistics(
    inputs: Pointer,
    sums: Pointer,
    row_counts: Pointer,
    chunk_count: int,
    width: int,
    weights: Pointer,
    statistics: Pointer,
    running: Pointer,
    momentum: float,
    eps: float,
) -> None:
    """Combine the chunks' sums around their first rows; update the running mean and variance."""
    for column in range(0, width, LANES):
        mean = squares = create_zeros(1, 1)
        count = 0
        for chunk in range(chunk_count):  # the parallel variance algorithm of Chan et al.
            chunk_sums, chunk_rows = sums + (2 * chunk * width + column), row_counts[chunk]
            offset = load(chunk_sums) / chunk_rows
            difference = load(inputs + (count * width + column)) + offset - mean
            share = chunk_rows / (count + chunk_rows)
            squares += load(chunk_sums + width) - load(chunk_sums) * offset
            squares += difference * (count * share) * difference
            mean += difference * share
            count += chunk_rows
        squares = where(squares < 0, 0, squares)
        inverse_std = 1 / sqrt(squares / count + eps)
        store(statistics + column, mean)
        store(statistics + width + column, inverse_std)
        store(statistics + 2 * width + column, inverse_std * load(weights + column))
        means, variances = running + column, running + width + column
        store(means, (1 - momentum) * load(means) + momentum * mean)
        store(variances, (1 - momentum) * load(variances) + momentum * squares / (count - 1))


def forward(
    inputs: Pointer,
    outputs: Pointer,
    row_count: int,
    width: int,
    statistics: Pointer,
    bias: Pointer,
) -> None:
    means, scales = statistics, statistics + 2 * width
    for row in range(row_count):
        for column in range(0, width, LANES):
            index = row * width + column
            deviation = load(inputs + index) - load(means + column)
            store(outputs + index, deviation * load(scales + column) + load(bias + column))


def merge_gradients(
    sums: Pointer,
    chunk_count: int,
    row_count: int,
    width: int,
    statistics: Pointer,
    gradients: Pointer,
) -> None:
    """Store the gradients of the weight and the bias, and the coefficients for `backward`."""
    for column in range(0, width, LANES):
        total = product_total = create_zeros(1, 1)
        for chunk in range(chunk_count):
            total += load(sums + (2 * chunk * width + column))
            product_total += load(sums + ((2 * chunk + 1) * width + column))
        inverse_std = load(statistics + width + column)
        weight_gradient = product_total * inverse_std
        store(gradients + column, weight_gradient)
        store(gradients + width + column, total)
        store(statistics + 3 * width + column, total / row_count)
        store(statistics + 4 * width + column, weight_gradient * inverse_std / row_count)


def backward(
    inputs: Pointer, gradients: Pointer, row_count: int, width: int, statistics: Pointer
) -> None:
    """Turn the output gradients into the input gradients, in place."""
    means, scales = statistics, statistics + 2 * width
    intercepts, slopes = statistics + 3 * width, statistics + 4 * width
    for row in range(row_count):
        for column in range(0, width, LANES):
            index = row * width + column
            deviation = load(inputs + index) - load(means + column)
            projection = load(intercepts + column) + deviation * load(slopes + column)
            store(gradients + index, (load(gradients + index) - projection) * load(scales + column))
