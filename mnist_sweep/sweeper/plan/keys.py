"""The config's groups and keys, derived from the spec's classes where they describe them."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, get_args, get_origin

from mnist_sweep.spec.code import CUSTOM_KIND
from mnist_sweep.spec.codec import encode, get_stored_fields
from mnist_sweep.spec.fields import Section
from mnist_sweep.spec.sections import KINDS
from mnist_sweep.spec.training import NormalizationSpec
from mnist_sweep.spec.trial import TrialSpec

# The spec's class for each `kind` of each section.
SECTION_CLASSES: dict[str, dict[str, type[Section]]] = {
    **KINDS,
    "normalization": {"normalization": NormalizationSpec},
}

# The top-level key that each group sets. Any other group, such as `recipe`, is an overlay.
GROUPS = {key: key for key in SECTION_CLASSES} | {"learning_rate": "lr", "batch": "batch_size"}

# Fields of `TrialSpec` that the program sets.
DERIVED_KEYS = ("labels", "data", "fold")

# Pairs that set the same value, so that one of the two would be ignored.
MUTUALLY_EXCLUSIVE_KEYS = [
    ("lr", "learning_rate"),
    ("lr", "optimizer.lr"),
    ("batch_size", "batch"),
    ("model.hidden", "model.depth"),
    ("model.hidden", "model.width"),
    ("val_fraction", "folds"),
]


@functools.cache
def get_default_config() -> dict[str, Any]:
    """Return the keys that a config may lack, as one written for an earlier release does."""
    return {
        field.key: encode(field.default)
        for field in get_stored_fields(TrialSpec)
        if field.default is not dataclasses.MISSING and field.key not in DERIVED_KEYS
    }


def is_list_key(key: str) -> bool:
    """Whether `key` is a built-in key whose value is a list, as `model.hidden` is."""
    return _index_builtin_keys().get(key, False)


def is_scalar_key(key: str) -> bool:
    """Whether `key` is a group, or a built-in key whose value cannot be a list."""
    return key in (*GROUPS, "recipe") or not _index_builtin_keys().get(key, True)


def flatten_keys(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Return `{model: {depth: 3}}` as `{model.depth: 3}`. An empty mapping is a value."""
    values: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            values |= flatten_keys({f"{key}.{name}": item for name, item in value.items()})
        else:
            values[key] = value
    return values


@functools.cache
def _index_builtin_keys() -> dict[str, bool]:
    """Return for each built-in key whether its value is a list."""
    classes: list[Any] = [TrialSpec]
    for kinds in SECTION_CLASSES.values():
        classes += [cls for kind, cls in kinds.items() if kind != CUSTOM_KIND]
    return {
        cls.prefix + field.key: _has_tuple(field.annotation)
        for cls in classes
        for field in get_stored_fields(cls)
    }


def _has_tuple(annotation: Any) -> bool:
    return get_origin(annotation) is tuple or any(map(_has_tuple, get_args(annotation)))
