"""Stochastic gradient descent, with optional momentum."""

from typing import cast

from torch import Tensor
from torch.optim.sgd import sgd

from mnist_sweep.spec.optimizer import SgdSpec
from mnist_sweep.train.optimizers.base import Closure, LearningRate, MomentOptimizer


class Sgd(MomentOptimizer[SgdSpec]):
    def step(self, learning_rate: LearningRate, closure: Closure) -> None:
        names, parameters, gradients = zip(*self.iter_gradients(), strict=True)
        has_momentum = self.spec.momentum > 0
        velocities: list[Tensor | None] = [
            self.moments[0][name] if has_momentum else None for name in names
        ]
        sgd(
            list(parameters),
            list(gradients),
            velocities,
            lr=cast(float, learning_rate),  # the fused kernel also takes a tensor
            weight_decay=self.spec.weight_decay,
            momentum=self.spec.momentum,
            nesterov=self.spec.nesterov and has_momentum,
            dampening=0.0,
            maximize=False,
            fused=True,
        )
