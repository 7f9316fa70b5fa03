import dataclasses
import functools

import numpy as np
import pytest
import torch
from torch.nn import functional

from mnist_sweep.train.loss import compute_balanced_weights
from tests.custom.references import define, refer_to
from tests.specs import create_noise_dataset, create_spec, sgd
from tests.train.reference import assert_matches_reference, assert_resumes_exactly

# Without its validation images, it has 48, 16 and 8 training images of the classes.
IMBALANCED = dataclasses.replace(
    create_noise_dataset(), labels=np.repeat([0, 1, 2, 1], [60, 20, 10, 23])
)

WEIGHTED_CLASS = """
class Weighted(nn.CrossEntropyLoss):
    def __init__(self, class_counts, power):
        super().__init__(weight=class_counts**power)
"""

LEARNED_TEMPERATURE = """
class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(()))

    def forward(self, logits, labels):
        return nn.functional.cross_entropy(logits / self.temperature, labels)
"""

create_sgd = functools.partial(torch.optim.SGD, lr=0.1)


@pytest.mark.parametrize(
    ("loss", "arguments"),
    [
        ({"kind": "cross_entropy", "label_smoothing": 0.2}, {"label_smoothing": 0.2}),
        (
            {"kind": "cross_entropy", "class_weight": "balanced", "label_smoothing": 0.1},
            {"weight": torch.tensor([0.5, 1.5, 3]), "label_smoothing": 0.1},
        ),
        (
            refer_to("torch.nn.functional.cross_entropy", label_smoothing=0.3),
            {"label_smoothing": 0.3},
        ),
        (define("Weighted", WEIGHTED_CLASS, power=-2), {"weight": torch.tensor([1.0, 9, 36])}),
    ],
    ids=["label_smoothing", "class_weight", "custom function", "custom class"],
)
def test_loss_trains_like_reference_and_val_loss_stays_plain_cross_entropy(loss, arguments):
    loss_function = functools.partial(functional.cross_entropy, **arguments)
    changes = {"engine": "torch", "optimizer": sgd(lr=0.1), "loss": loss}
    assert_matches_reference(changes, create_sgd, loss_function=loss_function, data=IMBALANCED)


def test_gradient_clip_limits_the_global_norm():
    changes = {"engine": "torch", "optimizer": sgd(lr=0.1), "gradient_clip": 0.05}
    assert_matches_reference(changes, create_sgd, max_norm=0.05)


def test_absent_class_has_zero_weight():
    assert compute_balanced_weights(np.array([30, 0, 10])) == pytest.approx([2 / 3, 0, 2])


def test_parameters_of_a_loss_are_trained_and_resumed():
    spec = create_spec(create_noise_dataset(), loss=define("Tempered", LEARNED_TEMPERATURE))
    _, state = assert_resumes_exactly(spec)
    assert state.optimizer_state["0/loss/.temperature"] != 0
