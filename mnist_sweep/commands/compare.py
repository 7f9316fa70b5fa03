"""Rank the settings of one sweep or several, with intervals, effects and a verdict."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

from mnist_sweep.analysis.conditions import Condition, parse_conditions
from mnist_sweep.analysis.effects import compute_effects
from mnist_sweep.analysis.ranking import Ranking, rank_settings
from mnist_sweep.analysis.settings import ALIASES, NON_SETTING_KEYS
from mnist_sweep.commands.sweep_arguments import add_sweep_arguments, add_where_argument
from mnist_sweep.infer.backfill import open_results
from mnist_sweep.messages import UserError, format_suggestion, print_notice
from mnist_sweep.report.comparison import Comparison
from mnist_sweep.report.formats import FORMATS, MACHINE_FORMATS, render_table
from mnist_sweep.report.formatting import format_rounded
from mnist_sweep.report.text import write_stdout
from mnist_sweep.spec.metric import list_metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_arguments(parser)
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--by", nargs="+", metavar="KEY", help="a row for each value of these keys")
    shape.add_argument(
        "--pivot", nargs=2, metavar=("ROW", "COLUMN"), help="one key down and one across"
    )
    shape.add_argument(
        "--effects", action="store_true", help="each key's effect, averaged over the other keys"
    )
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="what --effects subtracts (default: the lowest or first value); may be repeated",
    )
    names = ", ".join(metric.name for metric in list_metrics())
    parser.add_argument("--metric", metavar="M", help=f"what to show: {names}, or a custom metric")
    add_where_argument(parser)
    parser.add_argument("--format", choices=FORMATS, default="table")


def run(arguments: argparse.Namespace) -> int:
    if arguments.baseline and not arguments.effects:
        raise UserError("--baseline applies only to --effects")
    comparison = compare_sweeps(
        arguments.directories,
        metric=arguments.metric,
        by=arguments.by or (),
        pivot=arguments.pivot or (),
        where=arguments.where,
        baseline=arguments.baseline,
        allow_code=arguments.allow_code,
    )
    if arguments.effects and comparison.effects.empty:
        raise UserError(
            "--effects: needs two complete settings that differ in one key, "
            "from a grid or from hydra.sweeper.compare"
        )
    if arguments.format not in MACHINE_FORMATS:
        render = comparison.render_effects if arguments.effects else comparison.render_text
        write_stdout(render(arguments.format))
    elif arguments.effects:
        write_stdout(render_table(comparison.effects, arguments.format))
    else:
        if notes := comparison.collect_table_notes():
            print_notice(" ".join(notes))
        write_stdout(render_table(comparison.table, arguments.format))
    return 0


def compare_sweeps(
    directories: Sequence[str | os.PathLike[str] | None] = (),
    *,
    metric: str | None = None,
    by: Sequence[str] = (),
    pivot: Sequence[str] = (),
    where: Sequence[str] = (),
    baseline: Sequence[str] = (),
    allow_code: bool = False,
) -> Comparison:
    """Compare the settings in `directories`, by default the newest sweep's.

    Each keyword argument means what the command's option of that name does. `where` and `baseline`
    hold `KEY=VALUE` strings.
    """
    results = open_results(directories, allow_code=allow_code)
    known_keys = {key for record in results.records for key in record.settings}
    by, pivot = _resolve_keys(by, known_keys), _resolve_keys(pivot, known_keys)
    rankings = rank_settings(results, metric, parse_conditions(where, results.records))
    settings = [setting for ranking in rankings for setting in ranking.settings]
    has_results = any(setting.seed_count for setting in settings)
    if metric and has_results and not any(x.get_seed_values(metric) for x in settings):
        raise UserError(f"--metric {metric}: no trial has this metric")
    baselines = dict(_parse_baseline(text, rankings) for text in baseline)
    return Comparison(rankings, metric, by, pivot, baselines)


def _resolve_keys(names: Sequence[str], known_keys: set[str]) -> list[str]:
    keys = [ALIASES.get(name, name) for name in names]
    for key in keys:
        if key in NON_SETTING_KEYS:
            raise UserError(
                f"{key} is no setting to group by; to see one value, use --where {key}=VALUE"
            )
        if key not in known_keys:
            hint = format_suggestion(key, known_keys - NON_SETTING_KEYS)
            raise UserError(f"{key}: no trial has this key; {hint}")
    if len(set(keys)) < len(keys):
        raise UserError(f"{' '.join(keys)}: name each key once")
    return keys


def _parse_baseline(text: str, rankings: Sequence[Ranking]) -> tuple[str, Any]:
    name, separator, value_text = text.partition("=")
    if not separator:
        raise UserError(f"--baseline {text}: write KEY=VALUE")
    key = ALIASES.get(name, name)
    effects = [effect for ranking in rankings for effect in compute_effects(ranking)]
    values = dict.fromkeys(x for effect in effects if effect.key == key for x in effect.grid.values)
    if not values:
        keys = ", ".join(dict.fromkeys(effect.key for effect in effects)) or "none"
        raise UserError(f"--baseline {text}: {key} has no effect; the keys that do are: {keys}")
    matching = list(filter(Condition(key, value_text).matches_value, values))
    if len(matching) != 1:
        raise UserError(
            f"--baseline {text}: choose one of {', '.join(map(format_rounded, values))}"
        )
    return key, matching[0]
