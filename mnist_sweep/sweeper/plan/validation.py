"""Refuses sweeper options that cannot apply, and comparisons that would be unfair."""

import itertools
import math

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.metric import get_metric, list_metrics
from mnist_sweep.sweeper.plan.options import MAX_TRIALS, TableOptions
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.plan.templates import Point

DEFAULT_CANDIDATE_COUNT = 20  # as in hydra-optuna-sweeper
MAX_LISTED_VALUES = 1000  # of a key that a search enumerates


def get_search_seeds(space: SearchSpace) -> list[int | None]:
    """Return the seeds that each candidate is trained on; `[None]` for the config's own."""
    seeds = next((dimension for dimension in space.dimensions if dimension.key == "seed"), [None])
    return list(dict.fromkeys(seeds))


def get_compared_values(sweep_config: SweepConfig) -> dict[str, Point]:
    """Return each combination of the compared keys' values, by its label `key=value key=value`.

    A key is left out of the combinations in which it does not exist. A search that compares nothing
    has one empty combination, whose label is empty.
    """
    space = sweep_config.space
    dimensions = {dimension.key: dimension for dimension in space.dimensions}
    keys = [key for key in sweep_config.options.compare if key in dimensions]
    corners = list(space.iter_corners())
    combinations = {}
    for values in itertools.product(*(dimensions[key] for key in keys)):
        point = dict(zip(keys, values, strict=True))
        applicable_keys = set().union(
            *(space.templates.filter_applicable(corner | point) for corner in corners)
        )
        point = {key: value for key, value in point.items() if key in applicable_keys}
        label = " ".join(f"{key}={format_value(value)}" for key, value in point.items())
        combinations[label] = point
    return combinations


def get_candidate_budget(sweep_config: SweepConfig) -> int:
    """Return the number of candidates over all compared values."""
    options, study_count = sweep_config.options, len(get_compared_values(sweep_config))
    if options.n_trials:
        return options.n_trials
    if options.timeout:
        return MAX_TRIALS // study_count * study_count
    return math.ceil(DEFAULT_CANDIDATE_COUNT / study_count) * study_count


def has_differing_schedules(sweep_config: SweepConfig) -> bool:
    """Whether competing candidates may be at different points of a schedule after one epoch."""
    space = sweep_config.space
    keys = {dimension.key for dimension in space.dimensions} - set(sweep_config.options.compare)
    if any(key.partition(".")[0] == "lr_schedule" for key in keys):
        return True
    kinds = {space.build_spec(corner).lr_schedule.kind for corner in space.iter_corners()}
    return "epochs" in keys and not kinds <= {"constant", "step"}


def check_metrics(sweep_config: SweepConfig, table: TableOptions) -> None:
    space, options = sweep_config.space, sweep_config.options
    custom_names = set.intersection(
        *(set(space.build_spec(x).metrics) for x in space.iter_corners())
    )
    metrics = [
        metric
        for metric in list_metrics()
        if not metric.is_custom or metric.name.partition("_")[2] in custom_names
    ]
    if table.metric and table.metric not in (names := [metric.name for metric in metrics]):
        hint = format_suggestion(table.metric, names)
        raise UserError(f"hydra.sweeper.table.metric={table.metric}: {hint}")
    override = f"hydra.sweeper.metric={','.join(options.metric)}"
    objectives = [metric.name for metric in metrics if metric.is_objective]
    for name in options.metric:
        if name.startswith("test_"):
            raise UserError(f"{override}: selection uses validation data only; use a val_ metric")
        if name not in objectives:
            raise UserError(f"{override}: {format_suggestion(name, objectives)}")
    if not any(get_metric(name).split == "val" for name in options.metric):
        raise UserError(f"{override}: needs a validation metric too, as in [val_acc,parameters]")
    if options.direction not in (None, tuple(get_metric(x).direction for x in options.metric)):
        raise UserError(
            f"hydra.sweeper.direction={format_value(options.direction)}: contradicts {override}; "
            "leave it out, since each metric has a direction"
        )


def check_grid(sweep_config: SweepConfig) -> None:
    space = sweep_config.space
    if space.size > MAX_TRIALS:
        raise UserError(
            f"{' x '.join(space.swept_keys)}: a grid of {space.size:,} cells is over the limit of "
            f"{MAX_TRIALS:,}; sweep fewer values, or search with hydra.sweeper.n_trials=100"
        )
    if not sweep_config.options.auto_seeds:
        return
    if space.size == 1:
        raise UserError(
            "seed=auto: adds seeds until settings can be told apart, and there is one setting; "
            "sweep a key, or list the seeds, as in -m seed=0,1,2"
        )
    specs = map(space.build_spec, space.iter_data_points())
    if any(not spec.val_fraction and not spec.folds for spec in specs):
        raise UserError("seed=auto: needs validation data; add val_fraction=0.1 or folds=5")


