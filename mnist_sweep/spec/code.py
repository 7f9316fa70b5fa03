"""References to user code: a model, optimizer, schedule, loss or metric."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from mnist_sweep.spec.fields import Section

CUSTOM_KIND = "own"  # the stored `kind` of a section that has a `_target_`

Sources = dict[str, str]  # the text of each file, by relative path


@dataclass(frozen=True, kw_only=True)
class CodeReference(Section):
    """A class or function, its keyword arguments, and the source files that define it."""

    target: str  # `module.name`
    arguments: dict[str, Any] = field(default_factory=dict)
    sources: Sources = field(default_factory=dict)

    # Config keys that are fields of the spec. All others are passed to `target`.
    reserved_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build the reference from its stored form, or from a config that has `_target_`."""
        if "_target_" not in values:
            return super().parse(values)
        arguments = dict(values)
        target = arguments.pop("_target_")
        reserved = {key: arguments.pop(key) for key in cls.reserved_keys if key in arguments}
        return super().parse({"target": target, "arguments": arguments, **reserved})

    def bind_sources(self, sources_by_target: Mapping[str, Sources]) -> Self:
        return dataclasses.replace(self, sources=sources_by_target[self.target])

    def get_settings(self) -> dict[str, Any]:
        """Return the config's keys and values, without `_target_`."""
        return self.arguments | {key: getattr(self, key) for key in self.reserved_keys}


@dataclass(frozen=True, kw_only=True)
class CustomMetricSpec(CodeReference):
    """A function of labels and `input`, reported as `val_<name>` and `test_<name>`."""

    reserved_keys: ClassVar[tuple[str, ...]] = ("direction", "input")
    direction: Literal["maximize", "minimize"] = "maximize"
    input: Literal["predictions", "probabilities"] = "predictions"
