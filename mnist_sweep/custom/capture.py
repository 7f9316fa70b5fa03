"""Converts a live class or function to a `CodeReference`.

Workers cannot import a notebook cell, and must not run a script's top level. So a definition in
`__main__` becomes a generated module, with the imports, constants and definitions that it uses,
followed by assignments of the live values that those definitions alone would not give.
"""

import ast
import inspect
import linecache
import math
import reprlib
import symtable
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from mnist_sweep.custom.differences import MISSING, Difference, ModuleComparison, is_definition
from mnist_sweep.custom.imported_state import check_imported_modules, import_copies, is_used
from mnist_sweep.custom.sources import (
    collect_sources,
    find_import_root,
    iter_imported_names,
    read_sources,
)
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CodeReference, Sources

Definition = ast.ClassDef | ast.FunctionDef


def capture_reference(value: Callable[..., Any]) -> CodeReference:
    """Return a reference to the class or function `value`, with its sources and no arguments.

    Raises:
        UserError: `value`, or a global variable that it uses, has no form as source text.
    """
    if not is_definition(value):
        raise UserError(
            f"got an instance of {type(value).__name__}; pass a class or function, "
            "since each trial creates its own instance"
        )
    if not value.__qualname__.isidentifier():
        raise UserError(
            f"{value.__qualname__}: define it with `class` or `def` at the top level of a "
            "module, script or notebook cell"
        )
    if value.__module__ != "__main__":
        target = f"{value.__module__}.{value.__name__}"
        reference = CodeReference(target=target, sources=read_sources(target, [], value.__name__))
    else:
        reference = _ModuleWriter(value).build_reference()
    check_imported_modules(reference)
    return reference


