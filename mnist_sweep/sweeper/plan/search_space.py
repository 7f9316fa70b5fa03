"""Every setting that a sweep may train, as plain data that needs no Hydra and no config files."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mnist_sweep.messages import UserError
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.plan.keys import GROUPS
from mnist_sweep.sweeper.plan.templates import Point, Templates


@dataclass(frozen=True)
class SearchSpace:
    fixed: Point
    dimensions: list[Dimension]
    cells: list[Point]  # each is crossed with the dimensions; `[{}]` if there are none
    templates: Templates

    @property
    def size(self) -> float:
        return len(self.cells) * math.prod(dimension.size for dimension in self.dimensions)

    @property
    def swept_keys(self) -> list[str]:
        """The keys that have several values."""
        keys = [*itertools.chain(*self.cells), *(dimension.key for dimension in self.dimensions)]
        return list(dict.fromkeys(keys))

    @property
    def data_dimensions(self) -> list[Dimension]:
        """The dimensions that may change the data or its split."""
        keys = {"dataset", "val_fraction", "folds", *self.templates.overlays}
        return [item for item in self.dimensions if item.key.partition(".")[0] in keys]

    def build_spec(self, point: Point) -> TrialSpec:
        """Return the trial at `point`, not yet bound to its data or its sources."""
        config = self.templates.build_config(point)
        config.pop("name", None)
        return TrialSpec.parse(config | {"labels": self.templates.select_options(point).labels})

    def iter_points(self) -> Iterator[Point]:
        return self._iter_product({dimension.key: dimension for dimension in self.dimensions})

    def iter_corners(self) -> Iterator[Point]:
        """Yield each combination of options and cell, with the other keys all high and all low."""
        for end in (-1, 0):
            values: dict[str, Iterable[Any]] = {}
            for dimension in self.dimensions:
                is_group = self.templates.is_group(dimension.key)
                values[dimension.key] = dimension if is_group else [dimension.get_probes()[end]]
            yield from self._iter_product(values)

    def iter_probes(self) -> Iterator[Point]:
        """Yield far fewer points than the space has, among which every listed value occurs."""
        corners = list(self.iter_corners())
        yield from corners
        for dimension in self.dimensions:
            key = dimension.key
            corner = next((item for item in corners if key in self.templates.get_keys(item)), None)
            if corner is not None:
                yield from (corner | {key: value} for value in dimension.get_probes())

    def iter_data_points(self) -> Iterator[Point]:
        """Yield each corner with every combination of the data dimensions' values."""
        dimensions = [x for x in self.data_dimensions if not self.templates.is_group(x.key)]
        keys = [dimension.key for dimension in dimensions]
        for corner, *values in itertools.product(self.iter_corners(), *dimensions):
            yield corner | dict(zip(keys, values, strict=True))

    def get_known_keys(self) -> set[str]:
        keys = {*GROUPS, *self.templates.overlays, "recipe", "experiment"}
        return keys.union(*map(self.templates.get_keys, self.iter_corners()))

    def check_keys_have_effect(self, get_trial_id: Callable[[Point], str]) -> None:
        """Refuse a swept key whose values all give the same trial."""
        for dimension in self.dimensions:
            key, values = dimension.key, dimension.get_probes()
            has_effect = (
                get_trial_id(corner | {key: value}) != get_trial_id(corner | {key: values[0]})
                for corner in self.iter_corners()
                for value in values[1:]
            )
            if dimension.size > 1 and not any(has_effect):
                raise UserError(
                    f"{key}={','.join(map(format_value, values))}: every value gives the same "
                    "trial, so there is nothing to compare"
                )

    def _iter_product(self, values: Mapping[str, Iterable[Any]]) -> Iterator[Point]:
        for cell in self.cells:
            for combination in itertools.product(*values.values()):
                yield self.fixed | cell | dict(zip(values, combination, strict=True))
