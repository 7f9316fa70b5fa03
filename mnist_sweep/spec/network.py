"""The model families, and the layers that each one has on a given data set."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CUSTOM_KIND, CodeReference
from mnist_sweep.spec.fields import Count, Fraction, Range, Section, format_value

Shape = tuple[int, ...]
Activation = Literal["relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid"]
Depth = Annotated[int, Range(0, 1000)]
Padding = Annotated[int, Range(0, 100)]


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str  # conv, pool, norm, flatten, dense, dropout, or an activation
    shape: Shape  # of one image's output
    options: tuple[float, ...] = ()  # conv, pool: size, stride, padding; dropout: probability
    weight_shape: Shape = ()  # a layer with a weight also has a bias of size weight_shape[0]

    @property
    def parameter_count(self) -> int:
        return math.prod(self.weight_shape) + self.weight_shape[0] if self.weight_shape else 0

    @property
    def output_size(self) -> int:
        return math.prod(self.shape)


class LayerStack:
    """Builds a list of named layers, and tracks the output shape."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.layers: list[Layer] = []
        self._counts: Counter[str] = Counter()

    def add_layer(self, kind: str, *options: float, weight_shape: Shape = ()) -> None:
        self._counts[kind] += 1
        name = f"{kind}{self._counts[kind]}"
        self.layers.append(Layer(name, kind, self.shape, options, weight_shape))

    def add_norm(self) -> None:
        self.add_layer("norm", weight_shape=self.shape[:1])

    def add_sliding_window(
        self, kind: str, channels: int, size: int, stride: int, padding: int
    ) -> None:
        """Add a convolution or a pooling layer."""
        input_channels, *sides = self.shape
        self.shape = (channels, *((side + 2 * padding - size) // stride + 1 for side in sides))
        weight_shape = (channels, input_channels, size, size) if kind == "conv" else ()
        self.add_layer(kind, size, stride, padding, weight_shape=weight_shape)

    def add_dense(self, width: int) -> None:
        input_width, self.shape = self.shape[0], (width,)
        self.add_layer("dense", weight_shape=(width, input_width))

    def add_classifier(
        self, hidden: Shape, class_count: int, activation: str, dropout: float, batch_norm: bool
    ) -> tuple[Layer, ...]:
        """Add the dense layers that end the network, and return all layers."""
        self.shape = (math.prod(self.shape),)
        self.add_layer("flatten")
        for width in hidden:
            self.add_dense(width)
            if batch_norm:
                self.add_norm()
            self.add_layer(activation)
            if dropout:
                self.add_layer("dropout", dropout)
        self.add_dense(class_count)
        return tuple(self.layers)


@dataclass(frozen=True)
class ModelSpec(Section):
    prefix: ClassVar[str] = "model."

    def build_layers(self, shape: Shape, class_count: int) -> tuple[Layer, ...]:
        """Return the layers in order of definition; none for a custom model."""
        return ()


@dataclass(frozen=True)
class LinearSpec(ModelSpec):
    kind: str = "linear"

    def build_layers(self, shape: Shape, class_count: int) -> tuple[Layer, ...]:
        return MlpSpec(depth=0, width=1).build_layers(shape, class_count)


@dataclass(frozen=True, kw_only=True)
class MlpSpec(ModelSpec):
    kind: str = "mlp"
    depth: Depth
    width: Count
    hidden: tuple[Count, ...] | None = None  # overrides depth and width
    activation: Activation = "relu"
    dropout: Fraction = 0.0
    batch_norm: bool = False

    @property
    def widths(self) -> Shape:
        return (self.width,) * self.depth if self.hidden is None else self.hidden

    def build_layers(self, shape: Shape, class_count: int) -> tuple[Layer, ...]:
        return LayerStack(shape).add_classifier(
            self.widths, class_count, self.activation, self.dropout, self.batch_norm
        )


@dataclass(frozen=True, kw_only=True)
class CnnSpec(ModelSpec):
    kind: str = "cnn"
    channels: tuple[Count, ...]  # one block each
    convs_per_block: Annotated[int, Range(1, 100)] = 1
    kernel: Count
    padding: Padding
    pool_size: Count  # 1 is no pooling
    pool_stride: Count
    pool_padding: Padding = 0
    batch_norm: bool = False
    norm_after: Literal["conv", "pool"] = "conv"
    hidden: tuple[Count, ...]
    activation: Activation = "relu"
    dropout: Fraction = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pool_size > 1 and 2 * self.pool_padding > self.pool_size:
            raise UserError(
                f"model.pool_padding={self.pool_padding}: "
                f"must be at most half of model.pool_size={self.pool_size}"
            )

    def build_layers(self, shape: Shape, class_count: int) -> tuple[Layer, ...]:
        stack = LayerStack(shape)
        for channels in self.channels:
            for _ in range(self.convs_per_block):
                stack.add_sliding_window("conv", channels, self.kernel, 1, self.padding)
                if self.batch_norm and self.norm_after == "conv":
                    stack.add_norm()
                stack.add_layer(self.activation)
            if self.pool_size > 1:
                stack.add_sliding_window(
                    "pool", channels, self.pool_size, self.pool_stride, self.pool_padding
                )
            if self.batch_norm and self.norm_after == "pool":
                stack.add_norm()
        for layer in stack.layers:
            if min(layer.shape) < 1:
                raise UserError(
                    f"model.channels={format_value(self.channels)}: {layer.name} leaves no pixels "
                    f"of a {shape[1]} x {shape[2]} image; use fewer blocks, more model.padding, "
                    "or a smaller model.kernel or model.pool_size"
                )
        return stack.add_classifier(self.hidden, class_count, self.activation, self.dropout, False)


@dataclass(frozen=True, kw_only=True)
class CustomModelSpec(ModelSpec, CodeReference):
    """An `nn.Module`, or a function that returns one."""

    format_1_keys: ClassVar[tuple[str, ...]] = ("arguments", "sources")
    kind: str = CUSTOM_KIND
