"""Convolutions, as matrix products that read the image patches through tables of offsets."""

from mnist_sweep.train.engines.compiled.jit.memory import (
    Pointer,
    add_to_rows,
    broadcast_rows,
    create_zeros,
    load_column,
    load_offsets,
    load_row,
    load_rows,
    store,
    store_rows,
)
from mnist_sweep.train.engines.compiled.jit.target import LANES

BLOCK_DEPTH = 256  # rows of the right matrix whose panel stays in the L1 cache


def multiply(
    tile_rows: int,
    tile_vectors: int,
    left: Pointer,
    row_offsets: Pointer,
    row_count: int,
    depth_offsets: Pointer,
    depth: int,
    right: Pointer,
    bias: Pointer,
    outputs: Pointer,
    output_offsets: Pointer,
    column_count: int,
    width: int,
) -> None:
    """Compute `column_count` columns of `matrix @ right + bias`.

    `matrix[i, k]` is `left[row_offsets[i] + depth_offsets[k]]`. The rows of `right` are `width`
    apart, and row `i` of the result starts at `outputs[output_offsets[i]]`. `row_offsets` and
    `output_offsets` repeat their last entry up to a multiple of `tile_rows`.
    """
    for start in range(0, depth, BLOCK_DEPTH):
        for column in range(0, column_count, tile_vectors * LANES):
            for row in range(0, row_count, tile_rows):
                sources = load_offsets(row_offsets + row, tile_rows)
                total = create_zeros(tile_rows, tile_vectors)
                for k in range(start, min(start + BLOCK_DEPTH, depth)):
                    right_row = load_row(right + column + k * width, tile_vectors)
                    total += broadcast_rows(left + depth_offsets[k], sources) * right_row
                targets = load_offsets(output_offsets + row, tile_rows)
                if start:
                    total += load_rows(outputs + column, targets, tile_vectors)
                else:
                    total += load_row(bias + column, tile_vectors)
                store_rows(outputs + column, targets, total)


def backward_pooled(
    tile_rows: int,
    has_input_gradient: int,
    inputs: Pointer,
    input_gradients: Pointer,
    image_count: int,
    image_size: int,
    output_gradients: Pointer,
    patch_offsets: Pointer,
    position_count: int,
    channel_count: int,
    width: int,
    vector_offsets: Pointer,
    vector_count: int,
    weights: Pointer,
    weight_gradients: Pointer,
    active_offsets: Pointer,
    active_gradients: Pointer,
) -> None:
    """Add the gradients of a convolution with max-pooling, visiting only the nonzero maxima.

    `output_gradients` and `patch_offsets` are (image, position, width); the latter locates each
    maximum's patch in its image. The vectors at `vector_offsets` cover a patch, and `weights` and
    `weight_gradients` are (channel, vector, lane). The `active` buffers are scratch space.
    """
    for image in range(image_count):
        source, target = inputs + image * image_size, input_gradients + image * image_size
        for channel in range(channel_count):
            active_count = 0
            for position in range(image * position_count, (image + 1) * position_count):
                gradient = output_gradients[position * width + channel]
                active_offsets[active_count] = patch_offsets[position * width + channel]
                active_gradients[active_count] = gradient
                active_count += gradient != 0
            for vector in range(0, vector_count, tile_rows):
                offsets = load_offsets(vector_offsets + vector, tile_rows)
                start = (channel * vector_count + vector) * LANES
                total = load_column(weight_gradients + start, tile_rows)
                for index in range(active_count):
                    patch = load_rows(source + active_offsets[index], offsets, 1)
                    total += active_gradients[index] * patch
                store(weight_gradients + start, total)
                if has_input_gradient:
                    weight = load_column(weights + start, tile_rows)
                    for index in range(active_count):
                        address = target + active_offsets[index]
                        add_to_rows(address, offsets, active_gradients[index] * weight)
