# mypy: ignore-errors
# Triton compiles these functions, and reads annotations as its own types.
"""The device functions that the kernels share. A program's trial is its index on grid axis 2."""

import triton
import triton.language as tl

from mnist_sweep.train import random
from mnist_sweep.train.engines.triton import arguments
from mnist_sweep.train.engines.triton.arguments import UpdateRule

# A kernel may read only those globals that are constexpr.
BLOCK_ROWS = tl.constexpr(arguments.BLOCK_ROWS)
FIRST_MULTIPLIER, SECOND_MULTIPLIER = map(tl.constexpr, random.MULTIPLIERS)
_, RELU, LEAKY_RELU, GELU, SILU, TANH, SIGMOID = map(
    tl.constexpr, range(len(arguments.ACTIVATIONS))
)


@triton.jit
def load_trial_value(table):
    return tl.load(table + tl.program_id(2))


@triton.jit
def load_step_value(table, step):
    return tl.load(table + step * tl.num_programs(2) + tl.program_id(2))


@triton.jit
def count_rows(batch, step):
    """Return the size of the step's batch, which is 0 or less after the epoch's last step."""
    batch_size = tl.load(batch.batch_size)
    return tl.minimum(batch_size, tl.load(batch.image_count) - step * batch_size)


@triton.jit
def load_indices(batch, step, rows):
    """Return the rows' images. Padding rows repeat an image, so that they stay finite."""
    image_count = tl.load(batch.image_count)
    rows = tl.minimum(rows, count_rows(batch, step) - 1)
    positions = step * tl.load(batch.batch_size) + rows
    return tl.load(batch.indices + tl.program_id(2).to(tl.int64) * image_count + positions)


@triton.jit
def get_weights(layer):
    """Return a pointer to the trial's weights."""
    return tl.multiple_of(load_trial_value(layer.addresses).to(tl.pointer_type(tl.float32)), 16)


@triton.jit
def get_biases(layer):
    return get_weights(layer) + layer.width * layer.input_width


@triton.jit
def get_tile(values, batch, width, rows, columns):
    """Return pointers to a (row, column) tile of `values`, which are (trial, row, column)."""
    trial_values = values + tl.program_id(2).to(tl.int64) * batch.row_count * width
    return trial_values + rows[:, None] * width + columns[None, :]


@triton.jit
def load_tile(values, batch, width, rows, columns):
    return tl.load(get_tile(values, batch, width, rows, columns), columns[None, :] < width, 0.0)


@triton.jit
def load_pixels(batch, indices, columns):
    pointers = batch.images + indices[:, None].to(tl.int64) * batch.pixel_count + columns[None, :]
    return tl.load(pointers, columns[None, :] < batch.pixel_count, 0).to(tl.float32)


@triton.jit
def load_normalization(batch, layer, columns):
    offsets, mask = tl.program_id(2) * layer.input_width + columns, columns < layer.input_width
    scales = tl.load(batch.pixel_scales + offsets, mask, 0.0)
    shifts = tl.load(batch.pixel_shifts + offsets, mask, 0.0)
    return scales[None, :], shifts[None, :]


@triton.jit
def load_inputs(inputs, batch, layer, indices, rows, columns):
    """Return a (row, column) tile of a layer's inputs; if `inputs` is None, of the images."""
    if inputs is None:
        scales, shifts = load_normalization(batch, layer, columns)
        tile = load_pixels(batch, indices, columns) * scales + shifts
    else:
        tile = load_tile(inputs, batch, layer.input_width, rows, columns)
    return tile


@triton.jit
def mix_bits(bits):
    """Compute `random.mix_bits`."""
    bits = (bits ^ (bits >> 16)) * FIRST_MULTIPLIER
    bits = (bits ^ (bits >> 15)) * SECOND_MULTIPLIER
    return bits ^ (bits >> 16)


