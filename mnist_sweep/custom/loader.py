"""Imports user code from the source files in a spec.

A trial therefore runs the code that its id was computed from, also on another machine and after
the user's files have changed.
"""

import contextlib
import contextvars
import copy
import functools
import importlib
import inspect
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from mnist_sweep.custom.seeding import fork_generators
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CodeReference

LIBRARY_DIGEST_FILE = "installed.txt"  # holds the hash of a library's source, which is not copied
COPY_PREFIX = "mnist-sweep-code-"  # of the temporary directory that holds a copy of the sources

_importing_module = contextvars.ContextVar("importing_module", default="")


class CodeLoader:
    """One import of some references' sources. No module-level state is shared between loaders."""

    def __init__(self, references: Iterable[CodeReference]) -> None:
        sources = {path: text for item in references for path, text in item.sources.items()}
        sources.pop(LIBRARY_DIGEST_FILE, None)
        self._files = tuple(sources.items())
        self._packages = {Path(path).parts[0].removesuffix(".py") for path in sources}
        self._modules: dict[str, ModuleType] = {}
        self._is_active = False

    def load_target(self, reference: CodeReference) -> Callable[..., Any]:
        module_name, _, name = reference.target.rpartition(".")
        token = _importing_module.set(module_name)
        try:
            with self.activate(), fork_generators(0):
                target: Callable[..., Any] = getattr(importlib.import_module(module_name), name)
        finally:
            _importing_module.reset(token)
        return target

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        """Resolve imports in the sources, and restore other modules of the same names on exit."""
        if self._is_active or not self._files:
            yield
            return
        directory = _write_copy(self._files).name
        shadowed = self._swap_modules(self._modules)
        search_path = [entry for entry in sys.path if COPY_PREFIX not in entry]
        sys.path[:] = [directory, *search_path]
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False
            # The copy stays importable, for a model that imports in `forward` after `load_model`.
            # What it imports that way is dropped by the next activation.
            sys.path[:] = [*search_path, directory]
            originals = {
                name: module for name, module in shadowed.items() if COPY_PREFIX not in repr(module)
            }
            self._modules = self._swap_modules(originals)

    def _swap_modules(self, replacements: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._packages]
        removed = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(replacements)
        return removed


def bind_arguments(
    target: Callable[..., Any], reference: CodeReference, optional: Mapping[str, Any]
) -> Callable[..., Any]:
    """Bind `reference.arguments`, and those of the `optional` arguments that `target` declares."""
    declared = inspect.signature(target).parameters
    accepted = {name: value for name, value in optional.items() if name in declared}
    return functools.partial(target, **accepted | copy.deepcopy(reference.arguments))


def load_function(reference: CodeReference) -> Callable[..., Any]:
    """Return the target with its arguments bound. Each version of the code is imported once."""
    target = _load_cached(reference.target, tuple(reference.sources.items()))
    return functools.partial(target, **reference.arguments)


def check_not_importing() -> None:
    """Refuse to start a sweep from a module that a sweep is importing, which would never end."""
    if module_name := _importing_module.get():
        raise UserError(
            f"importing {module_name} starts a sweep, and every worker imports it; "
            'move the call under `if __name__ == "__main__":`'
        )


@functools.lru_cache(maxsize=32)
def _load_cached(target: str, files: tuple[tuple[str, str], ...]) -> Callable[..., Any]:
    reference = CodeReference(target=target, sources=dict(files))
    return CodeLoader([reference]).load_target(reference)


@functools.cache
def _write_copy(files: tuple[tuple[str, str], ...]) -> tempfile.TemporaryDirectory[str]:
    directory = tempfile.TemporaryDirectory(prefix=COPY_PREFIX)
    root = Path(directory.name).resolve()
    for relative_path, text in files:
        path = (root / relative_path).resolve()
        if path.is_relative_to(root):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    return directory
