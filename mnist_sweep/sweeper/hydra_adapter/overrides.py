"""Parses Hydra's override syntax into plain values and dimensions."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    IntervalSweep,
    Override,
    QuotedString,
    RangeSweep,
    Sweep,
)
from hydra.errors import HydraException

from mnist_sweep.messages import UserError
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.sweeper.plan.keys import flatten_keys
from mnist_sweep.sweeper.plan.options import MAX_TRIALS

STRING_KEYS = ("name", "dataset.path")  # `name=007` and `name=2027_01` are not numbers


@dataclass
class Overrides:
    values: dict[str, Any] = field(default_factory=dict)  # a plain value or a `Dimension`, by key
    added: set[str] = field(default_factory=set)  # the keys that were given with `+`


@functools.lru_cache(maxsize=1024)
def parse_override(line: str) -> Override:
    try:
        return _get_parser().parse_overrides([line])[0]
    except HydraException as error:
        raise UserError(f"{line}: {_explain_syntax_error(line, error)}") from None


def get_override_keys(line: str) -> set[str]:
    """Return the dotted keys that `line` sets. The group `a/b` counts as the key `a.b`."""
    override = parse_override(line)
    return set(flatten_keys({override.key_or_group.replace("/", "."): override.value()}))


def find_overrides(hydra_lines: Iterable[str], keys: Sequence[str]) -> list[str]:
    """Return the lines that set `hydra.<key>` for one of `keys`, or a key below it."""
    prefixes = tuple(f"hydra.{key}." for key in keys)
    return [
        line
        for line in hydra_lines
        if any(f"{key}.".startswith(prefixes) for key in get_override_keys(line))
    ]


def read_overrides(lines: Iterable[str], loader: ConfigLoader | None = None) -> Overrides:
    """Parse `lines`. `loader` lists the options that `glob(...)` selects from."""
    overrides = Overrides()
    for line in lines:
        override = dataclasses.replace(parse_override(line), config_loader=loader)
        if override.is_delete() or override.is_list_extend() or override.package:
            raise UserError(f"{line}: give the key its whole value, as key=value")
        for key, value in flatten_keys({override.key_or_group: _read_value(override)}).items():
            if key.count(".") == 1 and key.startswith("metrics."):  # `metrics.NAME=module.function`
                key += "._target_"
                value = (
                    dataclasses.replace(value, key=key) if isinstance(value, Dimension) else value
                )
            if overrides.values.setdefault(key, value) not in [value]:  # `in` finds a NaN
                raise UserError(f"{line}: {key} is given twice; sweep it as {key}=a,b")
            if override.is_add() or override.is_force_add() or key.startswith("metrics."):
                overrides.added.add(key)
    return overrides


@functools.cache
def _get_parser() -> OverridesParser:
    return OverridesParser.create()


def _explain_syntax_error(line: str, error: BaseException) -> str:
    if line.endswith(","):
        return "leave out the space after the comma"
    function_names = set(re.findall(r"(\w+)\(", line))
    if function_names - _get_parser().functions.definitions.keys():
        return "no such function; write a,b,c, range(a,b), interval(a,b) or tag(log,interval(a,b))"
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ValueError | TypeError):  # raised by one of the grammar's functions
        return str(error).splitlines()[0]
    return "write key=value, and quote a value with special characters: \"key='a b'\""


def _read_value(override: Override) -> Any:
    if override.is_sweep_override():
        return _read_dimension(override)
    value = override.value()
    if override.key_or_group in STRING_KEYS and isinstance(value, int | float):
        return str(override.input_line).partition("=")[2]
    return value


def _read_dimension(override: Override) -> Dimension:
    key, sweep, line = override.key_or_group, override.value(), str(override.input_line)
    allowed_tags = {"log"} if isinstance(sweep, IntervalSweep) else set()
    if isinstance(sweep, Sweep) and sweep.tags - allowed_tags:
        raise UserError(f"{line}: the only tag is log, on an interval: tag(log,interval(a,b))")
    if isinstance(sweep, IntervalSweep):
        return _read_interval(key, sweep, line)
    if isinstance(sweep, RangeSweep):
        dimension = _read_range(key, sweep, line)
        if not sweep.transformers:
            return dimension
        if dimension.size > MAX_TRIALS:
            raise UserError(f"{line}: has more than {MAX_TRIALS:,} values")
    choices = [_read_choice(key, value) for value in override.sweep_iterator()]
    if any(isinstance(choice, Sweep) for choice in choices):
        raise UserError(f"{line}: give one interval or range, or a list of plain values")
    if not choices:
        raise UserError(f"{line}: matches nothing")
    return Dimension(key, choices)


def _read_interval(key: str, sweep: IntervalSweep, line: str) -> Dimension:
    assert sweep.start is not None and sweep.end is not None
    if not -math.inf < sweep.start < sweep.end < math.inf:
        raise UserError(f"{line}: an interval goes from a lower number to a higher one")
    if "log" in sweep.tags and sweep.start <= 0:
        raise UserError(f"{line}: a log interval must start above 0")
    return Dimension(key, low=sweep.start, high=sweep.end, log="log" in sweep.tags)


def _read_range(key: str, sweep: RangeSweep, line: str) -> Dimension:
    """Keep only the bounds, so that a range of any size can be sampled or refused quickly."""
    arguments = sweep.start, sweep.stop, sweep.step
    start, stop, step = (Decimal(str(number)) for number in arguments)
    if not step or not (stop - start).is_finite() or (stop - start) / step <= 0:
        raise UserError(f"{line}: has no values")
    last = start + (math.ceil((stop - start) / step) - 1) * step
    number_type = int if all(isinstance(number, int) for number in arguments) else float
    low, high = sorted(map(number_type, (start, last)))
    return Dimension(key, low=low, high=high, step=number_type(abs(step)))


def _read_choice(key: str, value: Any) -> Any:
    """hydra-optuna-sweeper needs the lists in `choice("[64]","[64,32]")` quoted, so accept that."""
    value = _remove_quotes(value)
    if isinstance(value, str) and re.fullmatch(r"\[.*\]", value) and key not in STRING_KEYS:
        return parse_override(f"{key}={value}").value()
    return value


def _remove_quotes(value: Any) -> Any:
    if isinstance(value, list):
        return [_remove_quotes(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value
