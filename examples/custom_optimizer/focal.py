"""A custom loss: focal loss (Lin and others, 2017), which down-weights easy images."""

from torch import Tensor
from torch.nn import functional


def compute_focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    losses = functional.cross_entropy(logits, labels, reduction="none")
    # Clamped, because the power's gradient at 0 is infinite for gamma < 1.
    error_probabilities = (1 - (-losses).exp()).clamp(min=1e-12)
    return (error_probabilities**gamma * losses).mean()
