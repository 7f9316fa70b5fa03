"""Builds the `nn.Module` that a spec describes."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from mnist_sweep.custom.loader import CodeLoader, bind_arguments
from mnist_sweep.custom.seeding import fork_generators
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.network import CustomModelSpec, Layer
from mnist_sweep.spec.state import Arrays
from mnist_sweep.spec.trial import TrialSpec

PARAMETERLESS_LAYERS: dict[str, type[nn.Module]] = {
    "flatten": nn.Flatten,
    "dropout": nn.Dropout,
    "pool": nn.MaxPool2d,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


class Normalize(nn.Module):
    """Applies a trial's normalization to pixel values from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: TrialSpec) -> None:
        super().__init__()
        for name, values in vars(spec.normalization).items():
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def build_network(spec: TrialSpec, weights: Arrays, loader: CodeLoader | None = None) -> nn.Module:
    """Return the trial's network, from normalized images to logits.

    Args:
        spec: The trial. Its seed initializes whatever `weights` omits.
        weights: Arrays by `state_dict` key.
        loader: Imports a custom model; by default, a new one.
    """
    with fork_generators(spec.seed):
        if isinstance(spec.model, CustomModelSpec):
            network = _build_custom_model(spec.model, spec.info, loader or CodeLoader([spec.model]))
        else:
            modules = OrderedDict((layer.name, _build_layer(layer)) for layer in spec.layers)
            network = nn.Sequential(modules)
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    network.load_state_dict(network.state_dict() | tensors)
    return network


def _build_custom_model(model: CustomModelSpec, data: DataInfo, loader: CodeLoader) -> nn.Module:
    optional = {"input_shape": data.shape, "num_classes": len(data.classes)}
    with loader.activate():
        network = bind_arguments(loader.load_target(model), model, optional)()
        if not isinstance(network, nn.Module):
            raise TypeError(f"{model.target} returns {type(network).__name__}; expected nn.Module")
        if any(map(nn.parameter.is_lazy, network.state_dict().values())):
            network.eval()(torch.zeros(2, *data.shape))  # materializes the lazy parameters
            network.train()
    return network


def _build_layer(layer: Layer) -> nn.Module:
    match layer.kind:
        case "dense":
            return nn.Linear(layer.weight_shape[1], layer.weight_shape[0])
        case "conv":
            size, stride, padding = map(int, layer.options)
            return nn.Conv2d(layer.weight_shape[1], layer.weight_shape[0], size, stride, padding)
        case "norm":
            batch_norm = nn.BatchNorm1d if len(layer.shape) == 1 else nn.BatchNorm2d
            return batch_norm(layer.shape[0])
    return PARAMETERLESS_LAYERS[layer.kind](*layer.options)
