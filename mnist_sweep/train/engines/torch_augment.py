"""Applies the parameters from `draw_augmentation` to a batch of images."""

import torch
from torch import Tensor
from torch.nn import functional

from mnist_sweep.spec.training import AffineSpec, AugmentationSpec, FlipCropSpec


def augment_images(images: Tensor, augmentation: AugmentationSpec, parameters: Tensor) -> Tensor:
    """`images` are floats, shaped (image, channel, y, x), and `parameters` has a row for each."""
    match augmentation:
        case AffineSpec():
            matrices = parameters.view(-1, 2, 3)
            grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
            return functional.grid_sample(images, grid, align_corners=False)
        case FlipCropSpec(padding=padding):
            return _flip_and_crop(images, padding, parameters)
    return images


def _flip_and_crop(images: Tensor, padding: int, parameters: Tensor) -> Tensor:
    image_count, _, height, width = images.shape
    is_flipped, top, left = parameters.long().unbind(dim=1)
    images = torch.where(is_flipped.bool()[:, None, None, None], images.flip(3), images)
    padded = functional.pad(images, [padding] * 4)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # (image, channel, top, left, y, x)
    return windows[torch.arange(image_count, device=images.device), :, top, left]
