"""One swept key, and the values that it may take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class Dimension:
    """Either `choices`, or the numbers from `low` to `high`. Integer ends give integers."""

    key: str
    choices: list[Any] | None = None
    low: float = 0
    high: float = 0
    step: float | None = None  # None for an interval
    log: bool = False

    @property
    def is_interval(self) -> bool:
        return self.choices is None and self.step is None

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int)

    @property
    def size(self) -> float:
        if self.choices is not None:
            return len(self.choices)
        if self.step is None and not self.is_integer:
            return math.inf
        return round((self.high - self.low) / (self.step or 1)) + 1

    def __iter__(self) -> Iterator[Any]:
        if self.choices is not None:
            return iter(self.choices)
        return map(self._get_value, range(int(self.size)))

    def __contains__(self, value: Any) -> bool:
        if self.choices is not None:
            return value in self.choices
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        return self.size == math.inf or math.isclose(value, self.snap_value(value))

    def snap_value(self, value: float) -> float:
        """Snap to the steps, so that a sampler's 0.30000000000000004 is the grid's 0.3."""
        if self.size == math.inf:
            return value
        return self._get_value(round((value - self.low) / (self.step or 1)))

    def get_probes(self) -> list[Any]:
        """Return the values that validation tries: every choice, or the ends and one between."""
        if self.choices is not None:
            return self.choices
        return [self.low, self.snap_value(self.low + (self.high - self.low) / math.e), self.high]

    def _get_value(self, index: int) -> float:
        exact = Decimal(str(self.low)) + index * Decimal(str(self.step or 1))
        return int(exact) if self.is_integer else float(exact)
