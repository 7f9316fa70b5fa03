"""Reads the source files that a `_target_` needs."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mnist_sweep.custom.loader import COPY_PREFIX, LIBRARY_DIGEST_FILE, CodeLoader
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CodeReference, Sources
from mnist_sweep.spec.identity import compute_digest

NEVER_COPIED = frozenset(["", "mnist_sweep", *sys.stdlib_module_names])


def read_sources(target: str, directories: Sequence[str], key: str = "model") -> Sources:
    """Return the module that defines `target`, and the user's modules that it imports.

    The copy is imported, to verify that it is complete. An installed library is only hashed.

    Args:
        target: `module.name`.
        directories: Searched before `sys.path`.
        key: The config section that names `target`, for error messages.
    """
    module_name = target.rpartition(".")[0]
    roots = [Path(directory) for directory in directories]
    try:
        if not module_name:
            raise ValueError("expected module.Class or module.function")
        sources = collect_sources([module_name], roots)
        if not sources and (root := find_import_root(module_name)):
            sources = collect_sources([module_name], [root, *roots])
        reference = CodeReference(target=target, sources=sources)
        loaded = CodeLoader([reference]).load_target(reference)
        if sources:
            return sources
        library_module = sys.modules[inspect.unwrap(loaded).__module__]
        return {LIBRARY_DIGEST_FILE: compute_digest(inspect.getsource(library_module))}
    except UserError as error:
        raise UserError(f"{key}._target_={target}: {error}") from None
    except (Exception, SystemExit) as error:
        raise UserError(f"{key}._target_={target}: {type(error).__name__}: {error}") from None


def find_import_root(module_name: str) -> Path | None:
    """Return the directory that `module_name` is imported from; None for a library."""
    package_name = module_name.partition(".")[0]
    module_spec = None if package_name in NEVER_COPIED else importlib.util.find_spec(package_name)
    if module_spec is None:
        return None
    locations = module_spec.submodule_search_locations or [module_spec.origin or ""]
    root = Path(next(iter(locations))).parent
    is_library = root.name in ("site-packages", "dist-packages")
    return None if is_library or COPY_PREFIX in root.name else root


def collect_sources(module_names: Iterable[str], roots: Sequence[Path]) -> Sources:
    """Follow imports through `roots`. (`modulefinder` fails on a package with no __init__.py.)"""
    sources: Sources = {}
    pending = list(module_names)
    while pending:
        name = pending.pop()
        if name.partition(".")[0] in NEVER_COPIED:
            continue
        pending.append(name.rpartition(".")[0])
        root, relative_path = next(_find_module_files(name, roots), (None, ""))
        if root and relative_path not in sources:
            path = root / relative_path
            sources[relative_path] = importlib.util.decode_source(path.read_bytes())
            tree = ast.parse(sources[relative_path], path)
            pending += iter_imported_names(tree, Path(relative_path).parent.parts)
    return dict(sorted(sources.items()))


def iter_imported_names(tree: ast.Module, package: Sequence[str] = ()) -> Iterator[str]:
    """Yield the absolute name of everything that a module in `package` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package[: len(package) - node.level + 1] if node.level else ()
            parts = [*anchor, *filter(None, [node.module])]
            yield from (".".join([*parts, alias.name]) for alias in node.names)


def _find_module_files(name: str, roots: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    stem = name.replace(".", "/")
    for root in roots:
        for relative_path in (f"{stem}/__init__.py", f"{stem}.py"):
            if (root / relative_path).is_file():
                yield root, relative_path
