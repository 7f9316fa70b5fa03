"""Describes a call of a kernel, with its arguments packed as a C struct."""

import struct
from typing import NamedTuple

import numpy as np

from mnist_sweep.data.dataset import Array


class Constant(int):
    """An integer argument that is compiled into the kernel."""


class Signature(NamedTuple):
    """Identifies one compilation of a kernel."""

    name: str  # `module.function` in the `kernels` package
    argument_types: tuple[str | int, ...]  # `int64`, `float32`, `<dtype>*`, or a constant's value


class KernelCall(NamedTuple):
    signature: Signature
    packed_arguments: bytes
    arguments: tuple[Array | float, ...]  # keeps the arrays alive


def bind_kernel(name: str, *arguments: Array | float) -> KernelCall:
    """Return a call of the kernel `name`, which receives each array's address."""
    types, formats, values = zip(*map(_describe_argument, arguments), strict=True)
    return KernelCall(Signature(name, types), struct.pack("".join(formats), *values), arguments)


def _describe_argument(argument: Array | float) -> tuple[str | int, str, float]:
    """Return the argument's type, its `struct` format and the value to pack."""
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype.type.__name__}*", "P", argument.ctypes.data
    if isinstance(argument, Constant):
        return int(argument), "q", argument
    if isinstance(argument, float):
        return "float32", "f", argument
    return "int64", "q", argument
