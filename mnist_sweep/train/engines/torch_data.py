"""The one copy of a data set on a device, which all engines of a process share."""

import functools

import numpy as np
import torch
from torch import Tensor

from mnist_sweep.data.dataset import Dataset


@functools.lru_cache(maxsize=1)
def get_device_data(data: Dataset, device: str) -> tuple[Tensor, Tensor]:
    """Return the uint8 images and the int64 labels."""
    # Arrays from Ray are read-only, which torch does not support.
    images, labels = (np.require(array, requirements="W") for array in (data.images, data.labels))
    return torch.from_numpy(images).to(device), torch.from_numpy(labels).to(device)