@triton.jit
def apply_activation(values, activation):
    """Return the activation's outputs and its derivatives. NaN stays NaN."""
    derivatives = tl.full(values.shape, 1.0, tl.float32)
    if activation == RELU:
        derivatives = tl.where(values > 0, 1.0, 0.0)
        values = tl.where(values < 0, 0.0, values)
    elif activation == LEAKY_RELU:
        derivatives = tl.where(values > 0, 1.0, 0.01)
        values *= derivatives
    elif activation == GELU:
        probabilities = 0.5 + 0.5 * tl.erf(values * 0.7071067811865476)  # 1 / sqrt(2)
        densities = tl.exp(-0.5 * values * values) * 0.3989422804014327  # 1 / sqrt(2 pi)
        derivatives = probabilities + values * densities
        values *= probabilities
    elif activation == SILU:
        gates = tl.sigmoid(values)
        derivatives = gates * (1 + values * (1 - gates))
        values *= gates
    elif activation == TANH:
        squares = values * values  # near 0 the exact formula cancels, so the series replaces it
        series = values * (1 - squares * (1 / 3 - squares * (2 / 15 - squares * (17 / 315))))
        values = tl.where(squares < 0.02, series, 2 * tl.sigmoid(2 * values) - 1)
        derivatives = 1 - values * values
    elif activation == SIGMOID:
        values = tl.sigmoid(values)
        derivatives = values * (1 - values)
    return values, derivatives


@triton.jit
def store_outputs(values, batch, layer, step, rows, units):
    """Apply the activation and dropout to a (row, unit) tile of affine outputs, and store it."""
    unit_count = load_trial_value(layer.unit_counts)
    outputs, derivatives = apply_activation(values, load_trial_value(layer.activations))
    factors = tl.broadcast_to(tl.where(units[None, :] < unit_count, 1.0, 0.0), values.shape)
    mask = units[None, :] < layer.width
    if tl.load(batch.is_training):
        threshold = load_trial_value(layer.dropout_thresholds).to(tl.uint32)
        if threshold > 0:
            key = load_step_value(layer.dropout_keys, step).to(tl.uint32)
            positions = (rows[:, None] * unit_count + units[None, :]).to(tl.uint32)
            is_kept = mix_bits(mix_bits(positions) ^ key) >= threshold
            keep_probability = 1 - threshold.to(tl.float32) * 2.0**-32
            factors *= tl.where(is_kept, 1 / keep_probability, 0.0)
        pointers = get_tile(layer.gradients, batch, layer.width, rows, units)
        tl.store(pointers, derivatives * factors, mask)
    tl.store(get_tile(layer.outputs, batch, layer.width, rows, units), outputs * factors, mask)


@triton.jit
def load_update_rule(optimizer, step):
    """Load the trial's scalars once: the compiler moves no load out of a loop that stores."""
    return UpdateRule(
        load_trial_value(optimizer.moment_count),
        load_trial_value(optimizer.l2_penalty),
        load_trial_value(optimizer.first_decay),
        load_trial_value(optimizer.first_gain),
        load_trial_value(optimizer.second_decay),
        load_trial_value(optimizer.second_gain),
        load_trial_value(optimizer.is_nesterov),
        load_step_value(optimizer.step_size, step),
        load_step_value(optimizer.epsilon, step),
        load_step_value(optimizer.decay_factor, step),
    )


@triton.jit
def apply_gradient(pointers, mask, gradients, rule, moment_stride):
    """Update the parameters at `pointers` and their moments, and return the new parameters."""
    moment_counts = tl.broadcast_to(rule.moment_count, mask.shape)
    first_mask, second_mask = mask & (moment_counts > 0), mask & (moment_counts > 1)
    parameters = tl.load(pointers, mask, 0.0)
    first = tl.load(pointers + moment_stride, first_mask, 0.0)
    second = tl.load(pointers + 2 * moment_stride, second_mask, 0.0)
    if len(pointers.shape) == 1:  # several threads hold each bias; all must load before one stores
        tl.debug_barrier()

    gradients += rule.l2_penalty * parameters
    first = rule.first_decay * first + rule.first_gain * gradients
    second = rule.second_decay * second + rule.second_gain * gradients * gradients
    sgd_direction = tl.where(rule.is_nesterov != 0, gradients + rule.first_decay * first, first)
    adam_direction = first / (tl.sqrt(second) + rule.epsilon)
    direction = tl.where(rule.moment_count > 1, adam_direction, sgd_direction)
    parameters = rule.decay_factor * parameters - rule.step_size * direction

    tl.store(pointers, parameters, mask)
    tl.store(pointers + moment_stride, first, first_mask)
    tl.store(pointers + 2 * moment_stride, second, second_mask)
    return parameters
