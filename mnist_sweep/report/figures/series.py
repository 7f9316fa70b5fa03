"""The color and marker of each setting, which are the same in every figure of a ranking."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting, group_settings, sort_settings
from mnist_sweep.report.figures.arrangement import Arrangement
from mnist_sweep.report.figures.labels import format_setting_label
from mnist_sweep.report.figures.panel import create_legend_entry
from mnist_sweep.report.figures.style import GRAY, MARKERS, PALETTE

MAX_CURVES = 6
COLORED_OF_MANY = 4  # where there are more series than colors, this many of the best get one
# By the number of settings in a series: the share of white (positive) or black in each one's color.
_SHADES = {2: (0.4, -0.2), 3: (0.48, 0.0, -0.45)}


@dataclass(frozen=True)
class Series:
    """The settings that share the values of the color keys."""

    label: str
    color: str
    marker: str

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.color, "marker": self.marker}

    def create_legend_entry(self, **style: Any) -> Line2D:
        return create_legend_entry(self.label, **self.style, **style)


OTHER_SERIES = Series("other settings", GRAY, "o")


class SettingStyles:
    """Assigns each setting to a series. In a small grid, each also gets its own shade of it."""

    def __init__(self, ranking: Ranking, arrangement: Arrangement) -> None:
        self.color_keys = arrangement.color_keys
        self._series_by_values: dict[Hashable, Series] = {}
        self._shades: dict[Setting, str] = {}
        groups = _group_into_series(ranking, arrangement)
        for (label, settings), color, marker in zip(groups, PALETTE, MARKERS, strict=False):
            series = Series(label, color, marker)
            for setting in settings:
                self._series_by_values[setting.get_values(self.color_keys)] = series
        self.highlighted_settings = self._choose_highlighted(ranking)

    def get_series(self, setting: Setting) -> Series:
        return self.get_series_by_values(setting.get_values(self.color_keys))

    def get_series_by_values(self, color_values: Hashable) -> Series:
        return self._series_by_values.get(color_values, OTHER_SERIES)

    def get_style(self, setting: Setting) -> dict[str, Any]:
        """Return the `color` and `marker` arguments of `Axes.plot`."""
        series = self.get_series(setting)
        return series.style | {"color": self._shades.get(setting, series.color)}

    def group_by_series(self, settings: Sequence[Setting]) -> dict[Series, list[Setting]]:
        """Group `settings` in the order of the legend."""
        all_series = [*self._series_by_values.values(), OTHER_SERIES]
        groups: dict[Series, list[Setting]] = {series: [] for series in all_series}
        for setting in settings:
            groups[self.get_series(setting)].append(setting)
        return {series: members for series, members in groups.items() if members}

    def _choose_highlighted(self, ranking: Ranking) -> list[Setting]:
        """Return all settings, shaded, if they are few; otherwise the best of each series."""
        settings = ranking.ranked_settings
        groups = self.group_by_series(settings)
        if len(settings) <= MAX_CURVES and all(len(x) <= max(_SHADES) for x in groups.values()):
            for series, members in groups.items():
                shades = _SHADES.get(len(members), ())
                for setting, shade in zip(
                    sort_settings(members, ranking.keys), shades, strict=False
                ):
                    self._shades[setting] = _shade_color(series.color, shade)
            return settings
        leaders = {members[0] for series, members in groups.items() if series is not OTHER_SERIES}
        return [setting for setting in settings if setting in leaders][:MAX_CURVES] or settings[:1]


def _group_into_series(
    ranking: Ranking, arrangement: Arrangement
) -> list[tuple[str, list[Setting]]]:
    """Return the label and settings of each series, in the order of the values and not of rank."""
    keys = arrangement.color_keys
    settings = ranking.settings if ranking.compared_keys else ranking.primary_settings
    groups = list(group_settings(settings, keys).values())  # the best first
    if len(groups) > len(PALETTE):
        settings = [setting for group in groups[:COLORED_OF_MANY] for setting in group]
    groups = list(group_settings(sort_settings(settings, keys), keys).values())
    labelled = [(format_setting_label(group[0].values, keys), group) for group in groups]

    # Deep against wide: the depths that all have the same, single width make one series.
    single_settings = [group[0] for group in groups if len(group) == 1]
    other_keys = [key for key in ranking.keys if key not in keys]
    is_cross = (
        arrangement.kind == "points"
        and 1 < len(single_settings) < len(groups)
        and len(group_settings(single_settings, other_keys)) == 1
    )
    if not is_cross:
        return labelled
    shared_label = format_setting_label(single_settings[0].values, other_keys)
    return [*(pair for pair in labelled if len(pair[1]) > 1), (shared_label, single_settings)]


def _shade_color(color: str, shade: float) -> str:
    red, green, blue = (1 - abs(shade)) * np.array(to_rgb(color)) + max(shade, 0)
    return to_hex((red, green, blue))
