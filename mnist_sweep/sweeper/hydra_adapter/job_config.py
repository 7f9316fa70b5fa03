"""The configs that Hydra's launchers and callbacks get, and may write to `jobs/`."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.overrides import find_overrides, read_overrides
from mnist_sweep.sweeper.plan.command_line import format_override
from mnist_sweep.sweeper.plan.templates import Tree

_STORAGE_KEY = "hydra.sweeper.storage"


def compose_job_config(composer: Composer, head: DictConfig, root: Path) -> DictConfig:
    """Return `head` with Hydra's files directed to `root/jobs`, and without the storage URL.

    Hydra composes each job's config again from the files and the recorded overrides, so the URL,
    which may hold a password, must be removed from the overrides and overridden in the files.
    """
    recorded: Any = OmegaConf.to_container(head.hydra.overrides)
    storage_lines = find_overrides(recorded["hydra"], ["sweeper.storage"])
    lines = [*recorded["task"], *(line for line in recorded["hydra"] if line not in storage_lines)]
    for key, value in read_overrides(storage_lines).values.items():  # `hydra.sweeper={...}`
        if not key.startswith(_STORAGE_KEY):
            lines.append(f"++{format_override(key, value)}")
    if "storage" in head.hydra.sweeper.keys():  # noqa: SIM118 (`in` would resolve the value)
        lines.append(f"{_STORAGE_KEY}=null")
    return composer.compose([*lines, format_override("hydra.sweep.dir", str(root / "jobs"))])


def update_job_config(
    config: DictConfig, job_config: Tree, labels: dict[str, str], lines: Sequence[str]
) -> None:
    """Change `config` to what Hydra would compose for a job with the overrides `lines`."""
    with open_dict(config), read_write(config.hydra):
        for key, value in job_config.items():
            config[key] = value
        config.hydra.runtime.choices.update(labels)
        config.hydra.overrides.task = list(lines)


@contextlib.contextmanager
def activate_config(config: DictConfig) -> Iterator[None]:
    """Make `config` the one that `HydraConfig.get()` and `${hydra:...}` read."""
    previous_config = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        yield
    finally:
        HydraConfig.instance().cfg = previous_config
