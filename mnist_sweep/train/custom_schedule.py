"""Runs a user's learning rate scheduler on a placeholder optimizer.

Every engine can use the resulting learning rates. A resumed trial replays the scheduler from its
history, so a checkpoint holds no scheduler state.
"""

import inspect
from typing import Any

import numpy as np
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau

from mnist_sweep.custom.loader import CodeLoader, bind_arguments
from mnist_sweep.custom.seeding import fork_generators
from mnist_sweep.data.dataset import Array
from mnist_sweep.messages import UserError
from mnist_sweep.spec.state import History
from mnist_sweep.spec.training import CustomScheduleSpec
from mnist_sweep.spec.trial import TrialSpec

STEP_COUNT_ARGUMENTS = {"total_steps", "steps_per_epoch"}  # these imply `interval=step`
UNSCHEDULED_KEYS = {"momentum", "betas", "weight_decay"}


class _PlaceholderOptimizer(torch.optim.Optimizer):
    def step(self, closure: Any = None) -> Any:
        """Do nothing. A scheduler warns unless this is called before its own `step`."""


class CustomSchedule:
    def __init__(self, spec: TrialSpec, schedule: CustomScheduleSpec) -> None:
        self._spec = spec
        self._loader = CodeLoader([schedule])
        self._optimizer = _PlaceholderOptimizer([torch.zeros(1)], {"lr": spec.lr})
        self._epoch = 0  # the last one whose learning rates were computed
        target = self._loader.load_target(schedule)
        optional = {
            "epochs": spec.epochs,
            "steps_per_epoch": spec.steps_per_epoch,
            "total_steps": spec.epochs * spec.steps_per_epoch,
        }
        with self._loader.activate(), fork_generators(spec.seed):
            self._scheduler = bind_arguments(target, schedule, optional)(self._optimizer)
        self._is_per_step = schedule.interval == "step"
        if schedule.interval == "auto":
            declared = inspect.signature(target).parameters
            self._is_per_step = not STEP_COUNT_ARGUMENTS.isdisjoint(declared)
        reads_metric = isinstance(self._scheduler, ReduceLROnPlateau)
        if reads_metric and self._is_per_step:
            raise UserError("ReduceLROnPlateau needs interval=epoch")
        if reads_metric and not spec.info.val_count:
            raise UserError(
                "ReduceLROnPlateau needs validation images, and val_fraction=0 (which `refit` "
                "sets) leaves none; add a schedule that reads no metric, such as lr_schedule=cosine"
            )

    def compute_learning_rates(self, history: History) -> Array:
        """Return the learning rates of the epoch after `history`, which may only grow."""
        with self._loader.activate():
            while self._epoch <= len(history):
                with fork_generators(self._spec.seed + self._epoch + 1):
                    self._learning_rates = self._run_epoch(history[: self._epoch])
                self._epoch += 1
        return self._learning_rates

    def _run_epoch(self, history: History) -> Array:
        (group,) = self._optimizer.param_groups
        learning_rates = np.empty(self._spec.steps_per_epoch)
        for step_index in range(len(learning_rates)):
            is_due = self._is_per_step or step_index == 0
            if is_due and (history or step_index):
                self._step_scheduler(history)
            learning_rates[step_index] = group["lr"]
        if keys := UNSCHEDULED_KEYS & group.keys():
            raise ValueError(f"the scheduler sets {', '.join(sorted(keys))}; only lr can vary")
        if not (learning_rates >= 0).all():
            raise ValueError(f"the scheduler gives lr={learning_rates.min()}; expected 0 or more")
        return learning_rates

    def _step_scheduler(self, history: History) -> None:
        self._optimizer.step()
        if isinstance(self._scheduler, ReduceLROnPlateau):
            metric = "val_loss" if self._scheduler.mode == "min" else "val_acc"
            self._scheduler.step(history[-1][metric])
        else:
            self._scheduler.step()
