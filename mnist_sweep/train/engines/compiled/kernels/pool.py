"""Max-pooling over (image, position, width) tensors."""

from mnist_sweep.train.engines.compiled.jit.memory import Pointer, broadcast_rows, load, store
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.jit.tile import where


def forward(
    inputs: Pointer,
    image_count: int,
    image_size: int,
    window_offsets: Pointer,
    window_tags: Pointer,
    position_count: int,
    window_size: int,
    outputs: Pointer,
    output_tags: Pointer,
    width: int,
) -> None:
    """Store each window's first maximum, and its tag. A window with a NaN gives NaN.

    `window_offsets` and `window_tags` are (position, window_size). A tag is any 32 bits.
    """
    for image in range(image_count):
        for position in range(position_count):
            first = position * window_size
            for column in range(0, width, LANES):
                source = inputs + (image * image_size + column)
                maximum = total = load(source + window_offsets[first])
                tag = broadcast_rows(window_tags, (first,))
                for index in range(first + 1, first + window_size):
                    value = load(source + window_offsets[index])
                    tag = where(value > maximum, window_tags[index], tag)
                    maximum = where(value > maximum, value, maximum)
                    total += value
                target = (image * position_count + position) * width + column
                store(outputs + target, where(total != total, total, maximum))
                store(output_tags + target, tag)


def backward(
    output_gradients: Pointer,
    offsets: Pointer,
    image_count: int,
    position_count: int,
    width: int,
    input_gradients: Pointer,
    image_size: int,
) -> None:
    """Add each gradient at its maximum, whose pixel is at `offsets` in its image."""
    for image in range(image_count):
        for position in range(image * position_count, (image + 1) * position_count):
            for column in range(width):
                index = position * width + column
                target = image * image_size + offsets[index] + column
                input_gradients[target] += output_gradients[index]
