"""Composes configs with Hydra, and returns them as plain data."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.fields import format_value
from mnist_sweep.sweeper.hydra_adapter.overrides import parse_override, read_overrides
from mnist_sweep.sweeper.plan.interpolation import freeze_environment
from mnist_sweep.sweeper.plan.keys import GROUPS, SECTION_CLASSES
from mnist_sweep.sweeper.plan.templates import InlineConfigs, Point, Tree

_COMPOSITION_ERRORS = HydraException, OmegaConfBaseException, ValueError


class Composer:
    def __init__(
        self, loader: ConfigLoader, config_name: str, inline: InlineConfigs | None = None
    ) -> None:
        self.loader, self.config_name, self.inline = loader, config_name, inline or InlineConfigs()
        self.groups = set(loader.list_groups("")) - {"hydra", "schema"}
        self._configs: dict[tuple[str, ...], DictConfig] = {}

    def compose(self, lines: Sequence[str]) -> DictConfig:
        """Return the primary config with the overrides `lines`."""
        try:
            return self.loader.load_configuration(self.config_name, [*lines], RunMode.MULTIRUN)
        except _COMPOSITION_ERRORS as error:
            raise UserError(self._explain_error(lines, error)) from None
        except KeyError as error:  # from `os.environ`
            raise UserError(f"hydra.job.env_copy: the variable {error} is not set") from None

    def compose_head(self, lines: Sequence[str], hydra_lines: Sequence[str]) -> DictConfig:
        """Return the config whose `hydra` node configures the sweep.

        Of the job's overrides `lines`, only an overlay that is not swept can change that node.
        """
        overlay_lines = [
            self._format_choice(key, self.list_options(key, value)[0])
            for key, value in sorted(read_overrides(lines, self.loader).values.items())
            if key in self.groups - GROUPS.keys() and not isinstance(value, Dimension | None)
        ]
        head = self.compose([*overlay_lines, *hydra_lines])
        self._configs[tuple(overlay_lines)] = head  # `hydra_lines` do not change the job's keys
        return head

    def list_options(self, group: str, value: Any) -> list[Any]:
        """Return the options of `group` that `value` selects. Raises if one does not exist."""
        known_options = [*self.loader.get_group_options(group), *self.inline.options.get(group, ())]
        options = value.get_probes() if isinstance(value, Dimension) else [value]
        for option in options:
            if option not in known_options and (option is not None or group in GROUPS):
                hint = _suggest_option(group, option, known_options)
                raise UserError(f"{group}={format_value(option)}: no such option; {hint}")
        return options

    def compose_base(self, overlays: Point) -> Tree:
        """Return an entry of `Templates.bases`: the job config with only `overlays` applied."""
        lines = [self._format_choice(key, x) for key, x in overlays.items() if x is not None]
        if self.inline.base and lines:
            raise UserError(f"{lines[0]}: cannot be combined with a stored trial; set its keys")
        if self.inline.base:
            return self.inline.base
        config = self._compose_job_config(lines)
        choices = config.hydra.runtime.choices
        groups = [key for key in (*SECTION_CLASSES, "recipe", *overlays) if key != "experiment"]
        labels = {key: choices[key] for key in groups if choices.get(key)}
        return {"config": _convert_job_config(config), "choices": labels}

    def compose_option(self, group: str, option: str) -> Tree:
        """Return an entry of `Templates.options`: the top-level keys that the option sets."""
        if option in self.inline.options.get(group, ()):
            return {group: self.inline.options[group][option]}
        with contextlib.suppress(*_COMPOSITION_ERRORS):  # the full composition explains the error
            config = _convert_job_config(self._compose_alone(f"{group}/{option}"))
            if config.keys() == {GROUPS[group]}:
                return config
        # The option overrides other groups or keys, so it needs the primary config.
        default = _convert_job_config(self._compose_job_config([]))
        config = _convert_job_config(self._compose_job_config([self._format_choice(group, option)]))
        return {
            key: x for key, x in config.items() if key == GROUPS[group] or x != default.get(key)
        }

    def _compose_alone(self, config_path: str) -> DictConfig:
        """Compose without the primary config and Hydra's own, which take ten times as long."""
        loader: Any = self.loader
        repository = CachingConfigRepository(loader.repository)
        defaults_list = create_defaults_list(
            repository, config_path, [], prepend_hydra=False, skip_missing=False
        )
        config: DictConfig = loader._compose_config_from_defaults_list(
            defaults_list.defaults, repository
        )
        return config

    def _compose_job_config(self, lines: Sequence[str]) -> DictConfig:
        if tuple(lines) not in self._configs:
            self._configs[tuple(lines)] = self.compose(lines)
        return self._configs[tuple(lines)]

    def _format_choice(self, group: str, option: Any) -> str:
        """Hydra requires a `+` before exactly the groups that the primary config does not list."""
        is_listed = group in ("recipe", "experiment")  # which saves a composition
        if is_listed or group in self._compose_job_config([]).hydra.runtime.choices:
            return f"{group}={option}"
        return f"+{group}={option}"

    def _explain_error(self, lines: Sequence[str], error: Exception) -> str:
        """Name the override that Hydra could not apply, with a suggestion where there is one."""
        choice_lines, sweeper_lines = [], []
        for line in lines:
            override = parse_override(line)
            key, value = override.key_or_group, override.value()
            if options := self.loader.get_group_options(key):
                if value not in options:
                    return f"{line}: no such option; {format_suggestion(str(value), options)}"
                choice_lines.append(line)
            elif key.startswith("hydra.sweeper.") and not override.is_add():
                sweeper_lines.append(line)
        for line in sweeper_lines:
            section, _, name = parse_override(line).key_or_group.rpartition(".")
            node = OmegaConf.select(self.compose(choice_lines), section)
            if isinstance(node, DictConfig) and name not in (names := set(map(str, node))):
                hint = format_suggestion(name, names - {"_target_"})
                return f"{line}: this sweeper has no such key; {hint}"
        reason = " ".join((str(error) or str(error.__cause__)).splitlines()[:2])
        return f"{' '.join(lines)}: {reason}" if lines else reason


def _suggest_option(group: str, option: Any, known_options: list[str]) -> str:
    if group == "dataset" and Path(str(option)).exists():
        return f"for your own data, type dataset.path={option}"
    hint = format_suggestion(str(option), known_options)
    if isinstance(option, int | float) and GROUPS.get(group, group) != group:
        return f"for a number, type {GROUPS[group]}={option}; otherwise {hint}"
    return hint


def _convert_job_config(config: DictConfig) -> Tree:
    """Return `config` without its `hydra` node, as plain values."""
    tree: Any = OmegaConf.to_container(config)
    tree.pop("hydra", None)
    frozen_tree: Tree = freeze_environment("", tree)
    return frozen_tree
