"""Converts (image, channel, y, x) bytes to the network's input: `pixel * scale + shift`."""

import numpy as np

from mnist_sweep.train.engines.compiled.jit.memory import Pointer


def normalize(
    pixels: Pointer,
    outputs: Pointer,
    image_count: int,
    channel_count: int,
    plane_size: int,
    scales: Pointer,
    shifts: Pointer,
) -> None:
    for image in range(image_count):
        for channel in range(channel_count):
            start = (image * channel_count + channel) * plane_size
            scale, shift = scales[channel], shifts[channel]
            for index in range(start, start + plane_size):
                outputs[index] = np.float32(pixels[index]) * scale + shift


def resample(
    pixels: Pointer,
    outputs: Pointer,
    image_count: int,
    channel_count: int,
    height: int,
    width: int,
    scales: Pointer,
    shifts: Pointer,
    matrices: Pointer,
    offsets: Pointer,
    fractions: Pointer,
) -> None:
    """Interpolate bilinearly at `matrix @ (x, y, 1)`, with a (2, 3) matrix for each image.

    Each plane of `pixels` has a border of zeros, 1 wide at the top and left and 2 wide at the
    bottom and right, which the coordinates include. `offsets` and `fractions` are scratch space.
    """
    plane_size, stride = height * width, width + 3
    x_fractions, y_fractions = fractions, fractions + plane_size
    zero, max_x, max_y = np.float32(0), np.float32(width + 1), np.float32(height + 1)
    for image in range(image_count):
        matrix = matrices + 6 * image
        x_step, y_step = matrix[0], matrix[3]
        for y in range(height):
            x_start = matrix[1] * np.float32(y) + matrix[2]
            y_start = matrix[4] * np.float32(y) + matrix[5]
            for x in range(width):
                source_x = min(max(x_start + x_step * np.float32(np.int32(x)), zero), max_x)
                source_y = min(max(y_start + y_step * np.float32(np.int32(x)), zero), max_y)
                left, top = np.int32(source_x), np.int32(source_y)
                offsets[y * width + x] = top * stride + left
                x_fractions[y * width + x] = source_x - np.float32(left)
                y_fractions[y * width + x] = source_y - np.float32(top)
        for channel in range(channel_count):
            plane = image * channel_count + channel
            source, target = pixels + plane * (height + 3) * stride, outputs + plane * plane_size
            scale, shift = scales[channel], shifts[channel]
            for index in range(plane_size):
                corner, x_fraction = source + offsets[index], x_fractions[index]
                upper = corner[0] + (corner[1] - corner[0]) * x_fraction
                lower = corner[stride] + (corner[stride + 1] - corner[stride]) * x_fraction
                target[index] = (upper + (lower - upper) * y_fractions[index]) * scale + shift
