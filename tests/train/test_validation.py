"""`check_custom_code` refuses what would train wrongly, and names the key and the fix."""

import pytest

from mnist_sweep.messages import UserError
from mnist_sweep.train.validation import check_custom_code
from tests.custom.references import define, define_model, refer_to
from tests.specs import create_noise_dataset, create_spec

LOGITS = "self.head(images.flatten(1))"
PERMUTED = "self.head(images.flatten(1)[:, self.order])"

HIDDEN_STATE = """
class Hidden(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})
        self.sums = [torch.zeros_like(parameter) for parameter in params]

    def step(self):
        for parameter, total in zip(self.param_groups[0]["params"], self.sums):
            parameter -= self.param_groups[0]["lr"] * total.add_(parameter.grad)
"""

UNSTORABLE_STATE = """
class Unstorable(torch.optim.SGD):
    def step(self):
        self.param_groups[0]["transform"] = math.sqrt
"""


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (define_model(f"{LOGITS}.softmax(1)"), "remove the final softmax"),
        (define_model(f"{LOGITS}.log_softmax(1).exp()"), "remove the final softmax"),
        (
            define_model(f"{LOGITS} if self.training else {LOGITS}.softmax(1)"),
            "remove the final softmax",
        ),
        (define_model(f"{LOGITS}.sigmoid().view(-1, 3)"), "remove the final sigmoid"),
        (define_model("self.head(images)"), r"\(batch, 1, 8, 8\); it needs flattened input"),
        (
            define_model("self.conv(images).flatten(1)", "self.conv = nn.Conv2d(3, 3, 8)"),
            "it needs 3 channels",
        ),
        (define_model(init="self.head = nn.Linear(784, 3)"), "declares input_shape"),
        (define_model(f"{LOGITS}[:, :2]"), r"returns the shape \(7, 2\).*\(7, 3\)"),
        (define_model(f"{LOGITS}, 0"), "returns a tuple"),
        (define_model(init="self.requires_grad_(False)"), "no trainable parameter"),
        (
            define_model(PERMUTED, "self.order = np.random.default_rng().permutation(64)"),
            "trains differently after a checkpoint",
        ),
        (
            define_model(
                PERMUTED, "self.order = ORDER", "ORDER = np.random.default_rng().permutation(64)"
            ),
            "trains differently after a checkpoint",
        ),
    ],
)
def test_faulty_model_is_refused_with_the_fix(model, message):
    with pytest.raises(UserError, match=f"^model=net: .*{message}"):
        check_custom_code(create_spec(create_noise_dataset(), model=model, labels={"model": "net"}))


@pytest.mark.parametrize("forward", [f"{LOGITS}.log_softmax(1)", f"10 * {LOGITS}.sigmoid()"])
def test_model_that_returns_logits_is_accepted_and_counted(forward):
    assert (
        check_custom_code(create_spec(create_noise_dataset(), model=define_model(forward)))
        == 64 * 3 + 3
    )


@pytest.mark.parametrize(
    ("key", "section", "message"),
    [
        ("optimizer", refer_to("torch.optim.SGD", beta=1) | {"lr": 0.1}, "argument 'beta'"),
        ("optimizer", define("Hidden", HIDDEN_STATE) | {"lr": 1e-6}, "all state in its state_dict"),
        (
            "optimizer",
            define("Unstorable", UNSTORABLE_STATE) | {"lr": 0.1},
            "param_groups/transform",
        ),
        ("loss", refer_to("torch.nn.CrossEntropyLoss", reduction="none"), "scalar"),
        ("lr_schedule", refer_to("torch.optim.lr_scheduler.StepLR"), "step_size"),
        (
            "lr_schedule",
            refer_to("torch.optim.lr_scheduler.OneCycleLR", max_lr=0.1),
            "cycle_momentum",
        ),
    ],
)
def test_error_is_attributed_to_the_faulty_section(key, section, message):
    spec = create_spec(create_noise_dataset(), model=define_model(), **{key: section})
    with pytest.raises(UserError, match=f"^{key}={section['target']}: .*{message}"):
        check_custom_code(spec)


def test_loss_of_log_probabilities_needs_a_model_that_returns_them():
    loss = refer_to("torch.nn.NLLLoss")
    with pytest.raises(UserError, match=r"^loss=torch\.nn\.NLLLoss: .*apply log_softmax"):
        check_custom_code(create_spec(create_noise_dataset(), loss=loss))
    model = define_model(f"{LOGITS}.log_softmax(1)")
    assert (
        check_custom_code(create_spec(create_noise_dataset(), loss=loss, model=model)) == 64 * 3 + 3
    )


@pytest.mark.parametrize("name", ["CrossEntropyLoss", "MultiMarginLoss"])
def test_loss_of_logits_is_accepted(name):
    spec = create_spec(
        create_noise_dataset(), loss=refer_to(f"torch.nn.{name}"), model=define_model()
    )
    assert check_custom_code(spec) == 64 * 3 + 3


def test_plateau_schedule_without_validation_images_is_refused_with_an_override():
    schedule = refer_to("torch.optim.lr_scheduler.ReduceLROnPlateau")
    with pytest.raises(UserError, match=r"val_fraction=0 .*`refit`.*lr_schedule=cosine"):
        check_custom_code(create_spec(create_noise_dataset(), lr_schedule=schedule, val_fraction=0))


def test_metric_that_returns_an_array_is_refused():
    spec = create_spec(create_noise_dataset(), metrics={"equal": "numpy.equal"})
    with pytest.raises(UserError, match=r"(?s)^metrics\.equal=numpy\.equal: .*one finite number"):
        check_custom_code(spec)
