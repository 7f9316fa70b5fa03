from torch import nn


class Gated(nn.Module):
    def __init__(self, num_classes, width):
        super().__init__()
        self.hidden = nn.Linear(64, 2 * width)
        self.head = nn.Linear(width, num_classes)

    def forward(self, images):
        return self.head(nn.functional.glu(self.hidden(images.flatten(1))))
