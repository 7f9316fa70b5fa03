"""Converts between dataclasses and the JSON values on disk.

A field's stored key is its name, unless `StoredAs` gives another. So a field can be renamed, and a
field with a default can be added, without changing any stored sweep.
"""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints


@dataclass(frozen=True)
class StoredAs:
    """Marks a field whose key on disk is `key`, as in `Annotated[float, StoredAs("ink")]`."""

    key: str


@dataclass(frozen=True)
class StoredField:
    name: str
    key: str  # on disk
    annotation: Any
    default: Any  # `dataclasses.MISSING` for a required field


@functools.cache
def get_stored_fields(cls: type) -> tuple[StoredField, ...]:
    annotations = get_type_hints(cls, include_extras=True)
    stored_fields = []
    for field in dataclasses.fields(cls):
        annotation = annotations[field.name]
        markers = getattr(annotation, "__metadata__", ())
        key = next((marker.key for marker in markers if isinstance(marker, StoredAs)), field.name)
        default = field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        stored_fields.append(StoredField(field.name, key, annotation, default))
    return tuple(stored_fields)


def encode(value: Any) -> Any:
    """Return `value` as JSON values, with each dataclass as a dict by stored key."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    cls: type = type(value)
    return {field.key: encode(getattr(value, field.name)) for field in get_stored_fields(cls)}


def decode[T](cls: type[T], values: Mapping[str, Any]) -> T:
    """Build the dataclass `cls` from the result of `encode`. An absent key takes its default.

    Raises:
        KeyError, TypeError: `values` has an unknown key, a missing one, or the wrong structure.
    """
    if not isinstance(values, Mapping):
        raise TypeError(f"{cls.__name__} needs a mapping, got {type(values).__name__}")
    fields = _index_fields(cls)  # type: ignore[arg-type]
    arguments = {}
    for key, value in values.items():
        field, is_nested = fields[key]
        arguments[field.name] = _decode_value(field.annotation, value) if is_nested else value
    return cls(**arguments)


@functools.cache
def _index_fields(cls: type) -> dict[str, tuple[StoredField, bool]]:
    """Return each field by stored key, and whether its values can hold a dataclass."""
    return {
        field.key: (field, _has_dataclass(field.annotation)) for field in get_stored_fields(cls)
    }


def _has_dataclass(annotation: Any) -> bool:
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return True
    return any(map(_has_dataclass, get_args(annotation)))


def _decode_value(annotation: Any, value: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if value is None:
        return None
    if origin is Annotated:
        return _decode_value(arguments[0], value)
    if origin in (Union, UnionType):
        (member,) = set(arguments) - {NoneType}
        return _decode_value(member, value)
    if origin in (list, tuple):
        return origin(_decode_value(arguments[0], item) for item in value)
    if origin is dict:
        return {key: _decode_value(arguments[1], item) for key, item in dict(value).items()}
    return decode(annotation, value)