class _ModuleWriter:
    """Writes a definition of `__main__` after the global names that it depends on."""

    def __init__(self, root: Callable[..., Any]) -> None:
        self._root_name = root.__name__
        self._namespace = vars(sys.modules["__main__"])
        self._values: dict[str, Any] = {}  # that are written, or being written, by global name
        self._header = ["from __future__ import annotations"]
        self._definitions: list[str] = []
        self._deferred_names: list[str] = []
        self._assignments: dict[str, str] = {}  # statements, by `Difference.path`
        self._add_global(root.__name__, root)

    def build_reference(self) -> CodeReference:
        """Add assignments until importing the module gives the live values."""
        module_name = f"main_{self._root_name}"
        while True:
            sources = self._collect_sources(module_name)
            reference = CodeReference(target=f"{module_name}.{self._root_name}", sources=sources)
            imported = vars(import_copies(reference)[module_name])
            comparison = ModuleComparison(self._values | {"__name__": "__main__"}, imported)
            assignment_count = len(self._assignments)
            for difference in comparison.iter_differences():
                if "." in difference.path:  # global variables are written from their live values
                    self._add_assignment(difference, sources)
            if len(self._assignments) == assignment_count:
                return reference

    def _collect_sources(self, module_name: str) -> Sources:
        while self._deferred_names:
            self._add_name(self._deferred_names.pop(0))
        blocks = ["\n".join(self._header), *self._definitions, *self._assignments.values()]
        text = "\n\n\n".join(blocks) + "\n"
        names = list(iter_imported_names(ast.parse(text)))
        roots: list[Path] = list(dict.fromkeys(filter(None, map(find_import_root, names))))
        return collect_sources(names, roots) | {f"{module_name}.py": text}

    def _add_assignment(self, difference: Difference, sources: Sources) -> None:
        path, value = difference.path, difference.live_value
        is_assignable = path not in self._assignments and difference.attribute != "__bases__"
        if is_assignable and value is MISSING:
            self._assignments[path] = f"del {path}"
        elif is_assignable and (expression := self._format_value(value)):
            self._assignments[path] = f"{path} = {expression}"
        elif is_used(difference, sources):
            raise UserError(
                f"{path} is {reprlib.repr(value)}, which its source does not give and which cannot "
                f"be sent to a worker; set it in the definition of {path.partition('.')[0]} "
                "(a random value: in __init__), and run that definition again"
            )

    def _format_value(self, value: Any) -> str | None:
        """Return an expression for a literal, a definition, or a tuple of those."""
        if type(value) is tuple:
            items = [self._format_value(item) for item in value]
            return None if None in items else f"({''.join(f'{item}, ' for item in items)})"
        if not is_definition(value):
            return _format_literal(value)
        name = getattr(value, "__name__", "")
        if self._values.get(name, self._namespace.get(name)) is value:
            self._add_name(name)
            return name
        alias = f"_imported_{len(self._header)}"
        if statement := _format_import(alias, value):
            self._header.append(statement)
            return alias
        return None

    def _add_name(self, name: str) -> None:
        if name in self._namespace and name not in self._values and not name.startswith("__"):
            self._add_global(name, self._namespace[name])

    def _add_global(self, name: str, value: Any) -> None:
        self._values[name] = value
        if isinstance(value, ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            self._header.append(f"import {value.__name__}{alias}")
        elif is_definition(value) and value.__module__ == "__main__":
            self._add_definition(name, value)
        elif statement := _format_import(name, value):
            self._header.append(statement)
        elif literal := _format_literal(value):
            self._header.append(f"{name} = {literal}")
        else:
            raise UserError(
                f"{self._root_name} uses the global variable {name}, of type "
                f"{type(value).__name__}, which cannot be sent to a worker; "
                f"create it inside {self._root_name}"
            )

    def _add_definition(self, name: str, value: Any) -> None:
        defined_name: str = value.__name__
        if name != defined_name:  # an alias
            if self._namespace.get(defined_name) is not value:
                raise UserError(f"{self._root_name} uses {name}; define it with `class` or `def`")
            self._add_name(defined_name)
            self._definitions.append(f"{name} = {defined_name}")
            return
        node = _find_definition(value)
        text = ast.unparse(node)  # without comments, so that editing one retrains nothing
        table = symtable.symtable(text, name, "exec")
        for dependency in _iter_global_names(table, in_functions=False):
            self._add_name(dependency)  # base classes, decorators and defaults come first
        self._definitions.append(text)
        self._deferred_names += _iter_global_names(table, in_functions=True)
        self._add_submodule_imports(node)

    def _add_submodule_imports(self, node: Definition) -> None:
        """`import scipy` alone may not provide the `scipy.special` that the definition uses."""
        attributes = (child for child in ast.walk(node) if isinstance(child, ast.Attribute))
        for name in sorted({ast.unparse(attribute) for attribute in attributes}):
            if getattr(sys.modules.get(name), "__name__", None) == name:
                package_name = name.partition(".")[0]
                if self._namespace.get(package_name) is sys.modules[package_name]:
                    self._header.append(f"import {name}")


def _iter_global_names(table: symtable.SymbolTable, *, in_functions: bool) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        if in_functions or not isinstance(child, symtable.Function):
            yield from _iter_global_names(child, in_functions=in_functions)


def _format_import(name: str, value: Any) -> str | None:
    """Return the import of a class, function or ufunc of another module."""
    attribute = getattr(value, "__name__", name)
    module_name = getattr(value, "__module__", None) or "__main__"
    if module_name == "__main__":
        return None
    if getattr(sys.modules.get(module_name), attribute, None) is not value:
        return None
    alias = "" if name == attribute else f" as {name}"
    return f"from {module_name} import {attribute}{alias}"


def _format_literal(value: Any) -> str | None:
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    try:
        is_literal = type(ast.literal_eval(repr(value))) is type(value)
    except (SyntaxError, ValueError):
        return None
    if isinstance(value, set) and value:  # whose order differs between processes
        return f"{{{', '.join(sorted(map(repr, value)))}}}"
    return repr(value) if is_literal else None


def _find_definition(value: Any) -> Definition:
    """Find the statement that defined `value`. `inspect.getsource` fails on a notebook's class."""
    for filename, line_number in _iter_locations(value):
        try:
            tree = ast.parse("".join(linecache.getlines(filename)))
        except SyntaxError:
            continue
        for node in ast.walk(tree):
            if isinstance(node, Definition) and node.name == value.__name__:
                first_line = min(item.lineno for item in [node, *node.decorator_list])
                if first_line <= line_number <= (node.end_lineno or node.lineno):
                    return node
    raise UserError(f"{value.__name__}: its source is not available; define it in a file or cell")


def _iter_locations(value: Any) -> Iterator[tuple[str, int]]:
    """Yield (filename, line number) pairs that may lie inside the definition of `value`."""
    members: Mapping[str, Any] = vars(value) if inspect.isclass(value) else {"": value}
    for member in members.values():
        if inspect.isfunction(function := inspect.unwrap(member)):
            yield function.__code__.co_filename, function.__code__.co_firstlineno
    # A class without methods records no filename. Cells are searched from the newest.
    script = getattr(sys.modules["__main__"], "__file__", None)
    cells = [name for name in reversed(linecache.cache) if linecache.cache[name][1:2] == (None,)]
    filenames = [script] if script else cells
    for filename in filenames:
        yield filename, getattr(value, "__firstlineno__", 0)
