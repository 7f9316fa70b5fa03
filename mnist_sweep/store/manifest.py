"""What is known of a sweep as a whole: the content of `sweep.json`."""

import platform
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from importlib import metadata
from typing import Annotated, Any

from mnist_sweep.spec.codec import StoredAs

FORMAT_VERSION = 2
LIBRARIES = ("mnist-sweep", "torch", "numba", "numpy", "optuna", "hydra-core")


def get_versions() -> dict[str, str]:
    packages = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    installed = {name: package.version for name, package in packages.items() if package}
    return {"python": platform.python_version(), **installed}


def get_timestamp() -> str:
    """Return the local time in ISO 8601, with its offset from UTC."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass(frozen=True)
class RunRecord:
    """One command that was run on the directory."""

    command: str
    swept: list[str]
    fixed_keys: Annotated[list[str], StoredAs("typed")]  # the keys that were given one value
    metric: str  # what settings are ranked by
    table: dict[str, Any]  # `hydra.sweeper.table`
    data: dict[str, str]  # each data set's fingerprint, by name
    # The encoded `SweepConfig`; None for a stock sweeper's search in format 1.
    encoded_config: Annotated[dict[str, Any] | None, StoredAs("request")]
    versions: dict[str, str] = field(default_factory=dict)
    started_at: str | None = None  # format 1 has no timestamps
    finished_at: str | None = None  # None while trials are left
    stopping_rule: dict[str, Any] | None = None  # under `seed=auto` or `confirm_seeds=auto`
    launcher: str = "basic"
    is_resumable: bool = True  # False for a stock sweeper's search
    variable_names: list[str] = field(default_factory=list)  # set for the workers, and not stored

    @property
    def sources(self) -> dict[str, dict[str, str]]:
        """The source files of the user code that the command runs, by `_target_`."""
        return self.encoded_config["sources"] if self.encoded_config else {}


@dataclass
class Manifest:
    format: int = FORMAT_VERSION
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    auto_dataset: str | None = None  # what `dataset=auto` resolved to in the first run
    runs: list[RunRecord] = field(default_factory=list)  # the newest last
