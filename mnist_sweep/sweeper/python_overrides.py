"""Converts a mapping of Python values to overrides, and classes in it to config options."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from mnist_sweep.config_directory import CONFIG_DIRECTORY
from mnist_sweep.custom.capture import capture_reference
from mnist_sweep.messages import UserError
from mnist_sweep.spec.sections import CUSTOMIZABLE_SECTIONS
from mnist_sweep.sweeper.plan.command_line import (
    format_override,
    format_override_value,
    format_sweep,
)
from mnist_sweep.sweeper.plan.keys import flatten_keys, is_list_key, is_scalar_key
from mnist_sweep.sweeper.plan.templates import InlineConfigs
from mnist_sweep.sweeper.plan.validation import DEFAULT_CANDIDATE_COUNT

DEFAULT_LEARNING_RATE = 0.001  # for an optimizer whose `lr` parameter has no default


def convert_mapping(mapping: Mapping[str, Any]) -> tuple[list[str], InlineConfigs]:
    """Return the overrides that `mapping` stands for, and the options that they select."""
    values = flatten_keys(mapping)
    converter = _Converter()
    lines = [converter.format_item(key, value) for key, value in values.items()]
    converter.declare_arguments()
    distributions = [value for value in values.values() if isinstance(value, BaseDistribution)]
    is_search = "hydra.sweeper.n_trials" in values or any(map(_is_interval, distributions))
    if distributions and not is_search:
        lines.append(f"hydra.sweeper.n_trials={DEFAULT_CANDIDATE_COUNT}")
    return lines, converter.inline


class _Converter:
    def __init__(self) -> None:
        self.inline = InlineConfigs()
        self._keys: set[str] = set()
        self._definitions: dict[tuple[str, str], Callable[..., Any]] = {}  # by group and option

    def format_item(self, key: str, value: Any) -> str:
        self._keys.add(key)
        if isinstance(value, FloatDistribution | IntDistribution):
            return f"{key}={_format_numeric_distribution(value)}"
        if isinstance(value, CategoricalDistribution):
            return format_sweep(key, self._convert_value(key, value.choices))
        plain_value = self._convert_value(key, value)
        if isinstance(plain_value, list) and _is_sweep(key, value, plain_value):
            return format_sweep(key, plain_value)
        return format_override(key, plain_value)

    def declare_arguments(self) -> None:
        """Make `model.width` a key of exactly the classes that have a parameter `width`."""
        for (group, option), definition in self._definitions.items():
            config = self.inline.options[group][option]
            parameters = inspect.signature(definition).parameters
            for name, parameter in parameters.items():
                has_default = isinstance(parameter.default, int | float | str)
                if f"{group}.{name}" in self._keys:
                    config.setdefault(name, parameter.default if has_default else None)
                if (group, name) == ("optimizer", "lr") and has_default:
                    config.setdefault("lr", parameter.default)
            if group == "optimizer" and config.get("lr") is None:
                config["lr"] = DEFAULT_LEARNING_RATE

    def _convert_value(self, key: str, value: Any) -> Any:
        """Return `value` as JSON values."""
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, list | tuple | range):
            return [self._convert_value(key, item) for item in value]
        if isinstance(value, Mapping):  # an entry of `cells` or `initial`
            items = flatten_keys(value)
            self._keys.update(items)
            return {name: self._convert_value(name, item) for name, item in items.items()}
        if callable(value) and key in CUSTOMIZABLE_SECTIONS:
            return self._add_option(key, value)
        if callable(value) and key.startswith("metrics."):
            return self._add_sources(key, value)
        raise UserError(
            f"{key}: got a value of type {type(value).__name__}; give a number, a string, a list "
            f"of them, or a class for one of {', '.join(CUSTOMIZABLE_SECTIONS)}"
        )

    def _add_option(self, group: str, value: Callable[..., Any]) -> str:
        """Register a class, a function or a `functools.partial` of one, and return its name."""
        definition, arguments = value, {}
        if isinstance(value, functools.partial):
            if value.args:
                raise UserError(f"{group}: give functools.partial only keyword arguments")
            definition = value.func
            arguments = {name: self._convert_value(name, x) for name, x in value.keywords.items()}
        config = {"_target_": self._add_sources(group, definition), **arguments}
        option = definition.__name__
        if arguments:
            items = (f"{name}={format_override_value(x)}" for name, x in arguments.items())
            option += f"({','.join(items)})"
        options = self.inline.options.setdefault(group, {})
        builtin_options = [path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml")]
        if option in builtin_options or options.setdefault(option, config) != config:
            raise UserError(f"{group}: another option is also named {option}; rename one of them")
        self._definitions[group, option] = definition
        return option

    def _add_sources(self, key: str, definition: Callable[..., Any]) -> str:
        """Record the source files of `definition`, and return its `_target_`."""
        try:
            reference = capture_reference(definition)
        except UserError as error:
            raise UserError(f"{key}: {error}") from None
        if self.inline.sources.setdefault(reference.target, reference.sources) != reference.sources:
            raise UserError(f"{key}: two definitions are named {definition.__name__}; rename one")
        return reference.target


def _is_sweep(key: str, value: Any, items: list[Any]) -> bool:
    """Whether the sequence `value`, converted to `items`, holds several values of `key`."""
    if key.lstrip("+").startswith("hydra"):
        return False
    if isinstance(value, tuple):
        return is_scalar_key(key)
    if is_list_key(key) and key.startswith(("model.", "dataset.")):  # `model.hidden: [128, 64]`
        return bool(items) and all(isinstance(item, list) for item in items)
    return True


def _is_interval(distribution: BaseDistribution) -> bool:
    if isinstance(distribution, IntDistribution):
        return distribution.step == 1
    return isinstance(distribution, FloatDistribution) and distribution.step is None


def _format_numeric_distribution(distribution: FloatDistribution | IntDistribution) -> str:
    low, high, step = distribution.low, distribution.high, distribution.step
    is_integer = isinstance(distribution, IntDistribution)
    if step and not _is_interval(distribution):
        stop = high + 1 if is_integer else high + step / 2  # Optuna's range includes `high`
        return f"range({low},{stop},{step})"
    interval = f"int(interval({low},{high}))" if is_integer else f"interval({low},{high})"
    return f"tag(log,{interval})" if distribution.log else interval
