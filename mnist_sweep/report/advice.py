"""Why a comparison is undecided, and the command that would decide it."""

import re

from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.results import Results
from mnist_sweep.analysis.verdict import Verdict
from mnist_sweep.store.sweep_store import SWEEPS_DIRECTORY

SUGGESTED_FOLD_COUNT = 5

_SEED_KEYS = ("seed", "hydra.sweeper.confirm_seeds", "hydra.sweeper.max_seeds")
_LOCATION_KEYS = ("name", "hydra.sweep.dir")


def format_advice(verdict: Verdict, ranking: Ranking) -> str:
    override = get_deciding_override(verdict, ranking)
    match verdict.decision.reason:
        case "one_seed":
            reason = "With one seed the seed noise is unknown"
        case "max_seeds":
            reason = f"The limit of {verdict.best.seed_count} seeds is reached"
        case "validation_size":
            image_count = sum(ranking.data.fold_sizes) or ranking.data.val_count
            reason = f"More seeds cannot help, as {image_count:,} validation images are too few"
        case _:
            reason = "More seeds are needed"
    return (
        f"{reason}; to decide, sweep these settings with {override}." if override else f"{reason}."
    )


def get_deciding_override(verdict: Verdict, ranking: Ranking) -> str:
    """Return the override that would narrow an undecided comparison; empty if there is none."""
    is_unconfirmed = "search" in (verdict.best.phase, verdict.comparator.phase)
    if verdict.decision.outcome != "undecided" or is_unconfirmed or ranking.count_trials("pending"):
        return ""
    if verdict.decision.reason == "validation_size":
        return "" if ranking.data.fold_sizes else f"folds={SUGGESTED_FOLD_COUNT}"
    rule = ranking.stopping_rule
    if rule and verdict.margin.seed_count >= rule.max_seeds:
        return f"hydra.sweeper.max_seeds={2 * rule.max_seeds}"
    return "hydra.sweeper.confirm_seeds=auto" if verdict.best.phase == "confirm" else "seed=auto"


def format_next_command(verdict: Verdict | None, ranking: Ranking, results: Results) -> str:
    """Return the newest command with the deciding override; empty if none would decide."""
    override = get_deciding_override(verdict, ranking) if verdict else ""
    if not override or len(results.stores) > 1 or not results.runs:
        return ""
    designs = {_remove_overrides(run.command, *_SEED_KEYS, *_LOCATION_KEYS) for run in results.runs}
    if len(designs) > 1:
        return ""  # no single command trains all of the settings
    key, _, _ = override.partition("=")
    command = _remove_overrides(results.runs[-1].command, key)
    if key == "folds":  # another split shares no trial with this sweep
        return f"{_remove_overrides(command, 'val_fraction', *_LOCATION_KEYS)} {override}"
    root = results.stores[0].root.resolve()
    has_location = _remove_overrides(command, *_LOCATION_KEYS) != command
    is_plain_name = re.fullmatch(r"[\w.-]+", root.name)  # needs no quotes in any shell
    if not has_location and is_plain_name and root.parent.name == SWEEPS_DIRECTORY.name:
        command += f" name={root.name}"  # keeps the finished trials
    return f"{command} {override}"


def _remove_overrides(command: str, *keys: str) -> str:
    """Remove the arguments that set `keys` from a shell command, whether quoted or not."""
    argument = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
    prefixes = tuple(f"{key}=" for key in keys)
    arguments = re.findall(argument, command)
    return " ".join(x for x in arguments if not x.lstrip("'\"+").startswith(prefixes))
