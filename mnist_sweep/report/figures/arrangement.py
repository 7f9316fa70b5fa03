"""Which kind of plot suits a ranking's keys, and which key goes on which axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import ALIASES, get_key_values, group_settings
from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.report.figures.scales import is_numeric
from mnist_sweep.report.figures.style import PALETTE

MAX_HEAT_MAP_SIDE = 14  # cells
MAX_LINES = 3  # more make a heat map of two keys, and facets of more keys

KeyValues = dict[str, list[Any]]


@dataclass(frozen=True)
class AxisKeys:
    """The keys that a user asks for. Those left out are chosen automatically."""

    x: str | None = None
    y: str | None = None  # the rows of a heat map
    color: str | None = None

    def resolve(self, varying_keys: Sequence[str]) -> "AxisKeys":
        """Replace aliases. Raise `UserError` for a key that is repeated or does not vary."""
        resolved: dict[str, str] = {}
        for option, typed in ("x", self.x), ("y", self.y), ("color", self.color):
            if typed is None:
                continue
            key = ALIASES.get(typed, typed)
            if key not in varying_keys:
                hint = (
                    format_suggestion(key, varying_keys) if varying_keys else "it has one setting"
                )
                raise UserError(f"--{option} {typed}: this key does not vary in the plot; {hint}")
            if option == "y" and key == resolved.get("x"):
                raise UserError(f"--x and --y are both {key}; name two different keys")
            resolved[option] = key
        if "y" in resolved and len(varying_keys) < 2:
            raise UserError(f"--y {self.y}: a heat map needs two keys that vary; use --x {self.y}")
        return AxisKeys(**resolved)


@dataclass(frozen=True)
class Arrangement:
    kind: Literal["points", "lines", "heat_map"]
    color_keys: Sequence[str]  # their values decide a setting's color in every figure
    x_key: str = ""
    y_key: str = ""
    facet_keys: Sequence[str] = ()


def choose_arrangement(ranking: Ranking, requested: AxisKeys, pivot: Sequence[str]) -> Arrangement:
    """Arrange the keys as `requested`, or else as the sweep's `pivot` table does, if that fits."""
    values = _get_varying_values(ranking)
    requested = requested.resolve(list(values))
    fits_heat_map = len(values) == 2 and max(map(len, values.values())) <= MAX_HEAT_MAP_SIDE
    if requested.y:
        x_key = requested.x or _choose_x_key(values, excluded=requested.y)
        return _arrange_heat_map(values, x_key, requested.y, requested.color)
    if requested.x or (requested.color and not ranking.searches):
        x_key = requested.x or _choose_x_key(values, excluded=requested.color)
        return _arrange_lines(ranking, values, x_key, requested.color)
    if ranking.searches:
        compared = [ALIASES.get(key, key) for key in ranking.compared_keys]
        return Arrangement(
            "points", [requested.color] if requested.color else compared or ranking.keys
        )
    has_numeric_key = any(map(is_numeric, values.values()))
    if len(values) <= 1 and not has_numeric_key:
        return Arrangement("points", ranking.keys)

    x_key = _choose_x_key(values)
    other_keys = [key for key in values if key != x_key]
    line_count = len(group_settings(ranking.primary_settings, other_keys))
    is_sparse = 2 * len(ranking.primary_settings) <= line_count * len(values[x_key])
    if is_sparse:  # chosen cells, which make no lines
        has_enough_colors = len(ranking.primary_settings) <= len(PALETTE)
        color_keys = ranking.keys if has_enough_colors else _choose_color_keys(values, list(values))
        return Arrangement("points", color_keys or ranking.keys)
    if fits_heat_map and set(pivot) == set(values):
        return _arrange_heat_map(values, pivot[1], pivot[0])
    if fits_heat_map and (line_count > MAX_LINES or not has_numeric_key):
        return _arrange_heat_map(values, x_key, other_keys[0])
    return _arrange_lines(ranking, values, x_key)


def _get_varying_values(ranking: Ranking) -> KeyValues:
    """Return the values of each key that can go on an axis. A key that a search tuned cannot."""
    keys = [ALIASES.get(key, key) for key in ranking.compared_keys] or ranking.keys
    values = {key: get_key_values(ranking.primary_settings, key) for key in keys}
    return {key: key_values for key, key_values in values.items() if len(key_values) > 1}


def _arrange_heat_map(
    values: KeyValues, x_key: str, y_key: str, color_key: str | None = None
) -> Arrangement:
    color_keys = [color_key] if color_key else _choose_color_keys(values, [y_key, x_key])
    return Arrangement("heat_map", color_keys or list(values), x_key, y_key)


def _arrange_lines(
    ranking: Ranking, values: KeyValues, x_key: str, color_key: str | None = None
) -> Arrangement:
    other_keys = [key for key in values if key != x_key]
    if color_key:
        color_keys = [color_key]
    elif len(group_settings(ranking.primary_settings, other_keys)) <= MAX_LINES:
        color_keys = other_keys
    else:
        color_keys = _choose_color_keys(values, other_keys)
    facet_keys = [key for key in other_keys if key not in color_keys]
    return Arrangement("lines", color_keys or [x_key], x_key, facet_keys=facet_keys)


def _choose_x_key(values: KeyValues, excluded: str | None = None) -> str:
    """An x axis fits many numbers, but few names."""
    keys = [key for key in values if key != excluded] or list(values)
    if numeric_keys := [key for key in keys if is_numeric(values[key])]:
        return max(numeric_keys, key=lambda key: (len(values[key]), key == "lr"))
    return min(keys, key=lambda key: len(values[key]))


def _choose_color_keys(values: KeyValues, keys: Sequence[str]) -> list[str]:
    """Return one of `keys` that the palette can cover, names before numbers, or none."""
    usable_keys = [key for key in keys if len(values[key]) <= len(PALETTE)]
    return sorted(usable_keys, key=lambda key: is_numeric(values[key]))[:1]
