import csv
import io
import json

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from mnist_sweep.report.formats import FORMATS, render_table

MARKDOWN_TEXTS = ["a|b", "*x* _y_ `z`", "<b>&amp;", "[l](u)", r"back\slash", "snake_case", "~~no~~"]


def create_table(*texts):
    return pd.DataFrame({"text": texts})


def test_csv_and_json_keep_every_digit_and_leave_gaps_empty():
    table = pd.DataFrame({"value": [1 / 3, None], "name": ["a", "b"]})
    assert render_table(table, "csv") == "value,name\n0.3333333333333333,a\n,b\n"
    assert [row["value"] for row in json.loads(render_table(table, "json"))] == [1 / 3, None]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", " =1"])
def test_a_spreadsheet_finds_no_formula_in_a_cell_or_a_heading(text):
    rows = csv.reader(io.StringIO(render_table(pd.DataFrame({text: [text]}), "csv")))
    assert list(rows) == [[f"'{text}"]] * 2


def test_markdown_shows_each_cell_as_it_was_written():
    tokens = (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .parse(render_table(create_table(*MARKDOWN_TEXTS), "markdown"))
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [[(x.type, x.content) for x in cell] for cell in cells[1:]] == [
        [("text", text)] for text in MARKDOWN_TEXTS
    ]


def test_latex_runs_no_command_from_a_cell():
    row = render_table(create_table(r"\input{x} 5% & $a_b^c$"), "latex").splitlines()[4]
    assert row == r"\textbackslash{}input\{x\} 5\% \& \$a\_b\textasciicircum{}c\$ \\"


@pytest.mark.parametrize("output_format", FORMATS)
def test_no_format_passes_on_a_control_character(output_format):
    assert not {"\x1b", "\x07", "\x9b"} & set(
        render_table(create_table("\x1b[2J\x07\x9b"), output_format)
    )


def test_a_terminal_table_aligns_its_means_and_wide_characters():
    table = pd.DataFrame({"name": ["猫", "[b]"], "mean": ["9.5 ± 10.0", "90.5 ± 1.0"]})
    assert render_table(table, "table").splitlines()[2:] == [
        "猫     9.5 ± 10.0",
        "[b]   90.5 ± 1.0",
    ]
