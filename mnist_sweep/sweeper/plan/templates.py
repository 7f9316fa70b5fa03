"""Composed configs as plain data, and the rules by which overrides take precedence over them.

Hydra composes each overlay (a recipe or an experiment) and each selected option once. They are
merged here, because in Hydra an overlay's values would take precedence over a selected option.
"""

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import Sources
from mnist_sweep.spec.fields import format_value
from mnist_sweep.spec.sections import CUSTOMIZABLE_SECTIONS
from mnist_sweep.sweeper.plan.interpolation import resolve_interpolations
from mnist_sweep.sweeper.plan.keys import (
    GROUPS,
    MUTUALLY_EXCLUSIVE_KEYS,
    SECTION_CLASSES,
    flatten_keys,
    get_default_config,
)

Tree = dict[str, Any]  # nested values
Point = dict[str, Any]  # an option for each group, and a value for each dotted key


@dataclass(frozen=True)
class InlineConfigs:
    """Configs that come from Python objects or from a stored trial, and not from files."""

    options: dict[str, dict[str, Tree]] = field(default_factory=dict)  # by group, then by name
    base: Tree | None = None  # an entry of `Templates.bases`, in place of the primary config
    sources: dict[str, Sources] = field(default_factory=dict)  # by `_target_`
    arguments: list[str] = field(default_factory=list)  # of the command that supplies `base`


class Selection(NamedTuple):
    """The config under one choice of options, before other overrides. Never modified."""

    config: Tree
    labels: dict[str, str]  # the selected option of each group
    keys: frozenset[str]  # the dotted keys that exist in it


@dataclass(frozen=True)
class Templates:
    overlays: list[str]  # the groups in use that are not in `GROUPS`
    bases: dict[str, Tree]  # by `format_base_name`: {"config": ..., "choices": ...}
    options: dict[str, Tree]  # by `group=option`: the top-level keys that the option sets
    added: list[str]  # keys given with `+`, which are new arguments of user code

    def is_group(self, key: str) -> bool:
        return key in GROUPS or key in self.overlays

    def format_base_name(self, point: Point) -> str:
        overlays = (key for key in self.overlays if key in point)
        return " ".join(f"{key}={format_value(point[key])}" for key in overlays)

    def get_keys(self, point: Point) -> frozenset[str]:
        """Return the dotted keys that exist under the options that `point` selects."""
        return self.select_options(point).keys

    def filter_applicable(self, point: Point) -> Point:
        """Return `point` without the keys that do not exist under its options."""
        keys = self.get_keys(point)
        return {key: value for key, value in point.items() if key in keys or self.is_group(key)}

    def build_config(self, point: Point, *, resolve: bool = True) -> Tree:
        """Return the config at `point`. It shares nested values with the templates."""
        selection = self.select_options(point)
        config = dict(selection.config)
        overrides = self.filter_applicable(point)
        _check_exclusive_keys(overrides)
        if "optimizer.lr" in overrides and "learning_rate" not in overrides:
            _link_learning_rate(config)
        if overrides.keys() & {"model.depth", "model.width"}:
            config["model"] = _replace_hidden_list(config["model"])
        if "val_fraction" in overrides:
            config["folds"] = None
        for key, value in overrides.items():
            if not self.is_group(key):
                config = _replace_value(config, key.split("."), value)
        return resolve_interpolations(config, selection.labels) if resolve else config

    def select_options(self, point: Point) -> Selection:
        base_name = self.format_base_name(point)
        choices = tuple((group, point[group]) for group in GROUPS if group in point)
        if (base_name, choices) not in self._selections:
            self._selections[base_name, choices] = self._merge_options(base_name, dict(choices))
        return self._selections[base_name, choices]

    @functools.cached_property
    def _selections(self) -> dict[Any, Selection]:
        return {}

    def _merge_options(self, base_name: str, choices: dict[str, str]) -> Selection:
        base = self.bases[base_name]
        config, labels = get_default_config() | base["config"], dict(base["choices"])
        for group, option in choices.items():
            if option != labels.get(group):  # otherwise the overlay's values for it remain
                config |= self.options[f"{group}={option}"]
                labels[group] = option
                if group == "optimizer":
                    _link_learning_rate(config)
        if isinstance(config["metrics"], dict):
            config["metrics"] = {
                name: {"_target_": value} if isinstance(value, str) else value
                for name, value in config["metrics"].items()
            }
        keys = flatten_keys(config).keys() - {f"{section}.kind" for section in SECTION_CLASSES}
        custom_sections = [key for key in CUSTOMIZABLE_SECTIONS if f"{key}._target_" in keys]
        if "optimizer" in custom_sections and "optimizer.lr" not in keys:
            raise UserError(
                f"optimizer={labels.get('optimizer')}: its YAML file needs a default learning "
                "rate, such as `lr: 0.001`"
            )
        keys |= {
            key for key in self.added if key.partition(".")[0] in (*custom_sections, "metrics")
        }
        return Selection(config, labels, frozenset(keys))


def _check_exclusive_keys(overrides: Point) -> None:
    for pair in MUTUALLY_EXCLUSIVE_KEYS:
        if overrides.get(pair[0]) is not None and overrides.get(pair[1]) is not None:
            first, second = (f"{key}={format_value(overrides[key])}" for key in pair)
            raise UserError(f"{first} and {second} set the same thing; keep one")


def _link_learning_rate(config: Tree) -> None:
    """Make `lr` follow `optimizer.lr` again, if an overlay has set it to a number."""
    if not isinstance(config["lr"], str):
        config["lr"] = "${optimizer.lr}"


def _replace_hidden_list(model: Tree) -> Tree:
    """Return an MLP section with `depth` and `width` in place of `hidden`."""
    if model.get("kind") != "mlp":
        return model
    hidden = model["hidden"]
    sizes = {"depth": len(hidden), "width": hidden[0]} if hidden else {}
    return model | sizes | {"hidden": None}


def _replace_value(tree: Tree, path: list[str], value: Any) -> Tree:
    """Return a copy of `tree` with `value` at `path`."""
    key, *rest = path
    if rest:
        child = tree.get(key)
        value = _replace_value(child if isinstance(child, dict) else {}, rest, value)
    return tree | {key: value}
