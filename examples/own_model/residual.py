"""A custom model: any `nn.Module` from normalized images to logits."""

import math

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, input_shape: tuple[int, ...], num_classes: int, width: int, blocks: int):
        super().__init__()
        self.stem = nn.Linear(math.prod(input_shape), width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.head = nn.Linear(width, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        values = self.stem(images.flatten(1)).relu()
        for block in self.blocks:
            values = values + block(values).relu()
        return self.head(values)
