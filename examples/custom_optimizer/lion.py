"""A custom optimizer: Lion (Chen and others, 2023), which steps by the sign of a momentum."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Lion(torch.optim.Optimizer):
    def __init__(
        self, params: Iterable[Tensor], lr: float, beta1: float, beta2: float, weight_decay: float
    ) -> None:
        defaults = {"lr": lr, "beta1": beta1, "beta2": beta2, "weight_decay": weight_decay}
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state["momentum"] = torch.zeros_like(parameter)
                direction = parameter.grad.lerp(state["momentum"], group["beta1"]).sign_()
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction, alpha=group["lr"])
                state["momentum"].lerp_(parameter.grad, 1 - group["beta2"])
