"""What the host passes to the kernels.

Triton compiles a kernel again when an integer argument becomes 1, or stops being a multiple of 16.
So the integers here are padded sizes, and all other values are in tensors: one compilation serves
every shape, activation and optimizer. A tensor's shape is (trial,) unless a comment gives another.
"""

from typing import NamedTuple

from torch import Tensor

ALIGNMENT = 32  # widths are padded to a multiple of this, with weights that stay zero
BLOCK_ROWS = 64  # batches are padded to a multiple of this, with gradients of zero
ACTIVATIONS = ("identity", "relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid")


class Batch(NamedTuple):
    images: Tensor  # (image, pixel), the whole data set
    pixel_scales: Tensor  # (trial, padded pixel): an input is `pixel * scale + shift`
    pixel_shifts: Tensor
    indices: Tensor  # (trial, image_count), in each trial's order
    step: Tensor  # (), within the epoch
    batch_size: Tensor  # ()
    image_count: Tensor  # ()
    is_training: Tensor  # ()
    pixel_count: int  # not padded, since it is the stride of `images`
    row_count: int


class DenseLayer(NamedTuple):
    addresses: Tensor  # of each trial's weights (unit, input), which its biases follow
    unit_counts: Tensor  # not padded
    activations: Tensor  # indices in ACTIVATIONS
    dropout_thresholds: Tensor
    dropout_keys: Tensor  # (step, trial)
    outputs: Tensor  # (trial, row, unit), after the activation and dropout
    # (trial, row, unit): the forward pass stores the derivative of `outputs` by the affine output,
    # and the backward pass multiplies it by the gradient of `outputs`.
    gradients: Tensor
    input_width: int
    width: int
    moment_stride: int  # from a parameter to its first moment, and from there to its second


class Loss(NamedTuple):
    labels: Tensor  # (image,), the whole data set
    class_weights: Tensor  # (trial, padded class)
    label_smoothing: Tensor
    scales: Tensor  # (step, trial): 1 over the sum of the batch's class weights
    totals: Tensor  # (trial, row block, 2): the loss sum and the correct count


class UpdateRule(NamedTuple):
    """SGD, Adam and AdamW as the coefficients of one formula, `primitives.apply_gradient`."""

    moment_count: Tensor  # 2 for Adam, 1 for SGD with momentum, otherwise 0
    l2_penalty: Tensor
    first_decay: Tensor  # Adam's beta1, or SGD's momentum
    first_gain: Tensor
    second_decay: Tensor
    second_gain: Tensor
    is_nesterov: Tensor
    step_size: Tensor  # (step, trial); this and `epsilon` include Adam's bias corrections
    epsilon: Tensor  # (step, trial)
    decay_factor: Tensor  # (step, trial), of AdamW
