"""Notices on standard error, and errors that users can act on."""

import difflib
import re
import sys
from collections.abc import Iterable


class UserError(Exception):
    """An expected failure. The command line prints its message and no traceback."""


def sanitize_text(text: str) -> str:
    """Replace the control characters with which `text` could send commands to a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def print_notice(text: str) -> None:
    print(sanitize_text(text), file=sys.stderr, flush=True)


def format_suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest the closest of the `known` words, or list them all if none is close."""
    words = sorted(known)
    nearest = difflib.get_close_matches(word, words, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(words)}"


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
