"""Renders captioned tables and sentences for a terminal, Markdown or LaTeX."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mnist_sweep.report.formats import (
    escape_latex,
    escape_markdown,
    format_single_line,
    render_table,
)

if TYPE_CHECKING:
    from mnist_sweep.report.tables import Table

MAX_LINE_WIDTH = 100


def render_captioned(table: "Table", output_format: str = "table") -> str:
    """Render a table with its title and its notes."""
    body, notes = render_table(table.rows, output_format), " ".join(table.notes)
    if output_format == "latex":
        caption = escape_latex(f"{table.title}. {notes}".strip())
        opening = "\\begin{table}[htbp]\n\\centering\n"
        return f"{opening}\\caption{{{caption}}}\n{body}\\end{{table}}\n"
    parts = [render_paragraph(table.title, output_format), body]
    parts.append(render_paragraph(notes, output_format))
    separator = "\n" if output_format == "markdown" else ""
    return separator.join(filter(None, parts))


def render_paragraph(text: str, output_format: str = "table", bullet: str = "") -> str:
    if not text:
        return ""
    if output_format != "table":
        escape = escape_markdown if output_format == "markdown" else escape_latex
        return f"{bullet}{escape(text)}\n"
    line = bullet + format_single_line(text)
    if not sys.stdout.isatty():  # an unwrapped sentence can be searched for
        return f"{line}\n"
    width, indent = min(shutil.get_terminal_size().columns, MAX_LINE_WIDTH), " " * len(bullet)
    return textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False) + "\n"


def render_list(items: Sequence[str], output_format: str = "table") -> str:
    if items and output_format == "latex":
        body = "".join(render_paragraph(item, output_format, "\\item ") for item in items)
        return f"\\begin{{itemize}}\n{body}\\end{{itemize}}\n"
    return "".join(render_paragraph(item, output_format, "- ") for item in items)


def render_headed_list(sentences: Sequence[str], output_format: str = "table") -> str:
    """Render the first of `sentences` as a heading, and the rest as a list."""
    if not sentences:
        return ""
    heading, *items = sentences
    return render_paragraph(heading, output_format) + render_list(items, output_format)


def write_stdout(text: str) -> None:
    """Write to standard output, even if its encoding lacks a character."""
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(str.maketrans({"─": "-", "–": "-", "±": "+-"}))
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()