def check_search(sweep_config: SweepConfig) -> None:
    space, options = sweep_config.space, sweep_config.options
    if options.auto_seeds:
        raise UserError(
            "seed=auto: belongs to a grid; add hydra.sweeper.confirm_seeds=auto instead"
        )
    if options.confirm_seeds == "auto" and len(options.metric) > 1:
        raise UserError(
            "hydra.sweeper.confirm_seeds=auto: decides by one metric, and hydra.sweeper.metric has "
            f"{len(options.metric)}; give a number of seeds"
        )
    if space.cells != [{}]:
        raise UserError("hydra.sweeper.cells: belongs to a grid; leave out n_trials and intervals")
    if options.sampler["_target_"].endswith("GridSampler") and space.size == math.inf:
        raise UserError("hydra/sweeper/sampler=grid: cannot list an interval; use range(...)")
    _check_searched_keys(sweep_config)
    _check_compared_keys(sweep_config)
    _check_initial_points(sweep_config)


def check_shared_split(sweep_config: SweepConfig) -> None:
    """Refuse a search whose competing candidates would be scored on different images."""
    space, compared_keys = sweep_config.space, sweep_config.options.compare

    def get_split_id(point: Point) -> tuple[str | int, ...]:
        info = sweep_config.build_spec(point).info
        if not info.val_count:
            raise UserError("val_fraction=0: a search needs validation data; add val_fraction=0.1")
        return info.split_id

    for corner in space.iter_corners():
        corner_split_id = get_split_id(corner)
        for dimension in space.data_dimensions:
            key = dimension.key
            split_ids = {get_split_id(corner | {key: value}) for value in dimension}
            if split_ids != {corner_split_id} and key not in compared_keys:
                raise UserError(
                    f"{key}: results on different data cannot be ranked, so a search cannot tune "
                    f"it; add hydra.sweeper.compare={key} for a search on each"
                )


def _check_searched_keys(sweep_config: SweepConfig) -> None:
    space = sweep_config.space
    data_keys = [dimension.key for dimension in space.data_dimensions]
    for dimension in space.dimensions:
        key = dimension.key
        is_enumerated = key in ("seed", *sweep_config.options.compare, *data_keys)
        if is_enumerated and (dimension.is_interval or dimension.size > MAX_LISTED_VALUES):
            raise UserError(f"{key}: a search does not tune this key; list its values, as in a,b,c")
        if key == "track_test":
            raise UserError("track_test: candidates are not scored on the test set; give one value")
        if key.startswith("metrics."):
            raise UserError(f"{key}: a search ranks by one definition of a metric; give one value")
    if all(dimension.key == "seed" for dimension in space.dimensions):
        raise UserError("hydra.sweeper.n_trials: there is nothing to search; sweep a key")


def _check_compared_keys(sweep_config: SweepConfig) -> None:
    space, keys = sweep_config.space, sweep_config.options.compare
    swept_keys = set(space.swept_keys) - {"seed"}
    for key in keys:
        if key == "seed" or key not in (*swept_keys, *space.fixed):
            hint = format_suggestion(key, swept_keys)
            raise UserError(f"hydra.sweeper.compare={key}: must be a swept setting; {hint}")
        if keys.count(key) > 1:
            raise UserError(f"hydra.sweeper.compare: names {key} twice")
    study_count, budget = len(get_compared_values(sweep_config)), get_candidate_budget(sweep_config)
    if budget % study_count:
        raise UserError(
            f"hydra.sweeper.n_trials={budget}: cannot be shared equally among the {study_count} "
            f"values of {' x '.join(keys)}; use {math.ceil(budget / study_count) * study_count}"
        )


def _check_initial_points(sweep_config: SweepConfig) -> None:
    points = sweep_config.options.initial
    dimensions = {item.key: item for item in sweep_config.space.dimensions if item.key != "seed"}
    for key, value in itertools.chain.from_iterable(point.items() for point in points):
        override = f"hydra.sweeper.initial: {key}={format_value(value)}"
        if key not in dimensions:
            hint = format_suggestion(key, dimensions)
            raise UserError(f"{override} is not a key that the search tunes; {hint}")
        if (
            isinstance(value, float)
            and dimensions[key].choices is None
            and dimensions[key].is_integer
        ):
            raise UserError(f"{override} must be an integer")
        if value not in dimensions[key]:
            raise UserError(f"{override} is outside the searched values; extend them")
    space = sweep_config.space
    for point in points:
        applicable = (space.templates.filter_applicable(x | point) for x in space.iter_corners())
        if absent_keys := sorted(point.keys() - set().union(*applicable)):
            raise UserError(
                f"hydra.sweeper.initial: {absent_keys[0]} does not exist under the options of "
                f"{format_value(point)}"
            )
    studies = get_compared_values(sweep_config)
    study_budget = get_candidate_budget(sweep_config) // len(studies)
    for compared in studies.values():
        point_count = sum(point | compared == compared | point for point in points)
        if point_count > study_budget:
            raise UserError(
                f"hydra.sweeper.initial: has more points ({point_count}) than there are candidates "
                f"({study_budget}); set hydra.sweeper.n_trials={point_count * len(studies)} or more"
            )
