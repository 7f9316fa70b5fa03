"""Stores each kernel's object code in the user's cache directory, and loads it into the process.

The key covers all kernel sources, the compilers' versions and the CPU target, but no path, so
installations with the same kernels share one compilation.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import llvmlite
import platformdirs
from llvmlite import binding as llvm

from mnist_sweep.messages import format_count, print_notice
from mnist_sweep.train.engines.compiled.jit import target
from mnist_sweep.train.engines.compiled.jit.call import Signature
from mnist_sweep.train.random import MULTIPLIERS

Kernel = Callable[[bytes], None]  # takes the packed arguments, and releases the GIL

PACKAGE_DIRECTORY = Path(__file__).parents[1]
CHECKSUM_SIZE = 32  # a cache file is the object code's SHA-256, then the object code

_loaded_kernels: dict[Signature, Kernel] = {}
_loader_lock = threading.Lock()


def load_kernels(signatures: Iterable[Signature]) -> dict[Signature, Kernel]:
    """Return the kernels with these signatures, after compiling those that are not cached."""
    required = dict.fromkeys(signatures)
    with _loader_lock:
        _load_cached([signature for signature in required if signature not in _loaded_kernels])
        if missing := [signature for signature in required if signature not in _loaded_kernels]:
            _compile_once(missing)
    return {signature: _loaded_kernels[signature] for signature in required}


def compute_cache_key(package_directory: Path) -> str:
    sources = sorted([*package_directory.glob("jit/*.py"), *package_directory.glob("kernels/*.py")])
    numba_spec = importlib.util.find_spec("numba")
    assert numba_spec and numba_spec.origin
    sources.append(Path(numba_spec.origin).with_name("_version.py"))  # importing it takes 0.4 s
    cpu = target.TRIPLE, target.CPU_NAME, target.CPU_FEATURES, target.LANES
    digest = hashlib.sha256(repr((llvmlite.__version__, cpu, MULTIPLIERS)).encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def get_cache_directory() -> Path:
    root = platformdirs.user_cache_path("mnist-sweep")
    return root / "kernels" / compute_cache_key(PACKAGE_DIRECTORY)


def _load_cached(signatures: list[Signature]) -> None:
    for signature in signatures:
        with contextlib.suppress(OSError):
            content = (get_cache_directory() / _get_symbol(signature)).read_bytes()
            checksum, object_code = content[:CHECKSUM_SIZE], content[CHECKSUM_SIZE:]
            if hashlib.sha256(object_code).digest() == checksum:
                _load_object(signature, object_code)


def _compile_once(signatures: list[Signature]) -> None:
    """Compile under a file lock, so that other workers wait and then find the result."""
    from filelock import FileLock

    directory = get_cache_directory()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / "compile.lock"))
            reason = f"on first use; later runs load them from {directory}"
        except OSError:
            reason = f"in every run, because {directory} is not writable"
        _load_cached(signatures)
        if missing := [signature for signature in signatures if signature not in _loaded_kernels]:
            print_notice(f"Compiling {format_count(len(missing), 'CPU kernel')} {reason}")
        for signature in missing:
            _compile_and_store(signature)


def _compile_and_store(signature: Signature) -> None:
    from mnist_sweep.train.engines.compiled.jit.compiler import build_module, is_self_contained

    symbol = _get_symbol(signature)
    module = build_module(signature, symbol)
    object_code = target.create_target_machine().emit_object(module)
    if is_self_contained(module):
        checksum = hashlib.sha256(object_code).digest()
        with contextlib.suppress(OSError):  # a reader detects a partial file by its checksum
            (get_cache_directory() / symbol).write_bytes(checksum + object_code)
    _load_object(signature, object_code)


def _load_object(signature: Signature, object_code: bytes) -> None:
    linker = _create_linker()
    linker.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    linker.finalize_object()
    address = linker.get_function_address(_get_symbol(signature))
    _loaded_kernels[signature] = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(address)


@functools.cache
def _create_linker() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.create_target_machine())


def _get_symbol(signature: Signature) -> str:
    type_hash = hashlib.sha256(repr(signature.argument_types).encode()).hexdigest()[:8]
    return f"{signature.name.replace('.', '_')}_{type_hash}"
