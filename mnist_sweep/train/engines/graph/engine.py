"""Trains a group of any models at once: each trial replays its own graph on its own stream."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import torch

from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EpochInputs, EpochTotals, TrialId
from mnist_sweep.train.engines.cuda_graphs import (
    Launches,
    capture_graph,
    run_concurrently,
    use_device,
)
from mnist_sweep.train.engines.graph.safety import HostSnapshot, forbid_synchronization
from mnist_sweep.train.engines.torch_engine import StepInputs, TorchTrainer

STEPS_PER_GRAPH = 8
WARMUP_STEP_COUNT = 2  # the first initializes lazy state, and the second must not change any


class GraphEngine:
    def __init__(self, data: Dataset, device: str) -> None:
        self._data, self._device = data, device
        self.trials: dict[TrialId, GraphedTrial] = {}

    def add_trial(self, spec: TrialSpec, state: TrainingState) -> int:
        with use_device(self._device):
            trainer = TorchTrainer(spec, self._data, state, self._device)
            self.trials[spec.id] = GraphedTrial(trainer)
        return trainer.parameter_count

    def remove_trial(self, trial_id: TrialId) -> None:
        del self.trials[trial_id]

    def train_epoch(self, inputs: Mapping[TrialId, EpochInputs]) -> dict[TrialId, EpochTotals]:
        """After an exception, the trials' states are undefined."""
        trials = {trial_id: self.trials[trial_id] for trial_id in inputs}
        with use_device(self._device):
            run_concurrently(
                [(trial.stream, trial.launch_epoch(inputs[key])) for key, trial in trials.items()]
            )
            return {trial_id: trial.read_totals() for trial_id, trial in trials.items()}

    def compute_logits(self, trial_ids: Sequence[TrialId], indices: Array) -> dict[TrialId, Array]:
        with use_device(self._device):
            return {key: self.trials[key].trainer.compute_logits(indices) for key in trial_ids}

    def export_state(self, trial_id: TrialId) -> TrainingState:
        return self.trials[trial_id].trainer.export_state()


class GraphedTrial:
    """Takes the steps of `TorchTrainer.train_epoch`, most of them by replaying a graph.

    The warm-up is the epoch's first steps, so nothing is restored after it.
    """

    def __init__(self, trainer: TorchTrainer) -> None:
        self.trainer = trainer
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None
        self._is_capturable = trainer.is_capturable
        # Concurrent graphs must not share a generator, whose offset each replay overwrites.
        self._generator = torch.Generator(trainer.device)
        self._snapshot: HostSnapshot | None = None  # at the capture

    def launch_epoch(self, inputs: EpochInputs) -> Launches:
        """A session changes global state, so none stays open across a `yield`."""
        image_count = len(inputs.indices)
        with self._open_session():
            steps = self.trainer.prepare_steps(inputs)
            step_count, batch_size = steps.indices.shape
            full_step_count = image_count // batch_size
            if self._snapshot and not self._snapshot.is_current(self.trainer):
                self.graph = None
            next_step = 0
            is_long = full_step_count >= WARMUP_STEP_COUNT + STEPS_PER_GRAPH
            if self._is_capturable and is_long and not self.graph:
                self._capture_graph(steps)
                next_step = WARMUP_STEP_COUNT
            if not self.graph:
                self._run_steps(steps, range(next_step, step_count), image_count)
                return
        while next_step + STEPS_PER_GRAPH <= full_step_count:
            for buffer, values in zip(self._graph_inputs, steps, strict=True):
                buffer.copy_(values[next_step : next_step + STEPS_PER_GRAPH])
            self.graph.replay()
            next_step += STEPS_PER_GRAPH
            yield
        with self._open_session():
            self._run_steps(steps, range(next_step, step_count), image_count)

    def read_totals(self) -> EpochTotals:
        with self._open_session():
            return self.trainer.read_totals()

    def _capture_graph(self, steps: StepInputs) -> None:
        """Take the warm-up steps, and set `graph` unless a replay would differ from eager steps."""
        batch_size = steps.indices.shape[1]
        image_count = STEPS_PER_GRAPH * batch_size
        self._run_steps(steps, range(1), image_count)
        snapshot = HostSnapshot(self.trainer)
        self._run_steps(steps, range(1, WARMUP_STEP_COUNT), image_count)
        if not snapshot.is_current(self.trainer) or snapshot.has_drawn_numbers():
            self._is_capturable = False
            return
        inputs = StepInputs(*(values[:STEPS_PER_GRAPH].clone() for values in steps))
        try:
            with forbid_synchronization():
                self.graph = capture_graph(
                    lambda: self._run_steps(inputs, range(STEPS_PER_GRAPH), image_count)
                )
        except RuntimeError:  # an error that is not about the capture recurs in the eager steps
            self._is_capturable = False
        self._graph_inputs, self._snapshot = inputs, snapshot

    def _run_steps(self, steps: StepInputs, step_indices: range, image_count: int) -> None:
        batch_size = steps.indices.shape[1]
        for index in step_indices:
            step = StepInputs(*(values[index] for values in steps))
            self.trainer.run_step(step, min(batch_size, image_count - index * batch_size))

    @contextlib.contextmanager
    def _open_session(self) -> Iterator[None]:
        default_generator = torch.cuda.default_generators[torch.cuda.current_device()]
        with self.trainer.session():
            previous_state = default_generator.graphsafe_get_state()
            default_generator.graphsafe_set_state(self._generator)
            try:
                yield
            finally:
                default_generator.graphsafe_set_state(previous_state)
