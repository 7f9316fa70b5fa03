"""Runs whole commands, and prints what was measured as Markdown."""

import contextlib
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

import loky
import psutil

ROOT = Path(__file__).parent.parent
CORES: int = loky.cpu_count()
OURS = ("-m", "mnist_sweep")


@dataclass(frozen=True)
class Effort:
    repeats: int
    small: bool  # the least work that still runs every line; its figures mean nothing


@dataclass(frozen=True)
class Timed:
    seconds: float
    output: str


@contextlib.contextmanager
def create_scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-") as directory:
        yield Path(directory)


def run_python(
    directory: Path,
    *arguments: object,
    status: int = 0,
    env: dict[str, str] | None = None,
    watch: Callable[[psutil.Popen], None] = psutil.Popen.wait,
) -> Timed:
    """Time `python ARGUMENTS` in `directory`, from the interpreter's start to its end."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    with tempfile.TemporaryFile("w+") as log:
        start_time = time.perf_counter()
        streams = {"stdout": log, "stderr": log}
        with psutil.Popen(command, cwd=directory, env=environment, **streams) as process:
            watch(process)
        seconds = time.perf_counter() - start_time
        log.seek(0)
        output = log.read()
    if process.returncode != status:
        sys.exit(f"{' '.join(command)} exited with status {process.returncode}:\n{output[:3000]}")
    return Timed(seconds, output)


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def format_spread(values: Iterable[float], unit: str, digits: int = 2) -> str:
    """Format the median, and the range if there is more than one value."""
    ordered = sorted(values)
    text = f"{median(ordered):.{digits}f}{unit}"
    if len(ordered) > 1:
        text += f" ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"
    return text


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it has been measured."""
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numba", "numpy"))
    blas = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("OPENBLAS_")]
    return (
        f"{processor}, {CORES} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}; Python {platform.python_version()}, {libraries}"
        + "".join(f"; {setting}" for setting in blas)
    )
