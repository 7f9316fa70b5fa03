import shlex

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mnist_sweep.sweeper.hydra_adapter.overrides import read_overrides
from mnist_sweep.sweeper.plan.command_line import (
    format_override,
    quote_windows_argument,
    split_arguments,
)

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text()


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=4))
@example(["NULL", "Inf", "e5", "a/b-c.d", "C:\\data\\", "it\\'s", "1e3"])
def test_hydra_parses_a_formatted_override_to_its_value(value):
    (line,) = shlex.split(shlex.quote(format_override("key", value)))
    assert read_overrides([line]).values == {"key": value}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"dataset.path=C:\Users\me\test epochs=1", r"C:\Users\me\test"),
        (r'epochs=1 dataset.path="C:\My Data\new"', r"C:\My Data\new"),
    ],
)
def test_a_string_of_overrides_keeps_backslashes(text, expected):
    assert read_overrides(split_arguments(text)).values == {"dataset.path": expected, "epochs": 1}


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (r"multirun\first", r"multirun\first"),
        ("lr=tag(log,interval(1e-4,1))", '"lr=tag(log,interval(1e-4,1))"'),
        ("name='a & b'", "\"name='a & b'\""),
        ("C:\\My Data\\", '"C:\\My Data\\\\"'),
    ],
)
def test_windows_arguments_get_double_quotes(argument, expected):
    assert quote_windows_argument(argument) == expected
