"""Adds a bias to the rows of a matrix, and computes its gradient."""

from mnist_sweep.train.engines.compiled.jit.memory import Pointer, create_zeros, load, store
from mnist_sweep.train.engines.compiled.jit.target import LANES

BLOCK_ROWS = 64  # a block stays in the L1 cache, and summing by blocks limits the rounding error


def add_bias(values: Pointer, bias: Pointer, row_count: int, width: int) -> None:
    for row in range(row_count):
        for column in range(0, width, LANES):
            address = values + (row * width + column)
            store(address, load(address) + load(bias + column))


def sum_rows(values: Pointer, sums: Pointer, row_count: int, width: int) -> None:
    for start in range(0, row_count, BLOCK_ROWS):
        for column in range(0, width, LANES):
            total = create_zeros(1, 1)
            for row in range(start, min(start + BLOCK_ROWS, row_count)):
                total += load(values + (row * width + column))
            if start:
                total += load(sums + column)
            store(sums + column, total)
