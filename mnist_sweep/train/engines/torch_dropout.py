"""Dropout with the masks that `train/random.py` defines, computed on the device."""

import numpy as np
import torch
from torch import Tensor, nn

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.random import MULTIPLIERS, Bits, derive_keys, get_dropout_threshold, mix_bits

# Torch has few uint32 kernels, so the same bits are held as int32, whose products also wrap.
SIGNED_MULTIPLIERS = np.array(MULTIPLIERS, np.uint32).view(np.int32).tolist()
SIGN_BIT = -(2**31)  # flipping it makes a signed comparison an unsigned one


class KeyedDropout(nn.Module):
    key: Tensor  # 0-d int32, which the trainer sets before each step

    def __init__(self, spec: TrialSpec, layer_index: int, device: str) -> None:
        super().__init__()
        layer = spec.layers[layer_index]
        (probability,) = layer.options
        self._seed, self._stream = spec.seed, layer_index
        self._scale = 1 / (1 - probability)
        self._signed_threshold = get_dropout_threshold(probability) + SIGN_BIT
        batch_size = min(spec.batch_size, spec.info.train_count)
        index_bits = mix_bits(np.arange(batch_size * layer.output_size, dtype=np.uint32))
        self._index_bits = _to_tensor(index_bits).view(batch_size, *layer.shape).to(device)

    def derive_keys(self, first_step: int, step_count: int) -> Tensor:
        return _to_tensor(derive_keys(self._seed, self._stream, first_step, step_count))

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        bits = _xor_shift(self._index_bits[: len(values)] ^ self.key, 16)
        bits = _xor_shift(bits.mul_(SIGNED_MULTIPLIERS[0]), 15)
        bits = _xor_shift(bits.mul_(SIGNED_MULTIPLIERS[1]), 16)
        is_kept = bits.bitwise_xor_(SIGN_BIT) >= self._signed_threshold
        return values * (is_kept * self._scale)


def replace_dropout_layers(network: nn.Module, spec: TrialSpec, device: str) -> list[KeyedDropout]:
    """Put a `KeyedDropout` in place of each dropout layer of a built-in model, and return them."""
    dropouts = []
    for layer_index, layer in enumerate(spec.layers):
        if layer.kind == "dropout":
            dropouts.append(KeyedDropout(spec, layer_index, device))
            network.add_module(layer.name, dropouts[-1])
    return dropouts


def _xor_shift(bits: Tensor, shift: int) -> Tensor:
    """Compute `bits ^= bits >> shift` with a logical shift."""
    return bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (32 - shift) - 1))


def _to_tensor(bits: Bits) -> Tensor:
    return torch.from_numpy(bits.view(np.int32))
