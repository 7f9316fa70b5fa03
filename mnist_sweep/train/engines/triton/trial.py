"""One trial's state on the device, and the coefficients of its update rule."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.optimizer import AdamSpec, SgdSpec
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.triton.arguments import ALIGNMENT


def pad_size(size: int, multiple: int = ALIGNMENT) -> int:
    return -(-size // multiple) * multiple


class DeviceTrial:
    """Owns one allocation, which the kernels find by its address. So restacking copies nothing.

    Its rows are the parameters, then each moment. A row holds the padded layers in order.
    """

    def __init__(
        self, spec: TrialSpec, state: TrainingState, class_weights: Array | None, device: str
    ) -> None:
        self.spec, self.class_weights = spec, class_weights
        self.layers = [layer for layer in spec.layers if layer.kind == "dense"]
        input_count = self.layers[0].weight_shape[1]
        unit_counts = [layer.weight_shape[0] for layer in self.layers]
        self.widths = tuple(map(pad_size, [input_count, *unit_counts]))
        sizes = [(inputs + 1) * units for inputs, units in itertools.pairwise(self.widths)]
        *self.offsets, self.moment_stride = itertools.accumulate(sizes, initial=0)

        row_count = 1 + spec.optimizer.moment_count
        self.state = torch.zeros(row_count, self.moment_stride, device=device)
        values = np.zeros(
            (row_count if state.optimizer_state else 1, self.moment_stride), "float32"
        )
        stored = state.weights | state.optimizer_state
        for key, view in self._view_arrays(values):
            view[...] = stored[key]
        self.state[: len(values)] = torch.from_numpy(values)

    def get_address(self, layer_index: int) -> int:
        return self.state.data_ptr() + self.state.element_size() * self.offsets[layer_index]

    def export_state(self) -> TrainingState:
        arrays = {key: view.copy() for key, view in self._view_arrays(self.state.cpu().numpy())}
        moments = {key: arrays.pop(key) for key in list(arrays) if "/" in key}
        return TrainingState(arrays, moments)

    def _view_arrays(self, rows: Array) -> Iterator[tuple[str, Array]]:
        """Yield the keys of `TrainingState` with their unpadded views of `rows`."""
        for row, prefix in zip(rows, ["", "0/", "1/"], strict=False):
            for index, layer in enumerate(self.layers):
                input_width, width = self.widths[index : index + 2]
                unit_count, input_count = layer.weight_shape
                weights, biases = np.split(row[self.offsets[index] :], [width * input_width])
                weights = weights.reshape(width, input_width)
                yield f"{prefix}{layer.name}.weight", weights[:unit_count, :input_count]
                yield f"{prefix}{layer.name}.bias", biases[:unit_count]


def compute_update_rule(spec: TrialSpec, inputs: EpochInputs) -> dict[str, float | Array]:
    """Return the fields of `UpdateRule` for one trial and epoch."""
    optimizer, learning_rates = spec.optimizer, inputs.learning_rates
    assert isinstance(optimizer, SgdSpec | AdamSpec)
    is_decoupled = optimizer.kind == "adamw"
    rule: dict[str, float | Array] = {
        "moment_count": optimizer.moment_count,
        "l2_penalty": 0 if is_decoupled else optimizer.weight_decay,
        "decay_factor": 1 - learning_rates * optimizer.weight_decay if is_decoupled else 1,
    }
    if isinstance(optimizer, SgdSpec):
        return rule | {
            "first_decay": optimizer.momentum,
            "first_gain": 1,
            "second_decay": 0,
            "second_gain": 0,
            "is_nesterov": optimizer.nesterov,
            "step_size": learning_rates,
            "epsilon": 1,
        }
    step_numbers = inputs.first_step + 1 + np.arange(len(learning_rates))
    second_correction = np.sqrt(1 - optimizer.beta2**step_numbers)
    return rule | {
        "first_decay": optimizer.beta1,
        "first_gain": 1 - optimizer.beta1,
        "second_decay": optimizer.beta2,
        "second_gain": 1 - optimizer.beta2,
        "is_nesterov": False,
        "step_size": learning_rates * second_correction / (1 - optimizer.beta1**step_numbers),
        "epsilon": optimizer.eps * second_correction,
    }
