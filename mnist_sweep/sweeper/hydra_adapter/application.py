"""The Hydra entry point.

`@hydra.main` would compose all unswept overrides with the default options before any sweeper runs,
and so refuse `-m optimizer=adam,sgd optimizer.momentum=0.5`. Here Hydra composes only the overrides
that configure the sweeper, and the sweeper gets the others.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import hydra
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from hydra.utils import execution_whitelist
from omegaconf import DictConfig, OmegaConf

from mnist_sweep.config_directory import CONFIG_DIRECTORY
from mnist_sweep.custom.loader import check_not_importing
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.sweeper.hydra_adapter.arguments import Arguments
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.job_config import activate_config
from mnist_sweep.sweeper.hydra_adapter.overrides import parse_override
from mnist_sweep.sweeper.hydra_adapter.run_reader import is_own_sweeper, read_run_config
from mnist_sweep.sweeper.hydra_adapter.schemas import register_schemas
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.plan.templates import InlineConfigs
from mnist_sweep.sweeper.runtime.callbacks import Callback

if TYPE_CHECKING:
    from mnist_sweep.sweeper.runtime.output_writer import SweepResult

_HYDRA_GROUP_KEYS = (
    *("hydra.sweeper", "hydra.launcher"),
    *("hydra.sweeper.sampler", "hydra.sweeper.pruner", "hydra.sweeper.executor"),
)

# What the stock Optuna sweeper may instantiate.
_OPTUNA_PLUGIN = "hydra_plugins.hydra_optuna_sweeper"
_TRUSTED_TARGETS = (
    "optuna.samplers.*",
    f"{_OPTUNA_PLUGIN}._impl.create_nsgaii_sampler",
    f"{_OPTUNA_PLUGIN}._impl.create_nsgaiii_sampler",
    f"{_OPTUNA_PLUGIN}.config.raise_motpe_removed",
)


class Composition(NamedTuple):
    composer: Composer
    head: DictConfig  # its `hydra` node configures the sweep
    lines: list[str]  # the job's overrides


def run_application(
    arguments: Arguments, inline: InlineConfigs | None = None, callbacks: Sequence[Callback] = ()
) -> "SweepResult":
    """Run the sweep that `arguments` describe. Invalid input is refused before the slow imports."""
    with _initialize_hydra(arguments, inline) as (composer, head, lines):
        run_config = read_run_config(composer, head, lines)
        if callbacks and not is_own_sweeper(head):
            raise UserError(f"callbacks: hydra/sweeper={run_config.sweeper} does not call them")
        with _open_multirun(composer, head) as context:
            if is_own_sweeper(head):
                from mnist_sweep.sweeper.hydra_adapter.own_sweeper import run_own_sweeper

                return run_own_sweeper(run_config, composer, head, context, callbacks)
            from mnist_sweep.sweeper.hydra_adapter.stock_sweeper import run_stock_sweeper

            return run_stock_sweeper(run_config, composer, head, context, lines)


def build_run_config(arguments: Arguments, inline: InlineConfigs | None = None) -> RunConfig:
    """Validate the sweep that `arguments` describe, and return it without running it."""
    with _initialize_hydra(arguments, inline) as composition:
        return read_run_config(*composition)


def print_config(arguments: Arguments) -> None:
    """Print the part of the config that `--cfg` selects."""
    with _initialize_hydra(arguments) as composition:
        space = read_run_config(*composition).sweep_config.space
    if space.size > 1 and arguments.cfg != "hydra":
        print_notice("This is one of the sweep's trials.")
    config = {}
    if arguments.cfg != "job":
        config["hydra"] = OmegaConf.to_container(composition.head.hydra, enum_to_str=True)
    if arguments.cfg != "hydra":
        config |= space.templates.build_config(
            next(space.iter_corners()), resolve=arguments.resolve
        )
    node = OmegaConf.select(OmegaConf.create(config), arguments.package or "")
    print(OmegaConf.to_yaml(node).rstrip() if OmegaConf.is_config(node) else node)


def print_hydra_info() -> None:
    """Let Hydra answer `--info`, `--hydra-help` or `--shell-completion`, from `sys.argv`."""
    register_schemas()
    hydra.main(str(CONFIG_DIRECTORY), "config", execution_whitelist=[])(lambda config: None)()


@contextlib.contextmanager
def _initialize_hydra(
    arguments: Arguments, inline: InlineConfigs | None = None
) -> Iterator[Composition]:
    """Compose with our search path, and restore the caller's Hydra instance afterwards."""
    check_not_importing()
    hydra_lines = [line for line in arguments.overrides if parse_override(line).is_hydra_override()]
    lines = [line for line in arguments.overrides if line not in hydra_lines]
    _check_override_syntax(arguments.overrides)
    global_hydra = GlobalHydra.instance()
    callers_hydra, global_hydra.hydra = global_hydra.hydra, None
    try:
        register_schemas()
        hydra.initialize_config_search_path(_build_search_path(arguments, hydra_lines))
        composer = Composer(global_hydra.config_loader(), arguments.config_name, inline)
        head = composer.compose_head(lines, hydra_lines)
        sweep_lines = [line for line in lines if parse_override(line).is_sweep_override()]
        if sweep_lines and not arguments.multirun and head.hydra.mode != RunMode.MULTIRUN:
            raise UserError(
                f"{sweep_lines[0]}: add -m to sweep these values, or write a list as [a,b]"
            )
        yield Composition(composer, head, lines)
    finally:
        global_hydra.hydra = callers_hydra


