"""Records the input and output of each layer of a network, for one image."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mnist_sweep.data.dataset import Array


@dataclass(frozen=True)
class LayerTrace:
    name: str
    kind: str  # the module's class
    parameter_count: int
    input: Array  # without the batch axis
    output: Array
    weight: Array | None  # of a convolution or a dense layer

    @property
    def is_convolution(self) -> bool:
        return self.weight is not None and self.weight.ndim == 4

    @property
    def is_dense(self) -> bool:
        return self.weight is not None and self.output.ndim == 1

    @property
    def is_pooling(self) -> bool:
        return "Pool" in self.kind and self.input.ndim == self.output.ndim == 3


@torch.no_grad()
def trace_layers(model: nn.Sequential, image: Array) -> tuple[list[LayerTrace], Array]:
    """Return the layers in execution order, and the logits. `model` is from `build_model`."""
    layers: list[LayerTrace] = []
    input_stack: list[Array] = []  # of the modules that have been called and have not returned

    def record_input(module: nn.Module, arguments: Any, keywords: Any) -> None:
        input_stack.append(_copy_first_item([*arguments, *keywords.values()]))

    def record_output(name: str, module: nn.Module, arguments: Any, output: Any) -> None:
        is_repeated = any(layer.name == name for layer in layers)  # its parameters count once
        count = 0 if is_repeated else sum(x.numel() for x in module.parameters(recurse=False))
        weight = None
        if isinstance(module, nn.Conv2d | nn.Linear):
            weight = module.weight.detach().numpy()
        arrays = input_stack.pop(), _copy_first_item(output), weight
        layers.append(LayerTrace(name, type(module).__name__, count, *arrays))

    with contextlib.ExitStack() as hooks:
        for name, module in model.get_submodule("network").named_modules():
            if list(module.parameters(recurse=False)) or not list(module.children()):
                output_hook = functools.partial(record_output, name or "network")
                hooks.enter_context(
                    module.register_forward_pre_hook(record_input, with_kwargs=True)
                )
                hooks.enter_context(module.register_forward_hook(output_hook))
        logits = model(torch.tensor(image)[None] / 255)
    return layers, _copy_first_item(logits)


def _copy_first_item(values: Any) -> Array:
    """Copy, since the next layer may work in place. Recurrent layers return several tensors."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    if not isinstance(values, Tensor):
        return np.empty(0)
    return np.array(torch.atleast_2d(values)[0].numpy())
