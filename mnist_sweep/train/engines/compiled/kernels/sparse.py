"""A first dense layer that skips the zero pixels of its images.

Row `i` of a sparse matrix has `counts[i]` entries from `entries[i * stride]` on, and an entry is
`column << 8 | pixel`. A normalized pixel is `pixel * scale + shift`. Each call handles one panel
of `vector_count` vectors of outputs, whose weights are a (pixel + 1, output) matrix with the bias
in its last row.
"""

import numpy as np

from mnist_sweep.train.engines.compiled.jit.memory import (
    MASK_BITS,
    Pointer,
    create_zeros,
    find_lowest_bit,
    load_nonzero_mask,
    load_row,
    store,
)
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.kernels.optimizer import update_block


def compress(
    pixels: Pointer,
    image_count: int,
    pixel_count: int,
    image_entries: Pointer,
    image_counts: Pointer,
    pixel_entries: Pointer,
    pixel_counts: Pointer,
    pixel_stride: int,
) -> None:
    """Build the sparse (image, pixel) matrix of a batch, and its transpose."""
    for pixel in range(pixel_count):
        pixel_counts[pixel] = 0
    for image in range(image_count):
        source, entries = pixels + image * pixel_count, image_entries + image * pixel_count
        count = 0
        for start in range(0, pixel_count, MASK_BITS):
            mask = load_nonzero_mask(source + start)
            if pixel_count - start < MASK_BITS:
                mask &= (1 << (pixel_count - start)) - 1
            while mask:
                pixel = start + find_lowest_bit(mask)
                value, position = source[pixel], pixel_counts[pixel]
                entries[count] = pixel << 8 | value
                pixel_entries[pixel * pixel_stride + position] = image << 8 | value
                pixel_counts[pixel] = position + 1
                count += 1
                mask &= mask - 1
        image_counts[image] = count


def forward(
    vector_count: int,
    entries: Pointer,
    counts: Pointer,
    image_count: int,
    pixel_count: int,
    scale: float,
    shift: float,
    weights: Pointer,
    outputs: Pointer,
    output_stride: int,
) -> None:
    width = vector_count * LANES
    column_sums = create_zeros(1, vector_count)
    for pixel in range(pixel_count):
        column_sums += load_row(weights + pixel * width, vector_count)
    blank_output = shift * column_sums + load_row(weights + pixel_count * width, vector_count)
    for image in range(image_count):
        total = create_zeros(1, vector_count)
        for index in range(counts[image]):
            entry = entries[image * pixel_count + index]
            row = load_row(weights + (entry >> 8) * width, vector_count)
            total += np.int32(entry & 255) * row
        store(outputs + image * output_stride, scale * total + blank_output)


def backward(
    vector_count: int,
    entries: Pointer,
    counts: Pointer,
    entry_stride: int,
    image_count: int,
    pixel_count: int,
    scale: float,
    shift: float,
    output_gradients: Pointer,
    output_stride: int,
    panel: Pointer,
    gradients: Pointer,
    applies_update: int,
    weights: Pointer,
    state_stride: int,
    step: Pointer,
) -> None:
    """Compute the weight gradient. If `applies_update`, apply each row at once, and keep none."""
    width = vector_count * LANES
    bias_gradient = create_zeros(1, vector_count)
    for image in range(image_count):
        row = load_row(output_gradients + image * output_stride, vector_count)
        store(panel + image * width, row)  # a contiguous copy uses all sets of the L1 cache
        bias_gradient += row
    for pixel in range(pixel_count + 1):
        gradient = bias_gradient
        if pixel < pixel_count:
            total = create_zeros(1, vector_count)
            for index in range(counts[pixel]):
                entry = entries[pixel * entry_stride + index]
                row = load_row(panel + (entry >> 8) * width, vector_count)
                total += np.int32(entry & 255) * row
            gradient = scale * total + shift * bias_gradient
        if applies_update:
            store(gradients, gradient)
            update_block(weights + pixel * width, state_stride, gradients, width, step)
        else:
            store(gradients + pixel * width, gradient)
