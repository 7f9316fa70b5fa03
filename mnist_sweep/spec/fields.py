"""Validates a dataclass against its annotations, so that each constraint is beside its field."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    Union,
    get_args,
    get_origin,
)

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.codec import StoredField, get_stored_fields

type Converter = Callable[[Any], Any]


@dataclass(frozen=True)
class Range:
    low: float
    high: float = math.inf
    ends: Literal["[]", "[)", "(]", "()"] = "[]"

    def check(self, value: float) -> None:
        is_low_open, is_high_open = self.ends[0] == "(", self.ends[1] == ")"
        if is_low_open and value <= self.low:
            raise ValueError(f"must be above {self.low}")
        if value < self.low:
            raise ValueError(f"must be {self.low} or more")
        if is_high_open and value >= self.high:
            raise ValueError(f"must be below {self.high:,}")
        if value > self.high:
            raise ValueError(f"must be at most {self.high:,}")


Count = Annotated[int, Range(1, 10_000_000)]
Positive = Annotated[float, Range(0, ends="(]")]
NonNegative = Annotated[float, Range(0)]
Fraction = Annotated[float, Range(0, 1, "[)")]

_TYPE_NAMES = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}
_MAX_MAGNITUDE = 1e38  # float32 overflows above about 3.4e38


class InvalidValueError(UserError):
    """`key=value` violates the key's annotation.

    Attributes:
        expected_type: The type that `value` lacks; None if it violates another constraint.
    """

    def __init__(self, key: str, value: Any, reason: str, expected_type: type | None = None):
        super().__init__(key, value, reason, expected_type)
        self.key, self.value, self.reason, self.expected_type = key, value, reason, expected_type

    def __str__(self) -> str:
        return f"{self.key}={format_value(self.value)}: {self.reason}"


class _TypeMismatchError(ValueError):
    def __init__(self, expected_type: type) -> None:
        super().__init__(f"must be {_TYPE_NAMES[expected_type]}")
        self.expected_type = expected_type


@dataclass(frozen=True)
class Section:
    """A group of keys, which users address as `<prefix><field>`."""

    prefix: ClassVar[str] = ""
    # Format 1 hashed these keys even at their defaults, so ids still do. Never add one.
    format_1_keys: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        cls: type = type(self)
        for field, convert in _get_converters(cls):
            value = getattr(self, field.name)
            try:
                object.__setattr__(self, field.name, convert(value))
            except ValueError as error:
                expected_type = getattr(error, "expected_type", None)
                key = self.prefix + field.key
                raise InvalidValueError(key, value, str(error), expected_type) from None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build the section from plain values by stored key, which is what users type."""
        if not isinstance(values, Mapping):
            raise InvalidValueError(cls.prefix.rstrip("."), values, "must map keys to values")
        fields = {field.key: field for field in get_stored_fields(cls)}  # type: ignore[arg-type]
        if unknown_keys := [key for key in values if key not in fields]:
            key = unknown_keys[0]
            hint = format_suggestion(key, fields)
            raise UserError(f"{cls.prefix}{key}={format_value(values[key])}: no such key; {hint}")
        for key, field in fields.items():
            if key not in values and field.default is dataclasses.MISSING:
                raise UserError(f"{cls.prefix}{key}: needs a value")
        return cls(**{fields[key].name: value for key, value in values.items()})


def format_value(value: Any) -> str:
    """Format a value as it is typed in an override."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


@functools.cache
def _get_converters(cls: type) -> list[tuple[StoredField, Converter]]:
    return [(field, _build_converter(field.annotation)) for field in get_stored_fields(cls)]


def _build_converter(annotation: Any) -> Converter:
    """Return a function that converts a value to `annotation`, or raises ValueError."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        ranges = [marker for marker in arguments[1:] if isinstance(marker, Range)]
        return functools.partial(_convert_bounded, _build_converter(arguments[0]), ranges)
    if origin is Literal:
        return functools.partial(_convert_literal, arguments)
    if origin is tuple:
        return functools.partial(_convert_tuple, _build_converter(arguments[0]))
    if origin in (Union, UnionType):  # of one type, followed by None or by literals
        constants = [value for member in arguments[1:] for value in get_args(member) or [None]]
        return functools.partial(_convert_union, _build_converter(arguments[0]), constants)
    if annotation in (int, float):
        return functools.partial(_convert_number, annotation)
    if annotation in _TYPE_NAMES:
        return functools.partial(_convert_exact, annotation)
    return lambda value: value


def _convert_bounded(convert: Converter, ranges: list[Range], value: Any) -> Any:
    value = convert(value)
    for bounds in ranges:
        bounds.check(value)
    return value


def _convert_literal(choices: tuple[str, ...], value: Any) -> Any:
    if value not in choices:
        raise ValueError(format_suggestion(str(value), choices))
    return value


def _convert_tuple(convert: Converter, value: Any) -> tuple[Any, ...]:
    return tuple(map(convert, value if isinstance(value, list | tuple) else [value]))


def _convert_union(convert: Converter, constants: list[Any], value: Any) -> Any:
    return value if value in constants else convert(value)


def _convert_number(number_type: type, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _TypeMismatchError(number_type)
    if not abs(value) < _MAX_MAGNITUDE:
        raise ValueError(f"must be finite, with a magnitude below {_MAX_MAGNITUDE:g}")
    if number_type is int and value != int(value):
        raise _TypeMismatchError(int)
    return number_type(value)


def _convert_exact(expected_type: type, value: Any) -> Any:
    if type(value) is not expected_type:
        raise _TypeMismatchError(expected_type)
    return value