@contextlib.contextmanager
def _open_multirun(composer: Composer, head: DictConfig) -> Iterator[HydraContext]:
    """Call the config's callbacks before and after, as Hydra's own multirun does."""
    trusted_targets = [*_TRUSTED_TARGETS, *(x._target_ for x in head.hydra.callbacks.values())]
    with activate_config(head), execution_whitelist(trusted_targets):
        try:
            context = HydraContext(composer.loader, Callbacks(head), trusted_targets)
        except HydraException as error:
            raise UserError(f"hydra.callbacks: {' '.join(str(error).splitlines()[:2])}") from None
        context.callbacks.on_multirun_start(head, config_name=composer.config_name)
        try:
            yield context
        finally:
            context.callbacks.on_multirun_end(head, config_name=composer.config_name)


def _check_override_syntax(lines: Sequence[str]) -> None:
    for line in lines:
        override = parse_override(line)
        key, value = override.key_or_group, override.value()
        if key in _HYDRA_GROUP_KEYS and isinstance(value, str):
            raise UserError(f"{line}: is a group; type {key.replace('.', '/')}={value}")
        if override.is_sweep_override() and (override.is_hydra_override() or key == "experiment"):
            raise UserError(f"{line}: cannot be swept; give one value, or a list as [a,b]")


def _build_search_path(arguments: Arguments, hydra_lines: Sequence[str]) -> list[str]:
    """Return the config sources as URIs. The built-in one is last, so that users' files win.

    Hydra adds `hydra.searchpath` only while it composes, and not when it lists a group's options.
    """
    directories = [arguments.config_dir] if arguments.config_dir else []
    uris = [_format_uri("--config-dir", str(directory)) for directory in directories]
    search_path = None
    for directory in directories:
        primary_file = (directory / arguments.config_name).with_suffix(".yaml")
        if primary_file.is_file():
            search_path = OmegaConf.select(OmegaConf.load(primary_file), "hydra.searchpath")
    for override in map(parse_override, hydra_lines):
        if override.key_or_group == "hydra.searchpath":
            search_path = override.value()
    if isinstance(search_path, str):
        raise UserError(f"hydra.searchpath={search_path}: must be a list, as in [{search_path}]")
    uris += [_format_uri("hydra.searchpath", str(entry)) for entry in search_path or ()]
    return [*uris, f"file://{CONFIG_DIRECTORY}"]


def _format_uri(origin: str, location: str) -> str:
    if location.startswith("pkg://"):
        return location
    directory = Path(location.removeprefix("file://")).expanduser()
    if not directory.is_dir():
        raise UserError(f"{origin} {location}: no such directory")
    return f"file://{directory.resolve()}"
