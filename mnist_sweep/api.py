"""The Python functions. Each imports what it needs when called, so the others cost nothing."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnist_sweep.custom.loader import check_not_importing
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.store.sweep_store import SWEEPS_DIRECTORY, SweepStore
from mnist_sweep.sweeper.hydra_adapter.arguments import Arguments, parse_arguments
from mnist_sweep.sweeper.plan.command_line import format_override, split_arguments
from mnist_sweep.sweeper.runtime.callbacks import Callback

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from mnist_sweep.data.dataset import Dataset
    from mnist_sweep.report.comparison import Comparison
    from mnist_sweep.spec.trial import TrialSpec
    from mnist_sweep.sweeper.plan.templates import InlineConfigs
    from mnist_sweep.sweeper.runtime.output_writer import SweepResult

type PathLike = str | os.PathLike[str]
type Overrides = Mapping[str, Any] | Sequence[str] | str
type Conditions = Mapping[str, Any] | Sequence[str] | str

ARRAYS_DIRECTORY = SWEEPS_DIRECTORY / ".data"  # holds `data=`, for the workers and for `resume`


def sweep(
    overrides: Overrides = (),
    *,
    data: Any = None,
    callbacks: Sequence[Callback] = (),
    config_dir: PathLike | None = None,
) -> "DataFrame":
    """Run a sweep, as the command line does with `-m`.

    Args:
        overrides: As on the command line, in a list or one string; or a mapping of keys to values,
            where a list is swept, an Optuna distribution is searched, and a class is an option.
        data: `(images, labels)` as arrays or tensors, a torch `Dataset`, or a mapping of `train`,
            `val` and `test` to those.
        callbacks: Called in this process as trials progress.
        config_dir: A directory of config files, as for `--config-dir`.

    Returns:
        The rows of `results.csv`. `attrs["folder"]` is the sweep's directory.

    Raises:
        UserError: The input is invalid. A trial that fails does not raise: see its `status`.
    """
    from mnist_sweep.sweeper.hydra_adapter.application import run_application

    if isinstance(callbacks, Callback) or not all(isinstance(x, Callback) for x in callbacks):
        raise UserError("callbacks: must be a list of instances of mnist_sweep.Callback")
    arguments, inline = _build_arguments(overrides, data, config_dir)
    return _conclude_sweep(run_application(arguments, inline, callbacks))


def resume(dir: PathLike | None = None, *, allow_code: bool = False) -> "DataFrame":
    """Finish an interrupted sweep, by default the newest, and return the rows of `results.csv`."""
    from mnist_sweep.sweeper.plan.options import ExecutorConfig
    from mnist_sweep.sweeper.session import resume_sweep

    check_not_importing()
    store = SweepStore.open(dir)
    return _conclude_sweep(resume_sweep(store, ExecutorConfig(), None, allow_code=allow_code))


def load_results(dir: PathLike | None = None) -> "DataFrame":
    """Return the rows of `results.csv`, from the records. By default, the newest sweep's."""
    from mnist_sweep.analysis.results import Results

    return Results([SweepStore.open(dir)]).trials


def compare(
    *dirs: PathLike,
    metric: str | None = None,
    by: Sequence[str] | str = (),
    pivot: Sequence[str] = (),
    where: Conditions = (),
    baseline: Conditions = (),
    allow_code: bool = False,
) -> "Comparison":
    """Rank the settings of one sweep or several, by default the newest, as `compare` does.

    Returns:
        An object with the DataFrames `table` and `effects`, and the text `verdict`.
    """
    from mnist_sweep.commands.compare import compare_sweeps

    return compare_sweeps(
        dirs,
        metric=metric,
        by=[by] if isinstance(by, str) else by,
        pivot=pivot,
        where=_format_conditions(where),
        baseline=_format_conditions(baseline),
        allow_code=allow_code,
    )


def plot(
    *dirs: PathLike,
    metric: str | None = None,
    where: Conditions = (),
    x: str | None = None,
    y: str | None = None,
    color: str | None = None,
) -> "dict[str, Figure]":
    """Return the figures that `plot` saves, by name. `x`, `y` and `color` are config keys."""
    from mnist_sweep.infer.backfill import open_results
    from mnist_sweep.report.figures.gallery import draw_figures

    conditions = _format_conditions(where)
    return draw_figures(open_results(dirs), metric=metric, where=conditions, x=x, y=y, color=color)


def prepare_trial(
    overrides: Overrides = (), *, data: Any = None, config_dir: PathLike | None = None
) -> "tuple[TrialSpec, Dataset]":
    """Return the arguments of `train_and_evaluate` for one trial. The parameters are `sweep`'s."""
    from mnist_sweep.sweeper.hydra_adapter.application import build_run_config
    from mnist_sweep.sweeper.plan.resolution import resolve_single_trial

    run_config = build_run_config(*_build_arguments(overrides, data, config_dir))
    return resolve_single_trial(run_config.sweep_config, run_config.code_directories)


def _build_arguments(
    overrides: Overrides, data: Any, config_dir: PathLike | None
) -> "tuple[Arguments, InlineConfigs | None]":
    inline = None
    if isinstance(overrides, Mapping):
        from mnist_sweep.sweeper.python_overrides import convert_mapping

        overrides, inline = convert_mapping(overrides)
    words = split_arguments(overrides) if isinstance(overrides, str) else overrides
    arguments = parse_arguments(["-m", *words])
    if arguments.cfg or arguments.info:
        raise UserError("--cfg and --info are for the command line; prepare_trial returns a config")
    if config_dir is not None:
        arguments.config_dir = Path(config_dir)
    if data is not None:
        from mnist_sweep.data.in_memory import save_dataset
        from mnist_sweep.sweeper.hydra_adapter.overrides import get_override_keys

        if any(get_override_keys(x) & {"dataset", "dataset.path"} for x in arguments.overrides):
            raise UserError("data= and the key dataset or dataset.path both select data; keep one")
        path = save_dataset(data, ARRAYS_DIRECTORY)
        arguments.overrides.append(format_override("dataset.path", path.as_posix()))
    return arguments, inline


def _conclude_sweep(result: "SweepResult") -> "DataFrame":
    from mnist_sweep.commands.conclusion import list_retraining_commands

    results = result.results
    commands = [winner.command for log in results.searches[-1:] for winner in log.winners]
    for command in commands + list_retraining_commands(results):
        print_notice(f"To train the best setting again: {command}")
    results.trials.attrs["folder"] = str(results.stores[0].root)
    return results.trials


def _format_conditions(conditions: Conditions) -> list[str]:
    """Return `KEY=VALUE` strings. In a mapping, a list gives alternatives."""
    if not isinstance(conditions, Mapping):
        return [conditions] if isinstance(conditions, str) else list(conditions)
    from mnist_sweep.spec.fields import format_value

    lines = []
    for key, value in conditions.items():
        values = value if isinstance(value, list) else [value]
        names = (getattr(item, "__name__", item) for item in values)  # a class is its option's name
        lines.append(f"{key}={','.join(map(format_value, names))}")
    return lines
