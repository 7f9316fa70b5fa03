import pytest

from mnist_sweep.report.figures.labels import format_setting_label


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"optimizer": "sgd", "lr": 0.1}, "SGD, learning rate 0.1"),
        ({"optimizer": "lion", "optimizer.weight_decay": 0.0}, "lion, weight decay 0"),
        ({"model.batch_norm": False, "optimizer.momentum": None}, "batch norm off"),
        ({"lr_schedule.step_size": 2}, "schedule step size 2"),
        ({"gradient_clip": None}, "no gradient clipping"),
    ],
)
def test_a_setting_is_described_in_words(values, expected):
    assert format_setting_label(values, values) == expected
