"""Holds the parameters with their moments, and adds the calls that update them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.optimizer import AdamSpec, OptimizerSpec, RmspropSpec, SgdSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.program import Program, Task
from mnist_sweep.train.engines.compiled.tensor import allocate

STATE_GAP = 80  # keeps a weight and its moments out of the same cache set
CLIP_EPS = 1e-6  # as in `clip_grad_norm_`


class StepSettings(NamedTuple):
    """The update kernel's settings, in the order that it reads them. An array varies by step."""

    gradient_scale: float = 1  # set by gradient clipping
    learning_rate: Array | float = 0
    eps: Array | float = 0
    decay_factor: Array | float = 1  # of decoupled weight decay
    weight_decay: float = 0  # added to the gradient
    beta1: float = 0  # or the momentum
    beta2: float = 0
    gain1: float = 0  # 1 - beta, computed before rounding to float32
    gain2: float = 0
    is_adam: bool = False
    is_rmsprop: bool = False
    is_nesterov: bool = False


class Parameter:
    """A matrix of trainable values. `state` is (3, row, column): the weights, then two moments."""

    def __init__(self, row_count: int, width: int) -> None:
        size = row_count * width
        self.stride = size + STATE_GAP
        self.state = allocate(3, self.stride)[:, :size].reshape(3, row_count, width)
        self.weights = self.state[0]
        self.gradients = allocate(row_count, width)


class Optimizer:
    def __init__(self, spec: TrialSpec) -> None:
        self._spec, self._max_norm = spec.optimizer, spec.gradient_clip
        self._parameters: list[Parameter] = []
        self.step_settings = allocate(len(StepSettings._fields))
        # Without clipping, a block of gradients is applied while it is still in the cache.
        self.updates_early = self._max_norm is None

    def create_parameter(self, row_count: int, width: int) -> Parameter:
        self._parameters.append(Parameter(row_count, width))
        return self._parameters[-1]

    def bind_early_update(self, parameter: Parameter, gradients: Array, first_row: int = 0) -> Task:
        """Return the calls that apply `gradients` from `first_row` on; none with clipping."""
        return self._bind_update(parameter, gradients, first_row) if self.updates_early else []

    def add_clipped_update(self, program: Program) -> None:
        """Add the update of all parameters at the end of `program`, if gradients are clipped."""
        if self._max_norm is not None:
            program.flush_epilogue()
            program.add_calls(partial(self._set_gradient_scale, self._max_norm))
            program.add_stage(self._bind_update(item, item.gradients) for item in self._parameters)

    def compute_step_settings(self, inputs: EpochInputs) -> Array:
        """Return the content of `step_settings` for each step of the epoch."""
        fields = np.broadcast_arrays(*_compute_settings(self._spec, inputs))
        return np.stack(fields, axis=1, dtype=np.float32)

    def _bind_update(self, parameter: Parameter, gradients: Array, first_row: int = 0) -> Task:
        state = parameter.weights[first_row:], parameter.stride
        return [
            bind_kernel("optimizer.update", *state, gradients, gradients.size, self.step_settings)
        ]

    def _set_gradient_scale(self, max_norm: float) -> None:
        squares = (float(np.vdot(item.gradients, item.gradients)) for item in self._parameters)
        self.step_settings[0] = min(max_norm / (math.sqrt(sum(squares)) + CLIP_EPS), 1)


def _compute_settings(spec: OptimizerSpec, inputs: EpochInputs) -> StepSettings:
    learning_rates = inputs.learning_rates
    if isinstance(spec, SgdSpec):
        return StepSettings(
            learning_rate=learning_rates,
            weight_decay=spec.weight_decay,
            beta1=spec.momentum,
            is_nesterov=spec.nesterov,
        )
    if isinstance(spec, RmspropSpec):
        return StepSettings(
            learning_rate=learning_rates,
            eps=spec.eps,
            weight_decay=spec.weight_decay,
            beta1=spec.momentum,
            beta2=spec.alpha,
            gain2=1 - spec.alpha,
            is_rmsprop=True,
        )
    assert isinstance(spec, AdamSpec)
    # The bias corrections are folded into each step's learning rate and epsilon.
    step_counts = inputs.first_step + 1 + np.arange(len(learning_rates))
    correction = np.sqrt(1 - spec.beta2**step_counts)
    settings = StepSettings(
        learning_rate=learning_rates * correction / (1 - spec.beta1**step_counts),
        eps=spec.eps * correction,
        beta1=spec.beta1,
        beta2=spec.beta2,
        gain1=1 - spec.beta1,
        gain2=1 - spec.beta2,
        is_adam=True,
    )
    if spec.kind == "adamw":
        return settings._replace(decay_factor=1 - learning_rates * spec.weight_decay)
    return settings._replace(weight_decay=spec.weight_decay)
