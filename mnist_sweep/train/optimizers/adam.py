"""Adam and AdamW."""

import torch
from torch import Tensor
from torch.optim.adam import adam

from mnist_sweep.spec.optimizer import AdamSpec
from mnist_sweep.train.optimizers.base import (
    Closure,
    LearningRate,
    MomentOptimizer,
    OptimizerContext,
)


class Adam(MomentOptimizer[AdamSpec]):
    def __init__(self, spec: AdamSpec, context: OptimizerContext) -> None:
        super().__init__(spec, context)
        self._step_counts = {
            name: torch.zeros((), device=parameter.device)
            for name, parameter in self.parameters.items()
        }

    def start_epoch(self, first_step: int) -> None:
        for step_count in self._step_counts.values():
            step_count.fill_(first_step)

    def step(self, learning_rate: LearningRate, closure: Closure) -> None:
        names, parameters, gradients = zip(*self.iter_gradients(), strict=True)
        adam(
            list(parameters),
            list(gradients),
            exp_avgs=[self.moments[0][name] for name in names],
            exp_avg_sqs=[self.moments[1][name] for name in names],
            max_exp_avg_sqs=[],
            state_steps=[self._step_counts[name] for name in names],
            lr=learning_rate,
            beta1=self.spec.beta1,
            beta2=self.spec.beta2,
            eps=self.spec.eps,
            weight_decay=self.spec.weight_decay,
            decoupled_weight_decay=self.spec.kind == "adamw",
            amsgrad=False,
            maximize=False,
            capturable=isinstance(learning_rate, Tensor),
            fused=True,
        )
