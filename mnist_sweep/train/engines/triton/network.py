"""The buffers of a stack of same-shape networks, and the kernel launches that fill them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import MlpSpec
from mnist_sweep.train.engines.triton import kernels
from mnist_sweep.train.engines.triton.arguments import (
    ACTIVATIONS,
    BLOCK_ROWS,
    Batch,
    DenseLayer,
    Loss,
    UpdateRule,
)
from mnist_sweep.train.engines.triton.trial import DeviceTrial, pad_size
from mnist_sweep.train.random import get_dropout_threshold

# A trial's rounding depends on these, so they are constants and not tuned at run time.
FORWARD_TILE = {"BLOCK_UNITS": 64, "BLOCK_COLUMNS": 32, "num_warps": 4, "num_stages": 3}
BACKWARD_TILE = {"BLOCK_UNITS": 32, "BLOCK_COLUMNS": 64, "num_warps": 4, "num_stages": 2}
UPDATE_TILE = {"BLOCK_UNITS": 64, "BLOCK_COLUMNS": 32, "num_warps": 4, "num_stages": 1}
FUSED_TILE = {"BLOCK_UNITS": 64, "BLOCK_COLUMNS": 32, "num_warps": 4, "STAGE_COUNT": 3}
OPTIONS = {"enable_fp_fusion": True}  # the default differs between versions of Triton

# Tensor cores multiply 11 significant bits; three such products are as accurate as one in float32.
DOT_PRECISIONS = {"float32": "tf32x3", "tf32": "tf32"}
BFLOAT16_TERM_COUNTS = {"float32": 3, "tf32": 2}


class StackedNetwork:
    """The trials have the same padded widths and precision."""

    def __init__(
        self,
        trials: Sequence[DeviceTrial],
        images: Tensor,
        batch_size: int,
        image_count: int,
        *,
        is_training: bool,
    ) -> None:
        self._trials, self._device = trials, images.device
        self._precision = trials[0].spec.precision
        self._is_training = is_training
        self.step_count = cdiv(image_count, batch_size)
        scales, shifts = np.stack([_compute_normalization(trial) for trial in trials], axis=1)
        self.batch = Batch(
            images=images,
            pixel_scales=self.upload(scales, torch.float32),
            pixel_shifts=self.upload(shifts, torch.float32),
            indices=torch.zeros(len(trials), image_count, dtype=torch.int32, device=self._device),
            step=self.upload(0),
            batch_size=self.upload(batch_size),
            image_count=self.upload(image_count),
            is_training=self.upload(is_training),
            pixel_count=math.prod(images.shape[1:]),
            row_count=pad_size(batch_size, BLOCK_ROWS),
        )
        self.layers = [self._create_layer(index) for index in range(len(trials[0].layers))]
        self._row_block_count = self.batch.row_count // BLOCK_ROWS

    def upload(self, values: Any, dtype: torch.dtype = torch.int32) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=self._device)

    def launch_forward(self, batch: Batch, layer_indices: Sequence[int]) -> None:
        for index in layer_indices:
            layer = self.layers[index]
            unit_block_count = cdiv(layer.width, FORWARD_TILE["BLOCK_UNITS"])
            kernels.forward_kernel[unit_block_count, self._row_block_count, len(self._trials)](
                self._get_inputs(index),
                batch,
                layer,
                PRECISION=DOT_PRECISIONS[self._precision],
                **FORWARD_TILE | OPTIONS,
            )

    def launch_step(
        self, batch: Batch, next_batch: Batch, loss: Loss, optimizer: UpdateRule
    ) -> None:
        """Take a step from the first layer's outputs for `batch` to those for `next_batch`."""
        hidden_indices = range(1, len(self.layers))
        self.launch_forward(batch, hidden_indices)
        kernels.loss_kernel[1, self._row_block_count, len(self._trials)](
            batch,
            self.layers[-1],
            loss,
            BLOCK_CLASSES=next_power_of_2(self.layers[-1].width),
            **OPTIONS,
        )
        for index in reversed(hidden_indices):
            self._launch_backward(batch, index)
            self._launch_update(batch, index, optimizer)
        if self._row_block_count == 1:
            self._launch_update_and_forward(batch, optimizer)
        else:
            self._launch_update(batch, 0, optimizer)
            self.launch_forward(next_batch, [0])

    def _launch_backward(self, batch: Batch, index: int) -> None:
        layer = self.layers[index]
        column_block_count = cdiv(layer.input_width, BACKWARD_TILE["BLOCK_COLUMNS"])
        kernels.backward_kernel[column_block_count, self._row_block_count, len(self._trials)](
            self.layers[index - 1].gradients,
            batch,
            layer,
            PRECISION=DOT_PRECISIONS[self._precision],
            **BACKWARD_TILE | OPTIONS,
        )

    def _launch_update(self, batch: Batch, index: int, optimizer: UpdateRule) -> None:
        layer = self.layers[index]
        column_block_count = cdiv(layer.input_width, UPDATE_TILE["BLOCK_COLUMNS"])
        unit_block_count = cdiv(layer.width, UPDATE_TILE["BLOCK_UNITS"])
        kernels.update_kernel[column_block_count, unit_block_count, len(self._trials)](
            self._get_inputs(index),
            batch,
            layer,
            optimizer,
            PRECISION=DOT_PRECISIONS[self._precision],
            **UPDATE_TILE | OPTIONS,
        )

    def _launch_update_and_forward(self, batch: Batch, optimizer: UpdateRule) -> None:
        unit_block_count = cdiv(self.layers[0].width, FUSED_TILE["BLOCK_UNITS"])
        kernels.update_and_forward_kernel[unit_block_count, 1, len(self._trials)](
            batch,
            self.layers[0],
            optimizer,
            TERM_COUNT=BFLOAT16_TERM_COUNTS[self._precision],
            **FUSED_TILE | OPTIONS,
        )

    def _get_inputs(self, index: int) -> Tensor | None:
        return self.layers[index - 1].outputs if index else None

    def _create_layer(self, index: int) -> DenseLayer:
        trials = self._trials
        input_width, width = trials[0].widths[index : index + 2]
        activations, thresholds = zip(
            *(_get_options(trial, index) for trial in trials), strict=True
        )
        outputs = torch.empty(len(trials), self.batch.row_count, width, device=self._device)
        # The fused kernel reads the key of the step after the last.
        keys = torch.zeros(self.step_count + 1, len(trials), dtype=torch.int32, device=self._device)
        return DenseLayer(
            addresses=self.upload([trial.get_address(index) for trial in trials], torch.int64),
            unit_counts=self.upload([trial.layers[index].output_size for trial in trials]),
            activations=self.upload(activations),
            dropout_thresholds=self.upload(thresholds, torch.int64),
            dropout_keys=keys,
            outputs=outputs,
            gradients=torch.empty_like(outputs) if self._is_training else outputs,
            input_width=input_width,
            width=width,
            moment_stride=trials[0].moment_stride,
        )


def _get_options(trial: DeviceTrial, layer_index: int) -> tuple[int, int]:
    """Return the index of the activation that follows a dense layer, and its dropout threshold."""
    model = trial.spec.model
    if isinstance(model, MlpSpec) and layer_index < len(model.widths):
        return ACTIVATIONS.index(model.activation), get_dropout_threshold(model.dropout)
    return ACTIVATIONS.index("identity"), 0


def _compute_normalization(trial: DeviceTrial) -> Array:
    """Return each pixel's scale and shift, shaped (2, padded pixel)."""
    normalization, (_, height, width) = trial.spec.normalization, trial.spec.info.shape
    mean, std = np.array(normalization.mean), np.array(normalization.std)
    values = np.zeros((2, trial.widths[0]), np.float32)
    values[:, : len(mean) * height * width] = np.repeat(
        [1 / (255 * std), -mean / std], height * width, axis=1
    )
    return values
