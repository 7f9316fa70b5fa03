"""Offers the spec's classes to the config files, as `/schema/<kind>` in a defaults list."""

import dataclasses
import functools
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from mnist_sweep.spec.code import CUSTOM_KIND
from mnist_sweep.spec.codec import encode, get_stored_fields
from mnist_sweep.sweeper.plan.keys import SECTION_CLASSES


@functools.cache
def register_schemas() -> None:
    """A schema supplies a section's keys and their defaults. The spec validates the values."""
    for kinds in SECTION_CLASSES.values():
        for kind, cls in kinds.items():
            defaults = _get_defaults(cls, kind)
            if kind != CUSTOM_KIND and defaults.keys() != {"kind"}:
                ConfigStore.instance().store(group="schema", name=kind, node=defaults)


def _get_defaults(cls: type, kind: str) -> dict[str, Any]:
    defaults = {
        field.key: MISSING if field.default is dataclasses.MISSING else encode(field.default)
        for field in get_stored_fields(cls)
    }
    return defaults | {"kind": kind} if "kind" in defaults else defaults
