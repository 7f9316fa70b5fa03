"""Evaluates OmegaConf's `${...}` interpolations in configs that are held as plain values."""

import functools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mnist_sweep.messages import UserError

# A call whose result depends on when and where it is evaluated. Its arguments may nest once.
_VOLATILE_CALL = re.compile(r"(?<!\\)\$\{\s*(?:oc\.env|now):(?:[^{}]|\$\{[^{}]*\})*\}")
_CHOICE_REFERENCE = re.compile(r"\$\{hydra[:.]runtime\.choices\.(\w+)\}")
_NODE_REFERENCE = re.compile(r"\$\{[^:{}]*\}|\$\{\s*(?:oc\.select|oc\.dict|hydra)")


def _multiply_by_fraction(value: Any, numerator: int, denominator: int) -> Any:
    """Round the product, so that three times 0.1 gives the trial that `lr=0.3` gives."""
    if not isinstance(value, int | float):
        return value  # the spec refuses it, and names the key
    return float(f"{value * numerator / denominator:.12g}")


OmegaConf.register_resolver("fraction_of", _multiply_by_fraction, replace=True)


def resolve_interpolations(config: Mapping[str, Any], choices: Mapping[str, str]) -> dict[str, Any]:
    """Return `config` with every interpolation evaluated. The result shares nested values.

    OmegaConf takes milliseconds for a whole config. So it gets only the top-level keys that hold or
    appear in an interpolation, which most cells of a grid share, and its results are cached.

    Args:
        config: The job's config.
        choices: The option of each group, for `${hydra:runtime.choices.GROUP}`.
    """
    expressions = {key: _find_expressions(value) for key, value in config.items()}
    words = set(re.findall(r"\w+", " ".join(expressions.values())))
    involved = {key: value for key, value in config.items() if expressions[key] or key in words}
    text = _CHOICE_REFERENCE.sub(
        lambda match: choices.get(match[1], match[0]), json.dumps(involved)
    )
    return {**config, **_resolve_json(text)}


def freeze_environment(key: str, value: Any) -> Any:
    """Return `value` with the environment variables, time and working directory substituted.

    A stored sweep then resumes with the values that it began with. References to other keys remain.
    """
    if isinstance(value, dict):
        prefix = f"{key}." if key else ""
        return {name: freeze_environment(f"{prefix}{name}", item) for name, item in value.items()}
    if isinstance(value, list):
        return [freeze_environment(key, item) for item in value]
    if not isinstance(value, str):
        return value
    value = re.sub(r"\$\{hydra[:.]runtime\.cwd\}", lambda _: _escape_value(str(Path.cwd())), value)
    if not _VOLATILE_CALL.search(value):
        return value
    if not _NODE_REFERENCE.search(value):
        return _escape_value(_evaluate_expression(key, value))
    return _VOLATILE_CALL.sub(
        lambda call: _escape_value(str(_evaluate_expression(key, call[0]))), value
    )


def convert_error(error: OmegaConfBaseException) -> UserError:
    return UserError(f"{error.full_key}: {str(error).splitlines()[0]}")


def _find_expressions(value: Any) -> str:
    """Return the interpolations and the mandatory-value markers in `value`, joined."""
    if isinstance(value, str):
        return value if "${" in value or value == "???" else ""
    if isinstance(value, dict):
        return "".join(map(_find_expressions, value.values()))
    if isinstance(value, list):
        return "".join(map(_find_expressions, value))
    return ""


@functools.lru_cache(maxsize=4096)
def _resolve_json(text: str) -> Any:
    if reference := re.search(r"\$\{hydra[:.][^}]*\}", text):
        raise UserError(
            f"{reference[0]}: a trial's config can refer only to Hydra's runtime.cwd and "
            "runtime.choices.GROUP, since no other key of Hydra's is stored"
        )
    try:
        config = OmegaConf.create(json.loads(text))
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise convert_error(error) from None


def _evaluate_expression(key: str, expression: str) -> Any:
    try:
        values: Any = OmegaConf.to_container(OmegaConf.create({key: expression}), resolve=True)
    except OmegaConfBaseException as error:
        raise convert_error(error) from None
    return values[key]


def _escape_value(value: Any) -> Any:
    return value.replace("${", r"\${") if isinstance(value, str) else value
