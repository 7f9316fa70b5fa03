"""Splits a nested `state_dict` into arrays and JSON values, so that storing it needs no pickle."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mnist_sweep.spec.state import Arrays

SEQUENCE_TYPES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "size": torch.Size}


def flatten_state(state: Mapping[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Return copies of the arrays in `state`, and its structure.

    A float32 tensor at the top level is stored under its key, and needs no structure.

    Raises:
        TypeError: `state` has a value that only a pickle could store.
    """
    arrays: Arrays = {}
    structure = {}
    for key, value in state.items():
        if isinstance(value, Tensor) and value.dtype == torch.float32:
            arrays[key] = copy_to_array(value)
        else:
            structure[key] = _encode_value(value, key, arrays)
    return arrays, structure


def unflatten_state(arrays: Arrays, structure: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `flatten_state`. The tensors are on the CPU."""
    remaining = dict(arrays)
    state = {key: _decode_value(value, remaining) for key, value in structure.items()}
    return state | {key: torch.tensor(array) for key, array in remaining.items()}


def copy_to_array(tensor: Tensor) -> np.ndarray[Any, Any]:
    return tensor.detach().cpu().numpy().copy(order="C")


def _encode_value(value: Any, path: str, arrays: Arrays) -> Any:
    """Return a JSON scalar, or a list of a type tag and the content."""
    name = f"{path}#{len(arrays)}"
    match value:
        case Tensor():  # as bytes, since NumPy lacks bfloat16
            arrays[name] = copy_to_array(value.detach().reshape(-1).contiguous().view(torch.uint8))
            return ["tensor", name, _get_dtype_name(value.dtype), list(value.shape)]
        case np.ndarray() | np.generic():
            arrays[name] = np.array(value)
            return ["ndarray" if isinstance(value, np.ndarray) else "scalar", name]
        case None | int() | float() | str():
            return value
        case torch.dtype():
            return ["dtype", _get_dtype_name(value)]
        case Mapping():
            keys = _encode_value(list(value), path, arrays)
            values = [_encode_value(item, f"{path}/{key}", arrays) for key, item in value.items()]
            return ["dict", keys, values]
        case deque():
            return ["deque", _encode_value(list(value), path, arrays), value.maxlen]
    for tag, sequence_type in SEQUENCE_TYPES.items():
        if type(value) is sequence_type:
            return [tag, [_encode_value(item, path, arrays) for item in value]]
    raise TypeError(
        f"state_dict has a {type(value).__name__} at {path}, which a checkpoint cannot store; "
        "use tensors, arrays, numbers, strings and containers of them"
    )


def _decode_value(encoded: Any, arrays: Arrays) -> Any:
    match encoded:
        case ["tensor", name, dtype_name, shape]:
            tensor = torch.empty(shape, dtype=getattr(torch, dtype_name))
            tensor.view(-1).view(torch.uint8).copy_(torch.tensor(arrays.pop(name)))
            return tensor
        case ["ndarray", name]:
            return arrays.pop(name).copy()
        case ["scalar", name]:
            return arrays.pop(name).flat[0]
        case ["dtype", dtype_name]:
            return getattr(torch, dtype_name)
        case ["dict", keys, values]:
            items = [_decode_value(item, arrays) for item in values]
            return dict(zip(_decode_value(keys, arrays), items, strict=True))
        case ["deque", items, max_length]:
            return deque(_decode_value(items, arrays), max_length)
        case [tag, items]:
            return SEQUENCE_TYPES[tag](_decode_value(item, arrays) for item in items)
    return encoded


def _get_dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
