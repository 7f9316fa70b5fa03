# mypy: ignore-errors
# Triton compiles these functions, and reads annotations as its own types.
"""The kernels of one training step.

No program touches two trials, none uses atomics, and no tile size depends on the number of trials.
So a trial's numbers are the same in any stack. After an epoch's last step, a launch does nothing.
"""

import triton
import triton.language as tl

from mnist_sweep.train.engines.triton.primitives import (
    BLOCK_ROWS,
    apply_gradient,
    count_rows,
    get_biases,
    get_tile,
    get_weights,
    load_indices,
    load_inputs,
    load_normalization,
    load_pixels,
    load_step_value,
    load_tile,
    load_trial_value,
    load_update_rule,
    store_outputs,
)

IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def get_block(AXIS: tl.constexpr, SIZE: tl.constexpr):
    return tl.program_id(AXIS) * SIZE + tl.arange(0, SIZE)


@triton.jit
def get_weight_tile(weights, layer, units, columns):
    """Return the pointers to a (unit, column) tile of `weights`, and its mask."""
    mask = (units[:, None] < layer.width) & (columns[None, :] < layer.input_width)
    return weights + units[:, None] * layer.input_width + columns[None, :], mask


@triton.jit
def forward_kernel(
    inputs,
    batch,
    layer,
    BLOCK_UNITS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Compute a (row, unit) tile of a layer's outputs."""
    step = tl.load(batch.step)
    if count_rows(batch, step) <= 0:
        return
    units, rows = get_block(0, BLOCK_UNITS), get_block(1, BLOCK_ROWS)
    indices, weights = load_indices(batch, step, rows), get_weights(layer)
    values = tl.zeros((BLOCK_ROWS, BLOCK_UNITS), tl.float32)
    for start in range(0, layer.input_width, BLOCK_COLUMNS):
        columns = start + tl.arange(0, BLOCK_COLUMNS)
        input_tile = load_inputs(inputs, batch, layer, indices, rows, columns)
        pointers, mask = get_weight_tile(weights, layer, units, columns)
        weight_tile = tl.load(pointers, mask, 0.0)
        values = tl.dot(input_tile, tl.trans(weight_tile), values, input_precision=PRECISION)
    values += tl.load(get_biases(layer) + units, units < layer.width, 0.0)[None, :]
    store_outputs(values, batch, layer, step, rows, units)


@triton.jit
def loss_kernel(batch, layer, loss, BLOCK_CLASSES: tl.constexpr):
    """Store the gradient of the cross-entropy by a block of rows' logits, and add to the totals."""
    step = tl.load(batch.step)
    row_count = count_rows(batch, step)
    if row_count <= 0:
        return
    rows, classes = get_block(1, BLOCK_ROWS), tl.arange(0, BLOCK_CLASSES)
    class_count = load_trial_value(layer.unit_counts)
    is_class, is_image = classes[None, :] < class_count, rows < row_count
    labels = tl.load(loss.labels + load_indices(batch, step, rows))
    logits = load_tile(layer.outputs, batch, layer.width, rows, classes)
    logits = tl.where(is_class, logits, -float("inf"))
    shifted = logits - tl.max(logits, 1)[:, None]
    log_probabilities = shifted - tl.log(tl.sum(tl.exp(shifted), 1))[:, None]

    smoothing = load_trial_value(loss.label_smoothing)
    targets = tl.where(classes[None, :] == labels[:, None], 1 - smoothing, 0.0)
    targets += smoothing / class_count
    class_weights = loss.class_weights + tl.program_id(2) * layer.width + classes[None, :]
    targets *= tl.load(class_weights, is_class, 0.0) * load_step_value(loss.scales, step)
    targets = tl.where(is_image[:, None], targets, 0.0)
    gradients = tl.exp(log_probabilities) * tl.sum(targets, 1)[:, None] - targets
    pointers = get_tile(layer.gradients, batch, layer.width, rows, classes)
    tl.store(pointers, gradients, classes[None, :] < layer.width)

    loss_sum = -row_count * tl.sum(targets * tl.where(targets > 0, log_probabilities, 0.0))
    correct_count = tl.sum((is_image & (tl.argmax(logits, 1) == labels)).to(tl.int32))
    totals = loss.totals + 2 * (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1))
    totals += tl.arange(0, 2)
    increments = tl.where(tl.arange(0, 2) == 0, loss_sum, correct_count.to(tl.float32))
    previous_totals = tl.load(totals)
    tl.debug_barrier()  # every thread that holds a total reads it before one of them writes it
    tl.store(totals, previous_totals + increments)


