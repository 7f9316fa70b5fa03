"""The interfaces of an engine and of its factory."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec

TrialId = str


class EpochInputs(NamedTuple):
    indices: Array  # of the data set's images, in the order of training
    learning_rates: Array  # one for each step
    first_step: int  # how many steps the trial has taken before


class EpochTotals(NamedTuple):
    loss_sum: float  # over the images; not finite if the trial diverged
    correct_count: int


class Engine(Protocol):
    """Holds a group of trials on one device. No trial's numbers depend on the others."""

    def add_trial(self, spec: TrialSpec, state: TrainingState) -> int:
        """Load a trial from `state`, and return its parameter count.

        Raises:
            MemoryError: The device has no room for the trial. The group is unchanged.
        """

    def remove_trial(self, trial_id: TrialId) -> None: ...

    def train_epoch(self, inputs: Mapping[TrialId, EpochInputs]) -> dict[TrialId, EpochTotals]:
        """Train the trials in `inputs` for one epoch, and leave the others unchanged."""

    def compute_logits(self, trial_ids: Sequence[TrialId], indices: Array) -> dict[TrialId, Array]:
        """Return each trial's logits in evaluation mode, shaped (index, class)."""

    def export_state(self, trial_id: TrialId) -> TrainingState:
        """Return a copy of the trial's state, without its history."""


class EngineFactory(Protocol):
    """Describes an engine without importing it. `device` is `cpu`, `mps`, `cuda` or `cuda:N`."""

    name: str  # the value of the `engine` key and column
    module: str  # what a worker imports while it waits for its first trial

    def supports(self, spec: TrialSpec, device: str) -> bool:
        """Return whether the engine can train `spec`, which need not be bound to its data."""

    def get_group_key(self, spec: TrialSpec, device: str) -> Hashable | None:
        """Return what the trials of one group share; None if training together gains nothing."""

    def estimate_seconds(self, spec: TrialSpec, device: str) -> float:
        """Return the trial's training time, roughly. `engine=auto` takes the lowest."""

    def estimate_memory(self, spec: TrialSpec, parameter_count: int) -> int:
        """Return the bytes that the trial needs on its device, roughly."""

    def create_engine(self, spec: TrialSpec, data: Dataset, device: str) -> Engine:
        """Return an empty engine for the trials with the group key of `spec`."""


class Trainer(Protocol):
    """Trains one trial. The methods are those of `Engine`, for a group of one."""

    parameter_count: int

    def train_epoch(self, inputs: EpochInputs) -> EpochTotals: ...

    def compute_logits(self, indices: Array) -> Array: ...

    def export_state(self) -> TrainingState: ...


class SerialEngine:
    """An engine that trains its trials one after another, each with its own `Trainer`."""

    def __init__(self, create_trainer: Callable[[TrialSpec, TrainingState], Trainer]) -> None:
        self._create_trainer = create_trainer
        self._trainers: dict[TrialId, Trainer] = {}

    def add_trial(self, spec: TrialSpec, state: TrainingState) -> int:
        self._trainers[spec.id] = self._create_trainer(spec, state)
        return self._trainers[spec.id].parameter_count

    def remove_trial(self, trial_id: TrialId) -> None:
        del self._trainers[trial_id]

    def train_epoch(self, inputs: Mapping[TrialId, EpochInputs]) -> dict[TrialId, EpochTotals]:
        return {key: self._trainers[key].train_epoch(value) for key, value in inputs.items()}

    def compute_logits(self, trial_ids: Sequence[TrialId], indices: Array) -> dict[TrialId, Array]:
        return {key: self._trainers[key].compute_logits(indices) for key in trial_ids}

    def export_state(self, trial_id: TrialId) -> TrainingState:
        return self._trainers[trial_id].export_state()
