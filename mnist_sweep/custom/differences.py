"""Finds the values in which live objects differ from a fresh import of their source.

Source text lacks what was assigned after a definition (`Net.width = 100`), and evaluates default
arguments, class bodies and decorators again, with global variables that may have been rebound.
"""

import contextlib
import inspect
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

MISSING: Any = object()  # the value of an attribute that does not exist
MAX_INSTANCE_DEPTH = 6  # an instance that is nested deeper is compared by its repr alone
MAX_LISTED_ELEMENTS = 100_000  # a larger array or tensor is compared by its repr and its sum


@dataclass(frozen=True)
class Difference:
    path: str  # an expression, such as `Net.width` or `Net.__init__.__defaults__`
    live_value: Any
    imported_value: Any

    @property
    def attribute(self) -> str:
        return self.path.rpartition(".")[2]


def is_definition(value: Any) -> bool:
    if not (callable(value) or inspect.isroutine(value)):
        return False  # `inspect.unwrap` would call a `__getattr__` that may raise anything
    return inspect.isclass(value) or inspect.isroutine(inspect.unwrap(value))


class ModuleComparison:
    """Compares global variables, and the members of the definitions among them."""

    def __init__(self, live: Mapping[str, Any], imported: Mapping[str, Any]) -> None:
        self._live = live
        self._imported = imported
        self._visited_ids: set[int] = set()

    def iter_differences(self) -> Iterator[Difference]:
        for name, value in list(self._live.items()):
            if not name.startswith("__"):
                yield from self._compare_values(name, value, self._imported.get(name, MISSING))

    def _compare_values(self, path: str, live: Any, imported: Any) -> Iterator[Difference]:
        if _summarize_value(live, self._live) != _summarize_value(imported, self._imported):
            yield Difference(path, live, imported)
        elif self._has_members(live) and id(live) not in self._visited_ids:
            self._visited_ids.add(id(live))
            live_members, imported_members = _get_members(live), _get_members(imported)
            for name in sorted(live_members | imported_members):
                pair = live_members.get(name, MISSING), imported_members.get(name, MISSING)
                yield from self._compare_values(f"{path}.{name}", *pair)

    def _has_members(self, value: Any) -> bool:
        if isinstance(value, property):
            return True
        module_name = getattr(value, "__module__", None)
        is_generated = module_name not in sys.modules  # as the constructor of a named tuple is
        return is_definition(value) and (is_generated or module_name == self._live["__name__"])


def _get_members(value: Any) -> dict[str, Any]:
    """Return what a class or function holds, by the expression that follows its name and a dot."""
    if isinstance(value, property):
        return {"fget": value.fget}
    if isinstance(value, classmethod):
        return {"__func__": value.__func__}
    if isinstance(value, staticmethod):  # attribute access returns the function itself
        value = value.__func__
    members = {
        name: member
        for name, member in getattr(value, "__dict__", {}).items()
        if not name.startswith("__") or (callable(member) and "__annotate" not in name)
    }
    if inspect.isclass(value):
        members["__bases__"] = value.__bases__
    elif inspect.isfunction(value):
        members["__defaults__"] = value.__defaults__
        for name, default in (value.__kwdefaults__ or {}).items():
            members[f"__kwdefaults__[{name!r}]"] = default
        for index, cell in enumerate(value.__closure__ or ()):
            with contextlib.suppress(ValueError):  # the cell is empty
                members[f"__closure__[{index}].cell_contents"] = cell.cell_contents
    return members


def _summarize_value(
    value: Any, namespace: Mapping[str, Any], parent_ids: tuple[int, ...] = ()
) -> Any:
    """Return a comparable form of `value`, without memory addresses and the module's name."""

    def summarize_item(item: Any) -> Any:
        return _summarize_value(item, namespace, (*parent_ids, id(value)))

    def remove_module_name(text: str) -> str:
        return re.sub(rf"\b{re.escape(namespace['__name__'])}\b", "", text)

    type_name = type(value).__name__
    if value is MISSING or id(value) in parent_ids:
        return None
    if isinstance(value, str | bytes) or inspect.ismodule(value):
        return getattr(value, "__name__", value)
    if is_definition(value):
        module_name = remove_module_name(getattr(value, "__module__", None) or "")
        name = getattr(value, "__qualname__", "")
        is_local_class = inspect.isclass(value) and not module_name
        is_redefined = is_local_class and namespace.get(name, value) is not value
        return type_name, module_name, name, is_redefined
    if isinstance(value, Mapping):
        return type_name, [summarize_item(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type_name, [summarize_item(item) for item in value]
    if isinstance(value, set | frozenset):
        return type_name, sorted(repr(summarize_item(item)) for item in value)
    if hasattr(type(value), "tolist"):  # the repr of an array or a tensor omits elements
        if math.prod(getattr(value, "shape", ())) > MAX_LISTED_ELEMENTS:
            return type_name, repr(value), repr(value.sum())
        return type_name, repr(value.tolist())
    if repr(value) == object.__repr__(value) and len(parent_ids) < MAX_INSTANCE_DEPTH:
        return type_name, summarize_item(getattr(value, "__dict__", None))
    return type_name, remove_module_name(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)))
