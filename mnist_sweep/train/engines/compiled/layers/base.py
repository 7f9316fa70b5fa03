"""The interface of an operation."""

from typing import NamedTuple

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.compiled.optimizer import Optimizer
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import Tensor


class Context(NamedTuple):
    """What the operations of one trial share."""

    spec: TrialSpec
    capacity: int  # the largest batch size
    optimizer: Optimizer


class StepInput(NamedTuple):
    """Before step `i` of an epoch, `table[i]` is copied to `buffer`."""

    buffer: Array
    table: Array


class Operation:
    """Owns the buffers of one or two layers, and adds their calls to programs."""

    output: Tensor

    def add_forward(self, program: Program) -> None:
        """Add the calls that compute `output.values`."""

    def add_backward(self, program: Program) -> None:
        """Add the calls that turn `output.gradients` into the input's, and update parameters."""

    def prepare_epoch(self, inputs: EpochInputs) -> list[StepInput]:
        """Return what changes from step to step of a training epoch."""
        return []

    def prepare_evaluation(self) -> None:
        """Switch to evaluation mode, after training has changed the state."""

    def get_state_views(self) -> dict[str, list[Array]]:
        """Return writable views of the state, by `state_dict` key.

        A view's first axis has the values and, for a parameter, its two moments. The other axes
        are in PyTorch's order. The views of one key are consecutive blocks of its output units.
        """
        return {}


def create_batch_input(buffer: Array, rows: Array, batch_size: int) -> StepInput:
    """Return the input that copies each batch of `rows`, one for each image, to `buffer`."""
    batch_size = min(batch_size, len(rows))
    step_count = -(-len(rows) // batch_size)
    return StepInput(
        buffer[:batch_size], np.resize(rows, (step_count, batch_size, *rows.shape[1:]))
    )
