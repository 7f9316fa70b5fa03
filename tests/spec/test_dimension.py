import math

from mnist_sweep.spec.dimension import Dimension

TENTHS = Dimension("x", low=0.1, high=0.4, step=0.1)


def test_steps_are_the_decimals_that_were_typed():
    assert list(TENTHS) == [0.1, 0.2, 0.3, 0.4]
    assert TENTHS.snap_value(0.1 + 0.2) == 0.3


def test_only_values_on_a_step_belong():
    assert [x in TENTHS for x in (0.1 + 0.2, 0.25, 0.5, "0.1")] == [True, False, False, False]


def test_an_interval_is_endless_unless_its_ends_are_whole():
    assert Dimension("x", low=1.0, high=3.0).size == math.inf
    assert list(Dimension("x", low=1, high=3)) == [1, 2, 3]


def test_probes_are_every_choice_or_both_ends_and_a_value_between():
    assert Dimension("x", ["a", "b"]).get_probes() == ["a", "b"]
    assert Dimension("x", low=0, high=30, step=10).get_probes() == [0, 10, 30]
