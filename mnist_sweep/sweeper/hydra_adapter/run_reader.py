"""Builds a `RunConfig` from the composed `hydra` node and the job's overrides."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from mnist_sweep.config_directory import CONFIG_DIRECTORY
from mnist_sweep.messages import UserError, format_suggestion, print_notice
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.hydra_node import HydraNodeReader
from mnist_sweep.sweeper.hydra_adapter.overrides import find_overrides
from mnist_sweep.sweeper.hydra_adapter.space_builder import build_space, read_points
from mnist_sweep.sweeper.hydra_adapter.sweep_directory import inherit_dataset, resolve_root
from mnist_sweep.sweeper.plan import validation
from mnist_sweep.sweeper.plan.command_line import format_command
from mnist_sweep.sweeper.plan.key_validation import check_keys_and_values
from mnist_sweep.sweeper.plan.options import ExecutorConfig, SweeperOptions, TableOptions
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.templates import InlineConfigs

OWN_SWEEPER = "mnist_sweep"
TRACKERS = ("tensorboard", "mlflow")

# Keys under `hydra` that are specific to the machine or may hold a secret. They are not stored.
_LOCAL_KEYS = (
    *("sweeper.n_jobs", "sweeper.storage", "sweeper.executor"),
    *("run.dir", "sweep.dir", "job.env_set"),
)
_SEARCH_KEYS = tuple(
    f"sweeper.{key}" for key in ("timeout", "compare", "confirm_seeds", "initial", "sampler")
)
_AUTO_SEED_KEYS = ("sweeper.min_difference", "sweeper.max_seeds")
_NO_PRUNER = {"_target_": "optuna.pruners.NopPruner"}


def is_own_sweeper(head: DictConfig) -> bool:
    return str(head.hydra.sweeper._target_).startswith(f"{OWN_SWEEPER}.")


def read_run_config(composer: Composer, head: DictConfig, lines: Sequence[str]) -> RunConfig:
    """Validate everything that can be validated without the data.

    Args:
        composer: Composes the options that the overrides select.
        head: The result of `Composer.compose_head`.
        lines: The job's overrides.
    """
    reader = HydraNodeReader(head, lines)
    space, auto_seeds = _read_space(composer, reader, lines)
    root = resolve_root(reader, space)
    if dataset_lines := inherit_dataset(root, space):
        lines = [*dataset_lines, *lines]
        space, auto_seeds = _read_space(composer, reader, lines)

    settings = _read_sweeper_settings(reader, space, is_own=is_own_sweeper(head))
    table = TableOptions.parse(settings.pop("table", None) or {})
    executor = _pop_executor_config(settings)
    trackers = _pop_trackers(settings)
    initial, _ = read_points(composer, "hydra.sweeper.initial", settings.pop("initial", None))
    options = SweeperOptions.parse(settings | {"initial": initial, "auto_seeds": auto_seeds})

    directories = _list_config_directories(head)
    flags = [word for path in directories for word in ("--config-dir", _shorten_path(path))]
    if head.hydra.job.config_name != "config":
        flags += ["--config-name", head.hydra.job.config_name]
    flags = composer.inline.arguments or flags
    hydra_lines = reader.get_unresolved("overrides.hydra")
    local_lines = find_overrides(hydra_lines, _LOCAL_KEYS)
    arguments = [*flags, *lines, *(line for line in hydra_lines if line not in local_lines)]

    choices = head.hydra.runtime.choices
    sweeper = OWN_SWEEPER if is_own_sweeper(head) else choices["hydra/sweeper"]
    has_own_workers = is_own_sweeper(head) and choices["hydra/launcher"] == "basic"
    if has_own_workers and head.hydra.job.chdir:
        raise UserError("hydra.job.chdir=true: a worker trains many trials, in one directory")
    environment = reader.resolve("job.env_set", space) if has_own_workers else {}
    run_config = RunConfig(
        sweep_config=SweepConfig(space, options, flags, sources=dict(composer.inline.sources)),
        executor=executor,
        table=table,
        command=_format_stored_command(arguments, space, composer.inline),
        root=root,
        code_directories=[*map(str, directories), str(Path.cwd())],
        sweeper=sweeper,
        launcher=choices["hydra/launcher"],
        trackers=trackers,
        environment={name: str(value) for name, value in environment.items()},
    )
    _check_options(run_config, hydra_lines)
    _check_launcher(run_config)
    if sweeper == OWN_SWEEPER and not _is_pruner_selected(head, hydra_lines, options):
        _disable_unfair_pruning(run_config.sweep_config)
    return run_config


def _read_space(
    composer: Composer, reader: HydraNodeReader, lines: Sequence[str]
) -> tuple[SearchSpace, bool]:
    """Return the space without `seed=auto`, and whether it had that."""
    params, cells = (reader.get_unresolved(f"sweeper.{key}") for key in ("params", "cells"))
    if "${" in str([params, cells]):
        explicit_space = build_space(composer, lines, None, None)
        params = reader.resolve("sweeper.params", explicit_space)
        cells = reader.resolve("sweeper.cells", explicit_space)
    space = build_space(composer, lines, params, cells)

    seed_dimension = next((x for x in space.dimensions if x.key == "seed"), Dimension("seed", []))
    if "auto" in seed_dimension or any(cell.get("seed") == "auto" for cell in space.cells):
        raise UserError("seed=auto: applies to the whole sweep; give it alone, and outside cells")
    auto_seeds = space.fixed.get("seed") == "auto"
    bases = dict(space.templates.bases)
    for name, base in bases.items():
        if base["config"].get("seed") == "auto":
            bases[name] = base | {"config": base["config"] | {"seed": 0}}
            auto_seeds |= "seed" not in (*space.fixed, *space.swept_keys)
    space = dataclasses.replace(
        space,
        fixed={key: x for key, x in space.fixed.items() if (key, x) != ("seed", "auto")},
        templates=dataclasses.replace(space.templates, bases=bases),
    )
    check_keys_and_values(space)
    return space, auto_seeds


def _read_sweeper_settings(
    reader: HydraNodeReader, space: SearchSpace, *, is_own: bool
) -> dict[str, Any]:
    """Return the resolved keys under `hydra.sweeper`, except those that define the space."""
    keys = reader.get_unresolved("sweeper").keys() - {"_target_", "params", "cells"}
    if reader.get_unresolved("sweeper.custom_search_space"):
        raise UserError("hydra.sweeper.custom_search_space: put the space under params instead")
    keys &= keys - {"custom_search_space"} if is_own else {"n_trials"}
    settings = {key: reader.resolve(f"sweeper.{key}", space) for key in sorted(keys)}
    if not is_own:
        return settings
    for key in "sampler", "pruner":
        if not isinstance(settings.get(key), dict) or "_target_" not in settings[key]:
            raise UserError(
                f"hydra.sweeper.{key}: select an option with hydra/sweeper/{key}=OPTION"
            )
    if "auto_seeds" in settings:
        raise UserError("hydra.sweeper.auto_seeds: no such key; type seed=auto")
    if settings["sampler"].get("population_size") == 0:  # see sampler_defaults/nsgaii.yaml
        settings["sampler"]["population_size"] = None
    return settings


def _pop_executor_config(settings: dict[str, Any]) -> ExecutorConfig:
    values = {key: settings.pop(key, None) for key in ("n_jobs", "storage", "study_name")}
    if values["n_jobs"] == -1:  # all cores, as in joblib
        values["n_jobs"] = None
    return ExecutorConfig.parse(values | settings.pop("executor", {}))


def _pop_trackers(settings: dict[str, Any]) -> list[str]:
    value = settings.pop("trackers", None) or []
    trackers = value if isinstance(value, list) else [value]
    if unknown_names := [str(name) for name in trackers if name not in TRACKERS]:
        hint = format_suggestion(unknown_names[0], TRACKERS)
        raise UserError(f"hydra.sweeper.trackers={unknown_names[0]}: {hint}")
    return list(dict.fromkeys(trackers))


def _list_config_directories(head: DictConfig) -> list[Path]:
    sources = head.hydra.runtime.config_sources
    paths = (Path(source.path).resolve() for source in sources if source.schema == "file")
    return [path for path in dict.fromkeys(paths) if path != CONFIG_DIRECTORY]


def _format_stored_command(arguments: list[str], space: SearchSpace, inline: InlineConfigs) -> str:
    if inline.sources and not inline.arguments:  # no shell can pass a class
        return f"# from Python: {' '.join(arguments)}"
    needs_multirun_flag = space.swept_keys and not inline.arguments
    return format_command(["-m", *arguments] if needs_multirun_flag else arguments)


def _shorten_path(path: Path) -> str:
    """Return `path` relative to the working directory, unless it is on another Windows drive."""
    return os.path.relpath(path) if path.drive == Path.cwd().drive else str(path)


def _check_options(run_config: RunConfig, hydra_lines: list[str]) -> None:
    sweep_config = run_config.sweep_config
    options = sweep_config.options
    validation.check_metrics(sweep_config, run_config.table)
    if options.auto_seeds and run_config.sweeper != OWN_SWEEPER:
        raise UserError(f"seed=auto: hydra/sweeper={run_config.sweeper} cannot add seeds")
    if not sweep_config.is_search:
        validation.check_grid(sweep_config)
        keys = list(_SEARCH_KEYS)
        if options.pruner != _NO_PRUNER:
            keys.append("sweeper.pruner")
        if len(options.metric) > 1:
            keys.append("sweeper.metric")
        if lines := find_overrides(hydra_lines, keys):
            raise UserError(
                f"{lines[0]}: belongs to a search, and this is a grid, which trains every cell; "
                "add hydra.sweeper.n_trials or an interval"
            )
    elif run_config.sweeper == OWN_SWEEPER:
        validation.check_search(sweep_config)
    has_auto_seeds = options.auto_seeds or options.confirm_seeds == "auto"
    if not has_auto_seeds and (lines := find_overrides(hydra_lines, _AUTO_SEED_KEYS)):
        override = "hydra.sweeper.confirm_seeds=auto" if sweep_config.is_search else "seed=auto"
        raise UserError(f"{lines[0]}: has no effect without {override}")


def _check_launcher(run_config: RunConfig) -> None:
    if run_config.launcher == "basic":
        return
    launcher, is_search = f"hydra/launcher={run_config.launcher}", run_config.sweep_config.is_search
    if run_config.executor.kind != "local":
        raise UserError(f"{launcher} and hydra/sweeper/executor=ray: choose one")
    if run_config.executor.n_jobs and not is_search:
        raise UserError(f"hydra.sweeper.n_jobs: has no effect with {launcher}; set its own keys")
    if is_search and run_config.sweeper == OWN_SWEEPER:
        print_notice(f"Under {launcher} a trial is one job, so none is pruned.")


def _is_pruner_selected(head: DictConfig, hydra_lines: list[str], options: SweeperOptions) -> bool:
    """Whether the command line or any config file has selected or changed the pruner."""
    return (
        head.hydra.runtime.choices.get("hydra/sweeper/pruner") != "auto"
        or bool(find_overrides(hydra_lines, ["sweeper.pruner"]))
        or OmegaConf.load(CONFIG_DIRECTORY / "hydra/sweeper/pruner/halving.yaml") != options.pruner
    )


def _disable_unfair_pruning(sweep_config: SweepConfig) -> None:
    if sweep_config.is_search and validation.has_differing_schedules(sweep_config):
        print_notice("Candidates have different learning rate schedules, so none is pruned.")
        sweep_config.options = dataclasses.replace(sweep_config.options, pruner=_NO_PRUNER)
