import pytest

from mnist_sweep.messages import UserError
from mnist_sweep.report.figures.style import create_figure, save_figure, truncate_text


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"\.png, \.svg or \.pdf"):
        save_figure(create_figure(1, 1, "title", "caption"), tmp_path / "figure.doc")


@pytest.mark.parametrize(
    ("text", "max_lines", "expected"),
    [
        ("abcdefg", 1, "abcdefg"),
        ("abcdefgh", 1, "abcdef…"),
        ("あいうえお", 1, "あいう…"),
        ("one two three", 2, "one two\nthree"),
    ],
)
def test_text_is_truncated_to_its_displayed_width(text, max_lines, expected):
    assert truncate_text(text, 7, max_lines) == expected
