"""Muon (Keller Jordan and others, 2024) for matrices and filters, and AdamW for other parameters.

`torch.optim.Muon` refuses biases and filters, and computes in bfloat16, which many CPUs emulate.
"""

import dataclasses
import math

import torch
from torch import Tensor

from mnist_sweep.spec.optimizer import AdamSpec, MuonSpec
from mnist_sweep.train.optimizers.adam import Adam
from mnist_sweep.train.optimizers.base import (
    Closure,
    LearningRate,
    MomentOptimizer,
    OptimizerContext,
)

NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
ADAMW_UPDATE_RMS = 0.2  # Muon's updates are scaled to it, so that one learning rate suits both


class Muon(MomentOptimizer[MuonSpec]):
    def __init__(self, spec: MuonSpec, context: OptimizerContext) -> None:
        matrices = {name: item for name, item in context.parameters.items() if item.ndim >= 2}
        vectors = {name: item for name, item in context.parameters.items() if item.ndim < 2}
        super().__init__(spec, dataclasses.replace(context, parameters=matrices))
        adamw = AdamSpec(
            kind="adamw",
            lr=spec.lr,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=spec.weight_decay,
        )
        self._adamw = Adam(adamw, dataclasses.replace(context, parameters=vectors))

    def start_epoch(self, first_step: int) -> None:
        self._adamw.start_epoch(first_step)

    def step(self, learning_rate: LearningRate, closure: Closure) -> None:
        spec = self.spec
        for name, parameter, gradient in self.iter_gradients():
            velocity = self.moments[0][name].lerp_(gradient, 1 - spec.momentum)
            nesterov_update = gradient.lerp(velocity, spec.momentum).flatten(1)
            update = orthogonalize(nesterov_update, spec.ns_steps)
            update *= ADAMW_UPDATE_RMS * math.sqrt(max(update.shape))
            update = update.reshape(parameter.shape).add(parameter, alpha=spec.weight_decay)
            parameter.sub_(learning_rate * update)
        if any(self._adamw.iter_gradients()):
            self._adamw.step(learning_rate, closure)

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | self._adamw.state_dict()


def orthogonalize(matrix: Tensor, step_count: int) -> Tensor:
    """Move the singular values of `matrix` towards 1, by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T, step_count).T  # for the smaller Gram matrix
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(step_count):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
