"""The reference engine: any model, optimizer and loss, on any device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.models.network import Normalize
from mnist_sweep.spec.network import CnnSpec
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.augment import draw_augmentation
from mnist_sweep.train.engines.base import EpochInputs, EpochTotals
from mnist_sweep.train.engines.torch_augment import augment_images
from mnist_sweep.train.engines.torch_data import get_device_data
from mnist_sweep.train.engines.torch_dropout import replace_dropout_layers
from mnist_sweep.train.engines.torch_learner import TorchLearner
from mnist_sweep.train.loss import count_classes

# Larger evaluation batches exceed a CPU's cache.
EVALUATION_BATCH_SIZE, CPU_CNN_EVALUATION_BATCH_SIZE = 250, 50
DIVERGENCE_CHECK_INTERVAL = 32  # steps; only on a CPU, where reading the loss needs no sync


class StepInputs(NamedTuple):
    """The values that differ between steps. For an epoch, each has the step as its first axis."""

    indices: Tensor  # (batch_size,), padded in the last step
    learning_rates: Tensor  # (); on the host unless the step is capturable on CUDA
    dropout_keys: Tensor  # (dropout layer,)
    augmentation: Tensor  # (batch_size, parameter)


class TorchTrainer:
    """An epoch is `prepare_steps`, `run_step` for each step, and `read_totals`, in a `session`."""

    def __init__(self, spec: TrialSpec, data: Dataset, state: TrainingState, device: str) -> None:
        self.spec, self.device = spec, device
        self.images, self.labels = get_device_data(data, device)
        self.learner = TorchLearner(spec, state, count_classes(spec, data), device)
        self.network, self.parameter_count = self.learner.network, self.learner.parameter_count
        self.is_capturable = self.learner.optimizer.is_capturable
        self._dropouts = replace_dropout_layers(self.network, spec, device)
        self.normalize = Normalize(spec).to(device)
        sum_dtype = torch.float32 if device == "mps" else torch.float64
        self.loss_sum = torch.zeros((), dtype=sum_dtype, device=device)
        self.correct_count = torch.zeros((), dtype=torch.int64, device=device)

    def session(self) -> AbstractContextManager[None]:
        return self.learner.session()

    def train_epoch(self, inputs: EpochInputs) -> EpochTotals:
        with self.session():
            steps = iter_steps(self.prepare_steps(inputs), len(inputs.indices))
            for step_number, (step, image_count) in enumerate(steps, 1):
                self.run_step(step, image_count)
                is_checked = self.device == "cpu" and step_number % DIVERGENCE_CHECK_INTERVAL == 0
                if is_checked and not self.loss_sum.isfinite():
                    break
            return self.read_totals()

    def prepare_steps(self, inputs: EpochInputs) -> StepInputs:
        """Start an epoch, and return the inputs of all its steps."""
        self.learner.start_epoch(inputs.first_step)
        learning_rates = torch.tensor(inputs.learning_rates)
        if self.is_capturable and self.device.startswith("cuda"):
            learning_rates = learning_rates.to(self.device, torch.float32)
        dropout_keys = torch.empty(len(learning_rates), len(self._dropouts), dtype=torch.int32)
        for index, dropout in enumerate(self._dropouts):
            dropout_keys[:, index] = dropout.derive_keys(inputs.first_step, len(learning_rates))
        augmentation = draw_augmentation(self.spec, inputs.first_step, len(inputs.indices))
        return StepInputs(
            self._split_into_batches(inputs.indices),
            learning_rates,
            dropout_keys.to(self.device),
            self._split_into_batches(augmentation),
        )

    def run_step(self, step: StepInputs, image_count: int) -> None:
        """Train on the first `image_count` images of `step`, and add to the totals in place.

        With built-in components it never synchronizes, and reads no Python value that changes
        between steps, so a CUDA graph can capture it.
        """
        indices = step.indices[:image_count]
        labels = self.labels.index_select(0, indices)
        images = self.images.index_select(0, indices) / 255
        images = augment_images(images, self.spec.augmentation, step.augmentation[:image_count])
        for index, dropout in enumerate(self._dropouts):
            dropout.key = step.dropout_keys[index]
        learning_rate = step.learning_rates
        loss, logits = self.learner.train_step(
            self.normalize.forward(images),
            labels,
            learning_rate.item() if learning_rate.is_cpu else learning_rate,
        )
        self.loss_sum.add_(loss, alpha=image_count)
        self.correct_count.add_((logits.argmax(dim=1) == labels).sum())

    def read_totals(self) -> EpochTotals:
        """End the epoch, and return and reset its totals."""
        self.learner.end_epoch()
        totals = EpochTotals(float(self.loss_sum), int(self.correct_count))
        self.loss_sum.zero_()
        self.correct_count.zero_()
        return totals

    def compute_logits(self, indices: Array) -> Array:
        is_cpu_cnn = self.device == "cpu" and isinstance(self.spec.model, CnnSpec)
        batch_size = CPU_CNN_EVALUATION_BATCH_SIZE if is_cpu_cnn else EVALUATION_BATCH_SIZE
        logits = []
        with self.session(), torch.no_grad():
            self.network.eval()
            for batch in torch.tensor(indices, device=self.device).split(batch_size):
                images = self.normalize.forward(self.images.index_select(0, batch) / 255)
                logits.append(self.learner.compute_logits(images))
            return torch.vstack(logits).cpu().numpy()  # a model may squeeze a batch of one image

    def export_state(self) -> TrainingState:
        return self.learner.export_state()

    def _split_into_batches(self, values: Array) -> Tensor:
        """From (image, ...) to (step, image, ...) on the device, padded with zeros."""
        batch_size = min(self.spec.batch_size, len(values))
        step_count = -(-len(values) // batch_size)
        padded = np.zeros((step_count * batch_size, *values.shape[1:]), values.dtype)
        padded[: len(values)] = values
        batches = padded.reshape(step_count, batch_size, *values.shape[1:])
        return torch.from_numpy(batches).to(self.device)


def iter_steps(steps: StepInputs, image_count: int) -> Iterator[tuple[StepInputs, int]]:
    """Yield the arguments of `run_step` for an epoch of `image_count` images."""
    batch_size = steps.indices.shape[1]
    for step_index, values in enumerate(zip(*steps, strict=True)):
        yield StepInputs(*values), min(batch_size, image_count - step_index * batch_size)
