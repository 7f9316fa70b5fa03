"""What each tutorial recipe must give: the ranges that any seed falls in with plain PyTorch."""

from typing import Any, NamedTuple


class Expectation(NamedTuple):
    parameter_count: int
    test_acc: tuple[float, float]
    train_loss: tuple[float, float]


EXPECTED = {
    "softmax": Expectation(7_850, (0.920, 0.928), (0.258, 0.263)),
    "mlp_adam": Expectation(109_386, (0.970, 0.981), (0.030, 0.050)),
    "mlp_deep": Expectation(575_050, (0.950, 0.978), (0.085, 0.110)),
    "mlp_sgd": Expectation(105_214, (0.770, 0.840), (0.760, 1.080)),
    "cnn": Expectation(194_290, (0.880, 0.922), (0.320, 0.420)),
    "lenet": Expectation(431_080, (0.981, 0.992), (0.034, 0.046)),
    "cifar_cnn": Expectation(2_227_570, (0.700, 0.770), (0.075, 0.130)),
}


def is_in_range(row: Any) -> bool:
    """Return whether a row of the results meets its recipe's expectation."""
    parameter_count, (min_acc, max_acc), (min_loss, max_loss) = EXPECTED[row.recipe]
    return bool(
        row.parameters == parameter_count
        and min_acc <= row.test_acc <= max_acc
        and min_loss <= row.train_loss <= max_loss
    )
