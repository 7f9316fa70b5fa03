"""The interface between the torch engine and an optimizer."""

import abc
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mnist_sweep.custom.loader import CodeLoader
from mnist_sweep.spec.optimizer import OptimizerSpec

LearningRate = float | Tensor  # on CUDA a 0-d tensor, so that a captured step can vary it
Closure = Callable[[], Tensor]


@dataclass(frozen=True)
class OptimizerContext:
    parameters: dict[str, Tensor]  # the trainable ones, by name
    network: nn.Module
    lr: float  # before the schedule
    loader: CodeLoader


class Optimizer[Spec: OptimizerSpec](abc.ABC):
    is_capturable: ClassVar[bool] = True  # whether a CUDA graph can replay `step`

    def __init__(self, spec: Spec, context: OptimizerContext) -> None:
        self.spec, self.parameters = spec, context.parameters

    def start_epoch(self, first_step: int) -> None:  # noqa: B027
        """Prepare for an epoch that follows `first_step` steps."""

    @abc.abstractmethod
    def step(self, learning_rate: LearningRate, closure: Closure) -> None:
        """Update the parameters that have a gradient. Called under `torch.no_grad`.

        Args:
            learning_rate: The schedule's value for this step.
            closure: Computes the batch's loss and gradients again, and returns the loss.
        """

    def end_epoch(self) -> None:  # noqa: B027
        """Prepare the parameters for evaluation."""

    @abc.abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return all that is needed to continue, in the types that `serialization` supports."""

    @abc.abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned. Its tensors are on the CPU."""


class MomentOptimizer[Spec: OptimizerSpec](Optimizer[Spec]):
    """An optimizer whose state is `spec.moment_count` tensors for each parameter, initially zero.

    Their keys are `<moment index>/<parameter name>` in every engine. Subclasses call no
    `torch.optim` class, since those import torch's compiler, which takes 2 s in each worker.
    """

    def __init__(self, spec: Spec, context: OptimizerContext) -> None:
        super().__init__(spec, context)
        self.moments = [
            {name: torch.zeros_like(parameter) for name, parameter in self.parameters.items()}
            for _ in range(spec.moment_count)
        ]

    def iter_gradients(self) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Yield the name, value and gradient of each parameter that the loss depends on."""
        for name, parameter in self.parameters.items():
            if parameter.grad is not None:
                yield name, parameter, parameter.grad

    def state_dict(self) -> dict[str, Any]:
        return {
            f"{index}/{name}": tensor
            for index, moment in enumerate(self.moments)
            for name, tensor in moment.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, tensor in self.state_dict().items():
            tensor.copy_(state[key])


def create_optimizer(spec: OptimizerSpec, context: OptimizerContext) -> Optimizer[Any]:
    adapter: type[Optimizer[Any]] = pkgutil.resolve_name(f"{__package__}.{spec.adapter}")
    return adapter(spec, context)
