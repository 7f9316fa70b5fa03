"""Refuses user modules whose constants differ from those in their files, which workers import."""

import ast
import reprlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from mnist_sweep.custom.differences import Difference, ModuleComparison, is_definition
from mnist_sweep.custom.loader import COPY_PREFIX, LIBRARY_DIGEST_FILE, CodeLoader
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CodeReference, Sources


def check_imported_modules(reference: CodeReference) -> None:
    """Raise `UserError` if a constant in one of the modules of `reference` has been changed."""
    live_modules = {x: sys.modules[x] for x in _list_modules(reference.sources) if x in sys.modules}
    if not live_modules:
        return
    for name, copy in import_copies(reference).items():
        if name not in live_modules:
            continue
        for difference in ModuleComparison(vars(live_modules[name]), vars(copy)).iter_differences():
            if not (_is_constant(difference.live_value) and is_used(difference, reference.sources)):
                continue
            if _depends_on_import(difference, copy, reference):
                continue
            raise UserError(
                f"{name}.{difference.path} is {reprlib.repr(difference.live_value)} in this "
                f"process, but not in the file of {name}, which workers import; set it in that "
                "file and reload the module, or make it a constructor argument"
            )


def import_copies(reference: CodeReference) -> dict[str, ModuleType]:
    """Import the target from its sources, and return the modules that this imports, by name."""
    loader = CodeLoader([reference])
    try:
        loader.load_target(reference)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"importing {reference.target}: {type(error).__name__}: {error}") from None
    with loader.activate():
        return {x: sys.modules[x] for x in _list_modules(reference.sources) if x in sys.modules}


def is_used(difference: Difference, sources: Sources) -> bool:
    """Whether `sources` read the attribute, or Python or a base class may do so."""
    name = difference.attribute
    if name.startswith("__") or name == "cell_contents" or is_definition(difference.live_value):
        return True
    for path in sources.keys() - {LIBRARY_DIGEST_FILE}:
        for node in ast.walk(ast.parse(sources[path])):
            match node:
                case (
                    ast.Name(id=text, ctx=ast.Load())
                    | ast.Attribute(attr=text, ctx=ast.Load())
                    | ast.alias(name=text)
                    | ast.Constant(value=str(text))
                ) if text == name:
                    return True
    return False


def _list_modules(sources: Sources) -> list[str]:
    paths = [Path(path).with_suffix("") for path in sources if path != LIBRARY_DIGEST_FILE]
    return [".".join(path.parts).removesuffix(".__init__") for path in paths]


def _is_constant(value: Any) -> bool:
    """Other values, such as a cache of tensors, change whenever the module's code runs."""
    if isinstance(value, dict):
        return all(map(_is_constant, value.items()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | int | float) or is_definition(value)


def _depends_on_import(difference: Difference, copy: ModuleType, reference: CodeReference) -> bool:
    """Whether the value comes from `__file__`, or differs between two imports, as a time does."""
    if COPY_PREFIX in repr(difference.imported_value):
        return True
    comparison = ModuleComparison(vars(copy), vars(import_copies(reference)[copy.__name__]))
    return any(item.path == difference.path for item in comparison.iter_differences())
