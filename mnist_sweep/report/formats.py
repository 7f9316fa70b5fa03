"""Renders tables as text. A user's text is escaped in every format."""

import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from mnist_sweep.messages import sanitize_text
from mnist_sweep.report.formatting import format_rounded

if TYPE_CHECKING:
    from pandas import DataFrame

MACHINE_FORMATS = ("csv", "json")  # these keep every digit

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ these are its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "–": "--"}
)


def render_table(table: "DataFrame", output_format: str) -> str:
    """Return the table in one of `FORMATS`, ending in a newline."""
    return FORMATS[output_format](table)


def render_csv(table: "DataFrame") -> str:
    text_columns = table.select_dtypes(exclude=["number", "bool"])
    escaped = table.assign(**{name: table[name].map(_escape_formula) for name in text_columns})
    text: str = escaped.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n")
    return text


def _render_json(table: "DataFrame") -> str:
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n]\n"


def _render_text(table: "DataFrame") -> str:
    return _join_text_rows(_align_cells(table, str))


def render_rows(rows: Sequence[Sequence[str]], is_numeric: Sequence[bool]) -> str:
    """Return a header and its rows in the `table` format, without importing pandas."""
    cells = [list(map(format_single_line, row)) for row in rows]
    return _join_text_rows(_pad_cells(cells, is_numeric, str))


def _join_text_rows(padded_rows: list[list[str]]) -> str:
    header, *rows = padded_rows
    rule = ["─" * cell_len(name) for name in header]
    return "".join("  ".join(row).rstrip() + "\n" for row in [header, rule, *rows])


def _render_markdown(table: "DataFrame") -> str:
    header, *rows = _align_cells(table, escape_markdown)
    rule = [
        "-" * max(cell_len(name) - 1, 1) + (":" if is_numeric else "-")
        for name, is_numeric in zip(header, find_numeric_columns(table), strict=True)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def _render_latex(table: "DataFrame") -> str:
    """The result needs the `booktabs` package."""
    header, *rows = (" & ".join(row) + r" \\" for row in _align_cells(table, escape_latex))
    columns = "".join("r" if is_numeric else "l" for is_numeric in find_numeric_columns(table))
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


FORMATS: dict[str, Callable[["DataFrame"], str]] = {
    "table": _render_text,
    "csv": render_csv,
    "markdown": _render_markdown,
    "latex": _render_latex,
    "json": _render_json,
}


def escape_markdown(text: str) -> str:
    # An underscore inside a word, as in val_acc, does not start emphasis.
    return re.sub(
        r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", format_single_line(text)
    )


def escape_latex(text: str) -> str:
    escaped = format_single_line(text).translate(_LATEX_ESCAPES)
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)  # a minus sign, and not a hyphen


def format_single_line(text: str) -> str:
    return sanitize_text(text).replace("\n", " ")


def format_cells(table: "DataFrame") -> list[list[str]]:
    """Return each row as strings, which are empty where a value is missing."""
    rows = table.astype(object).where(table.notna(), "").to_numpy().tolist()
    return [[format_single_line(format_rounded(value)) for value in row] for row in rows]


def find_numeric_columns(table: "DataFrame") -> list[bool]:
    """Return for each column whether it holds numbers, and so is right-aligned."""
    return [
        any(re.match(r"-?\d[\d,.e+\-]*($|%| (?!- ))", str(value)) for value in column.head(100))
        for _, column in table.items()
    ]


def _align_cells(table: "DataFrame", escape: Callable[[str], str]) -> list[list[str]]:
    """Return the header and the rows, with each cell padded to its column's width."""
    rows = [[format_single_line(str(name)) for name in table.columns], *format_cells(table)]
    return _pad_cells(rows, find_numeric_columns(table), escape)


def _pad_cells(
    rows: list[list[str]], numeric_columns: Sequence[bool], escape: Callable[[str], str]
) -> list[list[str]]:
    columns = []
    for cells, is_numeric in zip(zip(*rows, strict=True), numeric_columns, strict=True):
        texts = list(map(escape, _align_plus_minus(cells)))
        width = max(map(cell_len, texts))
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([gap + text if is_numeric else text + gap for text, gap in padded])
    return [list(row) for row in zip(*columns, strict=True)]


def _align_plus_minus(cells: Sequence[str]) -> list[str]:
    """Pad what follows each ±, so that the means line up."""
    parts = [text.partition(" ±") for text in cells]
    width = max(len(suffix) for _, _, suffix in parts)
    return [mean + sign + suffix.ljust(width) if sign else mean for mean, sign, suffix in parts]


def _escape_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return f"'{sanitize_text(cell)}" if re.match(r"\s*[=+\-@]", cell) else sanitize_text(cell)
