"""The cross-entropy loss, which starts the backward pass."""

import numpy as np

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.training import CrossEntropySpec
from mnist_sweep.train.engines.base import EpochInputs, EpochTotals
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.layers.base import (
    Context,
    Operation,
    StepInput,
    create_batch_input,
)
from mnist_sweep.train.engines.compiled.program import Program
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate
from mnist_sweep.train.loss import compute_class_weights


class CrossEntropy(Operation):
    def __init__(self, logits: Tensor, data: Dataset, context: Context) -> None:
        self.output, self._all_labels, self._spec = logits, data.labels, context.spec
        weights = compute_class_weights(context.spec, data)
        self._class_weights = np.ones(logits.shape, np.float32) if weights is None else weights
        self._labels = allocate(context.capacity, dtype=np.int64)
        self._totals = allocate(2, dtype=np.float64)

    def add_backward(self, program: Program) -> None:
        assert isinstance(self._spec.loss, CrossEntropySpec)
        logits = self.output
        program.add_calls(
            bind_kernel(
                "loss.compute_cross_entropy",
                *(logits.values, logits.gradients, self._labels),
                *(program.batch_size, logits.shape[0], logits.width),
                *(self._class_weights, float(self._spec.loss.label_smoothing), self._totals),
            )
        )

    def prepare_epoch(self, inputs: EpochInputs) -> list[StepInput]:
        self._totals.fill(0)
        labels = self._all_labels[inputs.indices]
        return [create_batch_input(self._labels, labels, self._spec.batch_size)]

    def get_totals(self) -> EpochTotals:
        loss_sum, correct_count = self._totals.tolist()
        return EpochTotals(loss_sum, int(correct_count))
