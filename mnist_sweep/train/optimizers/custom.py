"""Adapts a user's `torch.optim.Optimizer`."""

import inspect
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from mnist_sweep.custom.loader import bind_arguments
from mnist_sweep.spec.optimizer import CustomOptimizerSpec
from mnist_sweep.train.optimizers.base import Closure, LearningRate, Optimizer, OptimizerContext


class CustomOptimizer(Optimizer[CustomOptimizerSpec]):
    is_capturable: ClassVar[bool] = False

    def __init__(self, spec: CustomOptimizerSpec, context: OptimizerContext) -> None:
        super().__init__(spec, context)
        target = context.loader.load_target(spec)
        takes_model = next(iter(inspect.signature(target).parameters), None) == "model"
        first_argument = context.network if takes_model else list(self.parameters.values())
        self._optimizer = bind_arguments(target, spec, {})(first_argument, lr=context.lr)
        # Parameter groups keep the ratios of their learning rates under the schedule.
        self._lr_ratios = [group["lr"] / context.lr for group in self._optimizer.param_groups]
        closure = inspect.signature(self._optimizer.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is inspect.Parameter.empty

    def start_epoch(self, first_step: int) -> None:
        if hasattr(self._optimizer, "train"):  # schedule-free optimizers have two modes
            self._optimizer.train()

    def step(self, learning_rate: LearningRate, closure: Closure) -> None:
        for group, ratio in zip(self._optimizer.param_groups, self._lr_ratios, strict=True):
            group["lr"] = ratio * learning_rate
        if self._needs_closure:
            self._optimizer.step(closure)
        else:
            self._optimizer.step()

    def end_epoch(self) -> None:
        if hasattr(self._optimizer, "eval"):
            self._optimizer.eval()

    def state_dict(self) -> dict[str, Any]:
        # A counter such as `self.t` is state too, which `Optimizer.state_dict` omits.
        attributes = vars(self._optimizer).items()
        numbers = {name: value for name, value in attributes if isinstance(value, int | float)}
        return {"optimizer": self._optimizer.state_dict(), "attributes": numbers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        preserved = list(_pop_castable_values(state["optimizer"].get("state", {})))
        self._optimizer.load_state_dict(state["optimizer"])
        vars(self._optimizer).update(state["attributes"])
        parameters = [item for group in self._optimizer.param_groups for item in group["params"]]
        for index, key, value in preserved:
            parameter = parameters[index]
            restored = value.to(parameter.device) if isinstance(value, Tensor) else value
            self._optimizer.state[parameter][key] = restored


def _pop_castable_values(state: dict[Any, Any]) -> Iterator[tuple[int, str, Any]]:
    """Remove and yield what `Optimizer.load_state_dict` would cast to float32 or corrupt."""
    for index, values in state.items():
        if not isinstance(index, int):
            continue
        for key, value in list(values.items()):
            has_other_dtype = isinstance(value, Tensor) and value.dtype != torch.float32
            if key != "step" and (has_other_dtype or isinstance(value, str | np.ndarray)):
                yield index, key, values.pop(key)
