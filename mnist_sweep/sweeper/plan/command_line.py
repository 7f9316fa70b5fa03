"""Formats overrides and commands so that Hydra and the user's shell read them back unchanged."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

from mnist_sweep.messages import UserError
from mnist_sweep.spec.fields import format_value

PROGRAM = "python -m mnist_sweep"

_UNQUOTED_STRING = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_HYDRA_KEYWORDS = frozenset(["null", "true", "false", "inf", "nan"])
_UNQUOTED_WINDOWS_ARGUMENT = re.compile(r"[\w=+:./\\-]+")


def format_override(key: str, value: Any) -> str:
    """Return the override that sets `key` to `value`."""
    return f"{key}={format_override_value(value)}"


def format_sweep(key: str, values: Sequence[Any]) -> str:
    """Return the override that sweeps `key` over `values`."""
    if not values:
        raise UserError(f"{key}: the list of values to sweep is empty")
    return f"{key}={','.join(map(format_override_value, values))}"


def format_override_value(value: Any) -> str:
    """Return `value` in Hydra's override grammar."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_override_value, value))}]"
    if isinstance(value, dict):
        items = (f"{key}:{format_override_value(item)}" for key, item in value.items())
        return f"{{{','.join(items)}}}"
    if not isinstance(value, str):
        return format_value(value)
    if _UNQUOTED_STRING.fullmatch(value) and value.lower() not in _HYDRA_KEYWORDS:
        return value
    return _quote_text(value, "'")


def format_command(arguments: Sequence[str]) -> str:
    """Return the shell command that runs this program with `arguments`."""
    return " ".join([PROGRAM, *map(quote_argument, arguments)])


def split_arguments(text: str) -> list[str]:
    r"""Split `text` as a shell would, but keep backslashes, as in `dataset.path=C:\Users\me`."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError as error:
        raise UserError(f"{text}: {error}") from None


def quote_argument(argument: str) -> str:
    """Quote `argument` for this platform's shell."""
    return quote_windows_argument(argument) if os.name == "nt" else shlex.quote(argument)


def quote_windows_argument(argument: str) -> str:
    """Quote `argument` for cmd.exe and PowerShell. cmd.exe passes single quotes on as text."""
    return (
        argument if _UNQUOTED_WINDOWS_ARGUMENT.fullmatch(argument) else _quote_text(argument, '"')
    )


def _quote_text(text: str, quote: str) -> str:
    """In Hydra's grammar as on Windows, backslashes are escapes only before a quote."""
    escaped = re.sub(rf"(\\+)(?={quote}|\Z)", r"\1\1", text).replace(quote, f"\\{quote}")
    return f"{quote}{escaped}{quote}"
