"""Trains one trial by running its programs."""

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EpochInputs, EpochTotals
from mnist_sweep.train.engines.compiled.layers.base import Context, StepInput
from mnist_sweep.train.engines.compiled.layers.loss import CrossEntropy
from mnist_sweep.train.engines.compiled.lowering import lower_network
from mnist_sweep.train.engines.compiled.optimizer import Optimizer
from mnist_sweep.train.engines.compiled.program import Program, link_programs
from mnist_sweep.train.engines.compiled.state import export_state, load_state
from mnist_sweep.train.engines.compiled.strategy import get_thread_count
from mnist_sweep.train.engines.compiled.tensor import allocate
from mnist_sweep.train.engines.compiled.threads import ThreadTeam

EVALUATION_BATCH_SIZE = 64
MAX_EVALUATION_VALUES = 2**23  # of all layers' outputs, unless a training batch has more
DIVERGENCE_CHECK_STEPS = 32


class CompiledTrainer:
    def __init__(self, spec: TrialSpec, data: Dataset, state: TrainingState) -> None:
        self.parameter_count = spec.parameter_count
        self._spec, self._images = spec, np.ascontiguousarray(data.images)
        batch_size = min(spec.batch_size, spec.info.train_count)
        self._optimizer = Optimizer(spec)
        affordable_size = MAX_EVALUATION_VALUES // sum(layer.output_size for layer in spec.layers)
        evaluation_size = min(max(affordable_size, batch_size), EVALUATION_BATCH_SIZE)
        context = Context(spec, max(batch_size, evaluation_size), self._optimizer)
        self._pixels = allocate(context.capacity, *spec.info.shape, dtype=np.uint8)
        self._operations = lower_network(self._pixels, context)
        self._loss = CrossEntropy(self._operations[-1].output, data, context)
        self._operations.append(self._loss)
        self._state_views = {
            name: views
            for item in self._operations
            for name, views in item.get_state_views().items()
        }
        load_state(self._state_views, state)
        # Built now, so that no epoch's time includes compilation.
        batch_sizes = {batch_size, spec.info.train_count % batch_size} - {0}
        self._steps = {size: self._build_program(size, is_training=True) for size in batch_sizes}
        self._evaluation = self._build_program(evaluation_size, is_training=False)
        link_programs([*self._steps.values(), self._evaluation], ThreadTeam(get_thread_count(spec)))

    def train_epoch(self, inputs: EpochInputs) -> EpochTotals:
        settings = self._optimizer.compute_step_settings(inputs)
        step_inputs = [StepInput(self._optimizer.step_settings, settings)]
        for operation in self._operations:
            step_inputs += operation.prepare_epoch(inputs)
        with _configure_numpy():
            for step, start in enumerate(range(0, len(inputs.indices), self._spec.batch_size)):
                for buffer, table in step_inputs:
                    buffer[...] = table[step]
                batch = inputs.indices[start : start + self._spec.batch_size]
                self._load_images(batch)
                self._steps[len(batch)].run()
                is_check_due = step % DIVERGENCE_CHECK_STEPS == 0
                if is_check_due and not math.isfinite(self._loss.get_totals().loss_sum):
                    break
        return self._loss.get_totals()

    def compute_logits(self, indices: Array) -> Array:
        (class_count,), outputs = self._loss.output.shape, self._loss.output.values
        logits = np.empty((len(indices), class_count), np.float32)
        with _configure_numpy():
            for operation in self._operations:
                operation.prepare_evaluation()
            for start in range(0, len(indices), self._evaluation.batch_size):
                batch = indices[start : start + self._evaluation.batch_size]
                self._load_images(batch)
                self._evaluation.run()  # after a partial batch, the other rows are ignored
                logits[start : start + len(batch)] = outputs[: len(batch), :class_count]
        return logits

    def export_state(self) -> TrainingState:
        return export_state(self._state_views, self._spec)

    def _load_images(self, indices: Array) -> None:
        # With `mode="raise"`, NumPy would copy through a temporary array.
        self._images.take(indices, axis=0, out=self._pixels[: len(indices)], mode="clip")

    def _build_program(self, batch_size: int, *, is_training: bool) -> Program:
        program = Program(batch_size, is_training=is_training)
        for operation in self._operations:
            operation.add_forward(program)
        if is_training:
            for operation in reversed(self._operations):
                operation.add_backward(program)
            self._optimizer.add_clipped_update(program)
        return program


@contextlib.contextmanager
def _configure_numpy() -> Iterator[None]:
    """Keep BLAS to one thread, since its threads spin, and let a diverging trial overflow."""
    with _find_thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


_find_thread_pools = functools.cache(ThreadpoolController)
