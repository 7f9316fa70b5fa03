"""Detects user code whose steps a CUDA graph would not repeat.

A replay runs no Python. So a step must not wait for the device, draw from a generator on the host,
or change a Python value that a later step could read.
"""

import contextlib
import io
import pickle
import random
import sys
import warnings
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from mnist_sweep.spec.code import CodeReference
from mnist_sweep.train.engines.torch_engine import TorchTrainer

CODE_TYPES = (type, FunctionType, ModuleType, property, staticmethod, classmethod)


class HostSnapshot:
    """The Python state of a trial's model, loss and user modules. Create it inside a session."""

    def __init__(self, trainer: TorchTrainer) -> None:
        self._referenced: list[Any] = []  # kept alive, so that no new object reuses an address
        self._generators = _serialize_generators()
        self._state = self._serialize_state(trainer)

    def is_current(self, trainer: TorchTrainer) -> bool:
        return self._state is not None and self._state == HostSnapshot(trainer)._state

    def has_drawn_numbers(self) -> bool:
        return self._generators != _serialize_generators()

    def _serialize_state(self, trainer: TorchTrainer) -> bytes | None:
        """Return None if the state cannot be compared."""
        references = trainer.spec.code_references
        components = {"model": trainer.network, "loss": trainer.learner.loss_function}
        state = [
            (component, _collect_variables(references[key]))
            for key, component in components.items()
            if key in references
        ]
        buffer = io.BytesIO()
        pickler = _AddressPickler(buffer, trainer.images.device, self._referenced)
        try:
            pickler.dump(state)
        except Exception:  # user objects may raise anything
            return None
        return buffer.getvalue()


class _AddressPickler(pickle.Pickler):
    """Writes code and the tensors on `device` as addresses, and everything else by value."""

    def __init__(self, buffer: io.BytesIO, device: torch.device, referenced: list[Any]) -> None:
        super().__init__(buffer)
        self._device, self._referenced = device, referenced

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, torch.Tensor) and value.device == self._device:
            self._referenced.append(value.detach())
            return value.data_ptr()
        if isinstance(value, CODE_TYPES):
            self._referenced.append(value)
            return id(value)
        return None


def _collect_variables(reference: CodeReference) -> list[dict[str, Any]]:
    """Return the variables of the user's imported modules, and of the classes that they define."""
    paths = (path.removesuffix(".py").removesuffix("/__init__") for path in reference.sources)
    names = [path.replace("/", ".") for path in paths]
    modules = [sys.modules[name] for name in names if name in sys.modules]
    classes = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ in names
    ]
    return [
        {name: value for name, value in vars(owner).items() if not name.startswith(("__", "_abc_"))}
        for owner in (*modules, *classes)
    ]


def _serialize_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


@contextlib.contextmanager
def forbid_synchronization() -> Iterator[None]:
    """Raise `RuntimeError` in Python, before CUDA sees the call and invalidates the capture."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)