@triton.jit
def backward_kernel(
    input_gradients,
    batch,
    layer,
    BLOCK_UNITS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Propagate the gradient to a (row, column) tile of the previous layer's `gradients`."""
    if count_rows(batch, tl.load(batch.step)) <= 0:
        return
    columns, rows = get_block(0, BLOCK_COLUMNS), get_block(1, BLOCK_ROWS)
    weights = get_weights(layer)
    values = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    for start in range(0, layer.width, BLOCK_UNITS):
        units = start + tl.arange(0, BLOCK_UNITS)
        gradient_tile = load_tile(layer.gradients, batch, layer.width, rows, units)
        pointers, mask = get_weight_tile(weights, layer, units, columns)
        weight_tile = tl.load(pointers, mask, 0.0)
        values = tl.dot(gradient_tile, weight_tile, values, input_precision=PRECISION)
    values *= load_tile(input_gradients, batch, layer.input_width, rows, columns)
    pointers = get_tile(input_gradients, batch, layer.input_width, rows, columns)
    tl.store(pointers, values, columns[None, :] < layer.input_width)


@triton.jit
def update_kernel(
    inputs,
    batch,
    layer,
    optimizer,
    BLOCK_UNITS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Compute a (unit, column) tile of the weight gradient and apply it, without storing it."""
    step = tl.load(batch.step)
    row_count = count_rows(batch, step)
    if row_count <= 0:
        return
    columns, units = get_block(0, BLOCK_COLUMNS), get_block(1, BLOCK_UNITS)
    weight_gradients = tl.zeros((BLOCK_UNITS, BLOCK_COLUMNS), tl.float32)
    for start in range(0, row_count, BLOCK_ROWS):
        rows = start + tl.arange(0, BLOCK_ROWS)
        indices = load_indices(batch, step, rows)
        input_tile = load_inputs(inputs, batch, layer, indices, rows, columns)
        gradient_tile = tl.trans(load_tile(layer.gradients, batch, layer.width, rows, units))
        weight_gradients = tl.dot(
            gradient_tile, input_tile, weight_gradients, input_precision=PRECISION
        )
    rule = load_update_rule(optimizer, step)
    pointers, mask = get_weight_tile(get_weights(layer), layer, units, columns)
    apply_gradient(pointers, mask, weight_gradients, rule, layer.moment_stride)
    if tl.program_id(0) == 0:
        bias_gradients = tl.zeros((BLOCK_UNITS,), tl.float32)
        for start in range(0, row_count, BLOCK_ROWS):
            rows = start + tl.arange(0, BLOCK_ROWS)
            bias_gradients += tl.sum(load_tile(layer.gradients, batch, layer.width, rows, units), 0)
        biases = get_biases(layer) + units
        apply_gradient(biases, units < layer.width, bias_gradients, rule, layer.moment_stride)


@triton.jit
def multiply_pixels(values, pixels, TERM_COUNT: tl.constexpr):
    """Return `values @ pixels`. A pixel is exact in bfloat16, and a float32 is the sum of three."""
    product = tl.zeros((values.shape[0], pixels.shape[1]), tl.float32)
    for _ in tl.static_range(TERM_COUNT):
        # The upper half of a float32 is a bfloat16.
        term = (values.to(tl.uint32, bitcast=True) & 0xFFFF0000).to(tl.float32, bitcast=True)
        values -= term
        if (
            IS_INTERPRETED
        ):  # the interpreter cannot multiply bfloat16; float32 holds the same values
            product = tl.dot(term, pixels, product)
        else:
            product = tl.dot(term.to(tl.bfloat16), pixels.to(tl.bfloat16), product)
    return product


@triton.jit
def update_and_forward_kernel(
    batch,
    layer,
    optimizer,
    BLOCK_UNITS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    STAGE_COUNT: tl.constexpr,
    TERM_COUNT: tl.constexpr,
):
    """Update a block of the first layer's units, and compute their outputs for the next step.

    Memory bandwidth bounds a large stack, and this reads the weights once for both. The batch must
    fit in one block of rows. Both products take the raw pixels, and are normalized afterwards.
    """
    step = tl.load(batch.step)
    if count_rows(batch, step) <= 0:
        return
    units, rows = get_block(0, BLOCK_UNITS), tl.arange(0, BLOCK_ROWS)
    indices, next_indices = load_indices(batch, step, rows), load_indices(batch, step + 1, rows)
    weights, rule = get_weights(layer), load_update_rule(optimizer, step)
    gradient_tile = tl.trans(load_tile(layer.gradients, batch, layer.width, rows, units))
    bias_gradients = tl.sum(gradient_tile, 1)
    values = tl.zeros((BLOCK_UNITS, BLOCK_ROWS), tl.float32)
    shift_terms = tl.zeros((BLOCK_UNITS, BLOCK_COLUMNS), tl.float32)
    for start in tl.range(0, layer.input_width, BLOCK_COLUMNS, num_stages=STAGE_COUNT):
        columns = start + tl.arange(0, BLOCK_COLUMNS)
        scales, shifts = load_normalization(batch, layer, columns)
        pixels = load_pixels(batch, indices, columns)
        next_pixels = load_pixels(batch, next_indices, columns)
        weight_gradients = multiply_pixels(gradient_tile, pixels, TERM_COUNT) * scales
        weight_gradients += bias_gradients[:, None] * shifts
        pointers, mask = get_weight_tile(weights, layer, units, columns)
        weight_tile = apply_gradient(pointers, mask, weight_gradients, rule, layer.moment_stride)
        values += multiply_pixels(weight_tile * scales, tl.trans(next_pixels), TERM_COUNT)
        shift_terms += weight_tile * shifts
    biases = get_biases(layer) + units
    biases = apply_gradient(biases, units < layer.width, bias_gradients, rule, layer.moment_stride)
    values += (biases + tl.sum(shift_terms, 1))[:, None]
    store_outputs(tl.trans(values), batch, layer, step + 1, rows, units)
