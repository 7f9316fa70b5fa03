"""Builds a `SearchSpace` from the job's overrides and `hydra.sweeper.params` and `cells`."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.hydra_adapter.overrides import Overrides, read_overrides
from mnist_sweep.sweeper.plan.command_line import format_override, format_sweep, split_arguments
from mnist_sweep.sweeper.plan.interpolation import freeze_environment
from mnist_sweep.sweeper.plan.keys import (
    GROUPS,
    MUTUALLY_EXCLUSIVE_KEYS,
    flatten_keys,
    is_list_key,
    is_scalar_key,
)
from mnist_sweep.sweeper.plan.options import MAX_TRIALS
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.templates import Point, Templates


def build_space(composer: Composer, lines: Sequence[str], params: Any, cells: Any) -> SearchSpace:
    """Combine `params` and `cells` with the command line's overrides `lines`, which win."""
    if not isinstance(params, dict | None):
        raise UserError("hydra.sweeper.params: must map each key to its values")
    explicit = read_overrides(lines, composer.loader)
    configured = read_overrides(_format_mapping(params or {}), composer.loader)
    cell_points, cell_added_keys = read_points(composer, "hydra.sweeper.cells", cells)

    replaced_keys = _add_exclusive_keys(set(explicit.values))
    values = _omit_keys(configured.values, replaced_keys) | explicit.values
    values = {key: _freeze_value(key, value) for key, value in values.items()}
    cell_points = [_omit_keys(point, replaced_keys) for point in cell_points] or [{}]
    if shared_keys := sorted(values.keys() & set().union(*cell_points)):
        raise UserError(
            f"{shared_keys[0]}: is in both hydra.sweeper.params and hydra.sweeper.cells"
        )

    added_keys = explicit.added | configured.added | cell_added_keys
    templates = _compose_bases(composer, values, cell_points, added_keys)
    if "dataset" not in values and not _has_dataset_path(templates):
        values = _select_path_dataset(values)
        cell_points = [_select_path_dataset(point) for point in cell_points]
    for point in (values, *cell_points):
        for group in GROUPS.keys() & point.keys():
            for option in composer.list_options(group, point[group]):
                if (name := f"{group}={option}") not in templates.options:
                    templates.options[name] = composer.compose_option(group, option)

    # In `experiment=optimizers optimizer=adam`, the experiment's momentum applies nowhere.
    space = _create_space(values, cell_points, templates)
    unknown_keys = configured.values.keys() - explicit.values.keys() - space.get_known_keys()
    unused_keys = {key for key in unknown_keys if key.partition(".")[0] in explicit.values}
    if unused_keys:
        print_notice(
            f"Leaving out {', '.join(sorted(unused_keys))}, which the chosen options lack."
        )
    return _create_space(_omit_keys(values, unused_keys), cell_points, templates)


def read_points(composer: Composer, key: str, entries: Any) -> tuple[list[Point], set[str]]:
    """Parse the list of sets of overrides at `key`. An entry that sweeps gives several points.

    Returns:
        The points, and the keys that were given with `+`.
    """
    if not isinstance(entries, list):
        entries = [] if entries is None else [entries]
    points: list[Point] = []
    added_keys: set[str] = set()
    for entry in entries:
        overrides = _read_entry(composer, key, entry)
        space = _create_space(overrides.values, [{}], Templates([], {}, {}, []))
        if any(item.is_interval for item in space.dimensions) or space.size > MAX_TRIALS:
            raise UserError(f"{key}: {entry} must list its values, {MAX_TRIALS:,} points at most")
        points += [freeze_environment("", point) for point in space.iter_points()]
        added_keys |= overrides.added
    return points, added_keys


def _read_entry(composer: Composer, key: str, entry: Any) -> Overrides:
    match entry:
        case str():
            return read_overrides(split_arguments(entry), composer.loader)
        case list():
            return read_overrides(map(str, entry), composer.loader)
        case dict():
            return read_overrides(_format_mapping(entry), composer.loader)
    raise UserError(f"{key}: {entry} is not a set of overrides, as {{lr: 0.1, epochs: 2}} is")


def _format_mapping(mapping: Mapping[str, Any]) -> list[str]:
    """Return overrides for a YAML mapping, whose strings are in the override grammar."""
    lines = []
    for key, value in flatten_keys(mapping).items():
        if isinstance(value, str):
            lines.append(f"{key}={value}")
        elif isinstance(value, list) and _is_list_of_choices(key, value):
            lines.append(format_sweep(key, value))
        else:
            lines.append(format_override(key, value))
    return lines


def _is_list_of_choices(key: str, values: list[Any]) -> bool:
    is_nested = bool(values) and all(isinstance(value, list) for value in values)
    return is_scalar_key(key) or (is_list_key(key) and is_nested)


def _freeze_value(key: str, value: Any) -> Any:
    if isinstance(value, Dimension):
        return dataclasses.replace(value, choices=freeze_environment(key, value.choices))
    return freeze_environment(key, value)


def _add_exclusive_keys(keys: set[str]) -> set[str]:
    return keys.union(*(pair for pair in MUTUALLY_EXCLUSIVE_KEYS if keys.intersection(pair)))


def _omit_keys(values: Point, keys: set[str]) -> Point:
    return {key: value for key, value in values.items() if key not in keys}


def _compose_bases(
    composer: Composer, values: Point, cells: list[Point], added_keys: set[str]
) -> Templates:
    """Return templates that have a base for each combination of overlays, and no options yet."""
    overlays = sorted((composer.groups - GROUPS.keys()) & set(values).union(*cells))
    templates = Templates(overlays, {}, {}, sorted(added_keys))
    for cell in cells:
        selected = {key: value for key, value in (values | cell).items() if key in overlays}
        options = (composer.list_options(key, selected[key]) for key in sorted(selected))
        for combination in itertools.product(*options):
            point = dict(zip(sorted(selected), combination, strict=True))
            # The retraining command leaves the experiment out, if that gives the same trial.
            for base_point in point, _omit_keys(point, {"experiment"}):
                if (name := templates.format_base_name(base_point)) not in templates.bases:
                    templates.bases[name] = composer.compose_base(base_point)
    return templates


def _has_dataset_path(templates: Templates) -> bool:
    return any("path" in base["config"].get("dataset", ()) for base in templates.bases.values())


def _select_path_dataset(values: Point) -> Point:
    """`dataset.path=PATH` alone selects the option that reads any format."""
    return {"dataset": "path"} | values if "dataset.path" in values else values


def _create_space(values: Point, cells: list[Point], templates: Templates) -> SearchSpace:
    dimensions = [value for value in values.values() if isinstance(value, Dimension)]
    dimensions.sort(key=lambda dimension: dimension.key == "seed")  # seeds vary fastest
    fixed = {key: value for key, value in values.items() if not isinstance(value, Dimension)}
    return SearchSpace(fixed, dimensions, cells, templates)
