"""Divides a group of MLP trials into stacks by shape, and runs each stack on its own stream."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

import torch

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EpochInputs, EpochTotals, TrialId
from mnist_sweep.train.engines.cuda_graphs import run_concurrently, use_device
from mnist_sweep.train.engines.torch_data import get_device_data
from mnist_sweep.train.engines.triton.stack import TrainingStack, compute_stack_logits
from mnist_sweep.train.engines.triton.trial import DeviceTrial
from mnist_sweep.train.loss import compute_class_weights

# With several stacks, one's small layers run while another's first layer uses the memory bandwidth.
MAX_STACK_SIZE = 64

Members = tuple[DeviceTrial, ...]


class TritonEngine:
    def __init__(self, data: Dataset, device: str) -> None:
        self._data, self._device = data, device
        self._trials: dict[TrialId, DeviceTrial] = {}
        self._stacks: dict[Members, TrainingStack] = {}  # of the last epoch, with their graphs
        with use_device(device):
            self._images, self._labels = get_device_data(data, device)

    def add_trial(self, spec: TrialSpec, state: TrainingState) -> int:
        class_weights = compute_class_weights(spec, self._data)
        with use_device(self._device):
            self._trials[spec.id] = DeviceTrial(spec, state, class_weights, self._device)
        return spec.parameter_count

    def remove_trial(self, trial_id: TrialId) -> None:
        trial = self._trials.pop(trial_id)
        self._stacks = {key: stack for key, stack in self._stacks.items() if trial not in key}

    def train_epoch(self, inputs: Mapping[TrialId, EpochInputs]) -> dict[TrialId, EpochTotals]:
        """Allocate first, so that after a `MemoryError` no trial has taken a step."""
        with use_device(self._device):
            stacks = self._update_stacks(inputs)
            for stack in stacks:
                stack.load_epoch([inputs[trial.spec.id] for trial in stack.trials], self._data)
            if self._images.is_cuda:
                run_concurrently([(torch.cuda.Stream(), stack.launch_epoch()) for stack in stacks])
            else:
                for stack in stacks:
                    list(stack.launch_epoch())
            return {
                trial.spec.id: totals
                for stack in stacks
                for trial, totals in zip(stack.trials, stack.read_totals(), strict=True)
            }

    def compute_logits(self, trial_ids: Sequence[TrialId], indices: Array) -> dict[TrialId, Array]:
        logits: dict[TrialId, Array] = {}
        with use_device(self._device):
            for members in self._partition_trials(trial_ids, lambda spec: None):
                stack_logits = compute_stack_logits(members, self._images, indices)
                logits.update(zip((trial.spec.id for trial in members), stack_logits, strict=True))
        return logits

    def export_state(self, trial_id: TrialId) -> TrainingState:
        return self._trials[trial_id].export_state()

    def _update_stacks(self, inputs: Mapping[TrialId, EpochInputs]) -> list[TrainingStack]:
        """Keep the stacks whose members are unchanged, and create the others."""
        partition = self._partition_trials(
            inputs, lambda spec: (spec.batch_size, len(inputs[spec.id].indices))
        )
        self._stacks = {key: self._stacks[key] for key in partition if key in self._stacks}
        for members in partition:
            if members not in self._stacks:
                image_count = len(inputs[members[0].spec.id].indices)
                stack = TrainingStack(members, self._images, self._labels, image_count)
                self._stacks[members] = stack
        return list(self._stacks.values())

    def _partition_trials(
        self, trial_ids: Iterable[TrialId], get_key: Callable[[TrialSpec], Hashable]
    ) -> list[Members]:
        """Divide the trials by padded widths, precision and `get_key`."""
        trials_by_key = defaultdict(list)
        for trial in map(self._trials.__getitem__, trial_ids):
            trials_by_key[trial.widths, trial.spec.precision, get_key(trial.spec)].append(trial)
        return [
            members
            for trials in trials_by_key.values()
            for members in itertools.batched(trials, MAX_STACK_SIZE)
        ]
