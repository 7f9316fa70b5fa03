import collections
import functools

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from mnist_sweep.spec.optimizer import MuonSpec
from mnist_sweep.train.loop import train_and_evaluate
from mnist_sweep.train.optimizers.base import OptimizerContext, create_optimizer
from mnist_sweep.train.optimizers.serialization import flatten_state, unflatten_state
from tests.custom.references import define, refer_to
from tests.specs import cnn, create_noise_dataset, create_spec, sgd
from tests.train.reference import (
    EPOCHS,
    STEPS_PER_EPOCH,
    assert_matches_reference,
    assert_resumes_exactly,
)

RMSPROP = {"kind": "rmsprop", "lr": 0.001, "alpha": 0.9, "eps": 1e-4}
MUON = {"kind": "muon", "lr": 0.01, "momentum": 0.9, "ns_steps": 5, "weight_decay": 0.5}

UNUSUAL_STATE = """
class Unusual(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})
        self.step_count = 0

    def step(self):
        self.step_count += 1
        for parameter in self.param_groups[0]["params"]:
            state = self.state[parameter]
            if not state:
                state["average"] = torch.zeros_like(parameter, dtype=torch.bfloat16)
                state["visits"] = torch.zeros((), dtype=torch.int64)
                state["method"], state["scale"] = "sign", np.ones(1)
            state["average"] += parameter.grad.bfloat16()
            state["visits"] += 1
            state["scale"] *= 0.9
            update = getattr(state["average"], state["method"])() * (state["visits"] & 3)
            scale = state["scale"].item() * random.random() / self.step_count
            parameter -= self.param_groups[0]["lr"] * scale * update
"""

REQUIRED_CLOSURE = """
class TwoSteps(torch.optim.SGD):
    def step(self, closure):
        super().step()
        super().step(closure)
"""

TWO_MODES = """
class Shifted(torch.optim.SGD):
    def train(self):
        self.param_groups[0]["params"][-1].data[0] -= 100

    def eval(self):
        self.param_groups[0]["params"][-1].data[0] += 100
"""

PARAMETER_GROUPS = """
def create_sgd(model, lr):
    groups = [
        {"params": model.dense1.parameters()},
        {"params": model.dense2.parameters(), "lr": lr / 10},
    ]
    return torch.optim.SGD(groups, lr=lr)
"""


@pytest.mark.parametrize("options", [{}, {"momentum": 0.8, "weight_decay": 0.1}])
def test_rmsprop_matches_torch_optim(options):
    create = functools.partial(torch.optim.RMSprop, lr=0.001, alpha=0.9, eps=1e-4, **options)
    assert_matches_reference({"optimizer": RMSPROP | options}, create)


@pytest.mark.parametrize("shape", [(12, 30), (30, 12), (12, 2, 3, 5), (12,)])
def test_muon_matches_torch_muon_on_matrices_and_adamw_on_vectors(shape):
    generator = torch.Generator().manual_seed(0)
    initial, *gradients = torch.randn(4, *shape, generator=generator)
    actual = initial.clone()
    muon = create_optimizer(
        MuonSpec(**MUON), OptimizerContext({"weight": actual}, None, 0.01, None)
    )
    if len(shape) == 1:
        expected = initial.clone()
        reference = torch.optim.AdamW([expected], 0.01, weight_decay=0.5)
    else:
        expected = initial.flatten(1).clone()
        reference = torch.optim.Muon([expected], 0.01, 0.5, 0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        actual.grad, expected.grad = gradient.clone(), gradient.reshape(expected.shape)
        muon.step(0.01, None)
        reference.step()
    # Weight decay is most of the change, so compare the rest. Torch iterates in bfloat16.
    decayed = initial * (1 - 0.01 * 0.5) ** len(gradients)
    error = (actual - expected.reshape(shape)).norm() / (actual - decayed).norm()
    assert error < 0.03


def test_custom_optimizer_gets_its_arguments_and_the_scheduled_lr():
    optimizer = refer_to("torch.optim.NAdam", betas=[0.7, 0.9]) | {"lr": 1}
    assert_matches_reference(
        {"optimizer": optimizer, "lr": 0.01, "lr_schedule": {"kind": "cosine"}},
        functools.partial(torch.optim.NAdam, lr=0.01, betas=(0.7, 0.9)),
        create_scheduler=lambda item: lr_scheduler.CosineAnnealingLR(
            item, EPOCHS * STEPS_PER_EPOCH
        ),
    )


def test_parameter_groups_keep_their_lr_ratio():
    def create_reference(parameters):
        parameters = list(parameters)
        groups = [{"params": parameters[:2]}, {"params": parameters[2:], "lr": 0.02}]
        return torch.optim.SGD(groups, lr=0.2)

    optimizer = define("create_sgd", PARAMETER_GROUPS) | {"lr": 0.2}
    assert_matches_reference({"optimizer": optimizer}, create_reference)


def test_closure_recomputes_the_gradients():
    """With one batch in an epoch, two steps on each batch are two epochs."""
    optimizer = define("TwoSteps", REQUIRED_CLOSURE) | {"lr": 0.1}
    spec = create_spec(create_noise_dataset(), optimizer=optimizer, batch_size=72, epochs=1)
    plain_spec = create_spec(
        create_noise_dataset(), optimizer=sgd(lr=0.1), engine="torch", batch_size=72, epochs=2
    )
    actual, expected = (
        train_and_evaluate(item, create_noise_dataset())[0] for item in (spec, plain_spec)
    )
    assert actual.metrics["val_loss"] == pytest.approx(expected.metrics["val_loss"], rel=1e-5)


def test_optimizer_with_modes_is_evaluated_in_eval_mode():
    spec = create_spec(
        create_noise_dataset(), optimizer=define("Shifted", TWO_MODES) | {"lr": 1e-9}, epochs=1
    )
    _, state = train_and_evaluate(spec, create_noise_dataset())
    assert state.history[0]["train_loss"] > 20
    assert state.history[0]["val_loss"] < 2


@pytest.mark.parametrize(
    "optimizer",
    [
        RMSPROP | {"momentum": 0.5},
        MUON,
        refer_to("torch.optim.Adafactor") | {"lr": 0.01},
        define("TwoSteps", REQUIRED_CLOSURE, momentum=0.5) | {"lr": 0.01},
        define("Unusual", UNUSUAL_STATE) | {"lr": 0.01},
    ],
    ids=["rmsprop", "muon", "adafactor", "closure", "unusual state"],
)
def test_optimizer_resumes_exactly(optimizer):
    _, state = assert_resumes_exactly(
        create_spec(create_noise_dataset(), model=cnn(), optimizer=optimizer)
    )
    assert state.history[0]["val_loss"] != state.history[1]["val_loss"]


def test_nested_state_keeps_its_types_and_values():
    state = {
        "keys": {0: (1.5, None), "0": [True, "text"], (1, 2): {3}},
        "queue": collections.deque([torch.Size([2]), torch.float16], maxlen=4),
        "tensors": [torch.tensor(3), torch.ones(2, 3).T.bfloat16(), torch.empty(0, 2)],
        "numpy": [np.float32(2), np.arange(3)],
    }
    assert repr(unflatten_state(*flatten_state(state))) == repr(state)
