"""Trains and evaluates a stack: the trials that share each kernel launch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.training import CrossEntropySpec
from mnist_sweep.train.engines.base import EpochInputs, EpochTotals
from mnist_sweep.train.engines.cuda_graphs import Launches, capture_graph
from mnist_sweep.train.engines.triton.arguments import BLOCK_ROWS, Loss, UpdateRule
from mnist_sweep.train.engines.triton.network import StackedNetwork
from mnist_sweep.train.engines.triton.trial import DeviceTrial, compute_update_rule, pad_size
from mnist_sweep.train.random import derive_keys

STEPS_PER_GRAPH = 8
MAX_EVALUATION_VALUES = 2**26  # in the activations of one batch: 256 MiB
PER_STEP_FIELDS = ("step_size", "epsilon", "decay_factor")


class TrainingStack:
    """The trials have the same padded widths, precision, batch size and images per epoch."""

    def __init__(
        self, trials: Sequence[DeviceTrial], images: Tensor, labels: Tensor, image_count: int
    ) -> None:
        self.trials, self._device = trials, images.device
        self._batch_size = min(trials[0].spec.batch_size, image_count)
        self._network = StackedNetwork(
            trials, images, self._batch_size, image_count, is_training=True
        )
        self._loss = self._create_loss(labels)
        step_shape = (self._network.step_count, len(trials))
        shapes = [
            step_shape if name in PER_STEP_FIELDS else len(trials) for name in UpdateRule._fields
        ]
        self._optimizer = UpdateRule(*(torch.empty(shape, device=self._device) for shape in shapes))
        # Each step of the graph has its own counter, in a row of 16 bytes to keep it aligned.
        self._first_steps = self._network.upload(
            [[step] * 4 for step in range(STEPS_PER_GRAPH + 1)]
        )
        self._steps = self._first_steps.clone()
        self._batches = [self._network.batch._replace(step=step) for step in self._steps]
        self._graph: torch.cuda.CUDAGraph | None = None

    def load_epoch(self, inputs: Sequence[EpochInputs], data: Dataset) -> None:
        """Copy each trial's batch order and per-step values to the device."""
        self._load_indices(inputs)
        pairs = list(zip(self.trials, inputs, strict=True))
        rules = [compute_update_rule(trial.spec, epoch) for trial, epoch in pairs]
        for name, table in self._optimizer._asdict().items():
            _fill_table(table, [rule[name] for rule in rules])
        scales = [self._compute_loss_scales(trial, epoch.indices, data) for trial, epoch in pairs]
        _fill_table(self._loss.scales, scales)
        for column, (trial, epoch) in enumerate(pairs):
            self._load_dropout_keys(column, trial, epoch.first_step)
        self._loss.totals.zero_()
        self._steps.copy_(self._first_steps)

    def launch_epoch(self) -> Launches:
        self._network.launch_forward(self._batches[0], [0])
        for first_step in range(0, self._network.step_count, STEPS_PER_GRAPH):
            if self._graph:
                self._graph.replay()
            else:  # these first launches also compile the kernels, which a capture cannot do
                self._launch_steps(min(STEPS_PER_GRAPH, self._network.step_count - first_step))
                if self._device.type == "cuda":
                    self._graph = capture_graph(lambda: self._launch_steps(STEPS_PER_GRAPH))
            yield

    def read_totals(self) -> list[EpochTotals]:
        totals = self._loss.totals.cpu().numpy().sum(axis=1, dtype=np.float64)
        return [EpochTotals(float(loss_sum), int(count)) for loss_sum, count in totals]

    def _launch_steps(self, step_count: int) -> None:
        for offset in range(step_count):
            batch, next_batch = self._batches[offset : offset + 2]
            self._network.launch_step(batch, next_batch, self._loss, self._optimizer)
        self._steps += STEPS_PER_GRAPH

    def _create_loss(self, labels: Tensor) -> Loss:
        network, trial_count = self._network, len(self.trials)
        class_weights = np.ones((trial_count, network.layers[-1].width), np.float32)
        smoothing = []
        for row, trial in zip(class_weights, self.trials, strict=True):
            assert isinstance(trial.spec.loss, CrossEntropySpec)
            smoothing.append(trial.spec.loss.label_smoothing)
            if trial.class_weights is not None:
                row[: len(trial.class_weights)] = trial.class_weights
        row_block_count = network.batch.row_count // BLOCK_ROWS
        return Loss(
            labels=labels,
            class_weights=network.upload(class_weights, torch.float32),
            label_smoothing=network.upload(smoothing, torch.float32),
            scales=torch.empty(network.step_count, trial_count, device=self._device),
            totals=torch.empty(trial_count, row_block_count, 2, device=self._device),
        )

    def _load_indices(self, inputs: Sequence[EpochInputs]) -> None:
        """Upload each array once: the trials of one seed and epoch share theirs."""
        distinct = {id(epoch.indices): epoch.indices for epoch in inputs}
        rows = {key: row for row, key in enumerate(distinct)}
        table = torch.from_numpy(np.stack(list(distinct.values()), dtype=np.int32))
        trial_rows = self._network.upload([rows[id(epoch.indices)] for epoch in inputs])
        torch.index_select(table.to(self._device), 0, trial_rows, out=self._network.batch.indices)

    def _compute_loss_scales(self, trial: DeviceTrial, indices: Array, data: Dataset) -> Array:
        starts = np.arange(0, len(indices), self._batch_size)
        if trial.class_weights is None:
            return 1 / np.minimum(len(indices) - starts, self._batch_size)
        return 1 / np.add.reduceat(trial.class_weights[data.labels[indices]], starts, dtype=float)

    def _load_dropout_keys(self, column: int, trial: DeviceTrial, first_step: int) -> None:
        streams = [
            index for index, layer in enumerate(trial.spec.layers) if layer.kind == "dropout"
        ]
        for stream, layer in zip(streams, self._network.layers, strict=False):
            keys = derive_keys(trial.spec.seed, stream, first_step, len(layer.dropout_keys))
            layer.dropout_keys[:, column] = torch.from_numpy(keys.view(np.int32))


def _fill_table(table: Tensor, columns: Sequence[float | Array]) -> None:
    """Fill a table whose last dimension is the trial."""
    values = np.empty(table.shape[::-1], np.float32)
    with np.errstate(over="ignore"):  # an infinite step size makes its trial diverge
        for index, column in enumerate(columns):
            values[index] = column
    table.copy_(torch.from_numpy(np.ascontiguousarray(values.T)))


def compute_stack_logits(trials: Sequence[DeviceTrial], images: Tensor, indices: Array) -> Array:
    """Return the logits of trials with the same padded widths, shaped (trial, index, class)."""
    max_batch_size = MAX_EVALUATION_VALUES // (len(trials) * sum(trials[0].widths[1:]))
    batch_size = pad_size(min(max_batch_size + 1, len(indices)), BLOCK_ROWS)
    network = StackedNetwork(trials, images, batch_size, len(indices), is_training=False)
    network.batch.indices.copy_(network.upload(indices))
    class_count = trials[0].layers[-1].output_size
    logits = torch.empty(len(trials), len(indices), class_count, device=images.device)
    for batch_logits in logits.split(batch_size, dim=1):
        network.launch_forward(network.batch, range(len(network.layers)))
        batch_logits.copy_(network.layers[-1].outputs[:, : batch_logits.shape[1], :class_count])
        network.batch.step.add_(1)
    return logits.cpu().numpy()
