"""Decides which column of a table holds the labels, the identifiers and the split."""

import re
from collections.abc import Sequence

from mnist_sweep.messages import UserError, format_suggestion

# The first group that matches a column decides.
_LABEL_NAME_GROUPS = (
    {"label", "labels"},
    {"class", "classname", "classid", "category", "target", "y", "digit", "letter", "character"},
)
_ID_NAMES = {"", "id", "imageid", "rowid", "index", "unnamed0"}
_SPLIT_NAMES = {"split", "set", "subset", "usage", "dataset", "partition"}


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def is_label_name(name: str) -> bool:
    return any(normalize_name(name) in group for group in _LABEL_NAME_GROUPS)


def is_id_name(name: str) -> bool:
    return normalize_name(name) in _ID_NAMES


def is_split_name(name: str) -> bool:
    return normalize_name(name) in _SPLIT_NAMES


def find_column(source: object, names: Sequence[str], key: str, value: object) -> int:
    """Return the index of the column that `dataset.<key>=<value>` selects.

    Args:
        names: The header; without one, an empty string for each column.
        value: A column's name, its index from 0, `first` or `last`.
    """
    text = str(value)
    for candidates in list(names), [name.casefold() for name in names]:
        if text in candidates:
            return candidates.index(text)
    indices = {"first": 0, "last": -1}
    index = int(text) if re.fullmatch(r"-?[0-9]+", text) else indices.get(text)
    if index is None or not -len(names) <= index < len(names):
        hint = format_suggestion(text, [*filter(None, names[:8]), *indices])
        raise UserError(f"dataset.{key}={text}: {source} has no such column; {hint}")
    return index % len(names)


def find_label_column(
    source: object, names: Sequence[str], indices: Sequence[int], value: object
) -> int | None:
    """Return which of the columns `indices` holds the labels; None if the table is unlabeled.

    Args:
        names: The header; without one, an empty string for each column.
        value: `dataset.label_column`.
    """
    candidates = [
        index
        for index in indices
        if not (any(names) and is_id_name(names[index])) and not is_split_name(names[index])
    ]
    if value is not None and (candidates or str(value) in names):
        return find_column(source, names, "label_column", value)
    for group in _LABEL_NAME_GROUPS:
        if matches := [index for index in candidates if normalize_name(names[index]) in group]:
            candidates = matches
            break
    if len(candidates) > 1:
        choices = ", ".join(names[index] or str(index) for index in candidates[:8])
        raise UserError(
            f"{source}: the label could be in any of the columns {choices}; "
            "set dataset.label_column"
        )
    return candidates[0] if candidates else None
