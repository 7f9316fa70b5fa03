"""One invocation of a sweep: what to train, and where and how to run it."""

from dataclasses import dataclass, field
from pathlib import Path

from mnist_sweep.sweeper.plan.options import ExecutorConfig, TableOptions
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig


@dataclass(frozen=True)
class RunConfig:
    """Only `sweep_config`, `table` and `command` are stored; the rest belongs to this machine."""

    sweep_config: SweepConfig
    executor: ExecutorConfig
    table: TableOptions
    command: str  # without the overrides that may hold a secret
    root: Path | None  # the sweep's directory; None creates a new one
    code_directories: list[str]  # searched for the modules that a `_target_` names
    sweeper: str  # `mnist_sweep`, or the chosen option of `hydra/sweeper`
    launcher: str  # the chosen option of `hydra/launcher`; `basic` means our own workers
    trackers: list[str] = field(default_factory=list)  # `tensorboard`, `mlflow`
    environment: dict[str, str] = field(default_factory=dict)  # variables to set in the workers

    @property
    def uses_own_workers(self) -> bool:
        return self.sweeper == "mnist_sweep" and self.launcher == "basic"
