"""Runs a custom model, loss or optimizer on random images. `validation` calls these."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from mnist_sweep.custom.loader import CodeLoader
from mnist_sweep.custom.seeding import fork_generators
from mnist_sweep.messages import UserError
from mnist_sweep.models.network import build_network
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.torch_learner import TorchLearner
from mnist_sweep.train.engines.torch_settings import apply_torch_settings

IMAGE_COUNT = 7
UPDATE_TOLERANCE = 1e-3  # relative to a step's update; allows for nondeterministic summation
NORMALIZATION_TOLERANCE = 1e-3  # of the log of the sum of probabilities
LOGIT_SHIFT = 20.0

# Input conversions that a failing model may lack, and the advice for each.
INPUT_FIXES: list[tuple[Callable[[Tensor], Tensor], str]] = [
    (
        lambda images: images.flatten(1),
        "it needs flattened input: start with nn.Flatten(), or with images.flatten(1) in forward",
    ),
    (
        lambda images: images.expand(-1, 3, -1, -1),
        "it needs 3 channels: use in_channels=1, or, in forward, images.expand(-1, 3, -1, -1)",
    ),
    (
        lambda images: images[:, :1],
        "it needs 1 channel: add the constructor argument input_shape, and use input_shape[0]",
    ),
]
GENERAL_INPUT_ADVICE = "a constructor that declares input_shape and num_classes receives both"

# Autograd nodes that change no value, and may follow a model's last activation.
RESHAPING_NODES = ("View", "UnsafeView", "Reshape", "Squeeze", "Clone", "Alias", "ToCopy")


def check_model(spec: TrialSpec) -> int:
    """Check that the model maps images to logits, and return its parameter count."""
    images, _ = _create_batch(spec)
    expected_shape = (IMAGE_COUNT, len(spec.info.classes))
    loader = CodeLoader([spec.code_references["model"]])
    with apply_torch_settings(spec), fork_generators(spec.seed), loader.activate():
        network = build_network(spec, {}, loader)
        for is_training in (False, True):
            outputs = _run_with_advice(network.train(is_training), images)
            if not isinstance(outputs, Tensor):
                raise UserError(f"returns a {type(outputs).__name__}; expected a tensor of logits")
            if outputs.shape != expected_shape:
                raise UserError(
                    f"returns the shape {tuple(outputs.shape)} for {IMAGE_COUNT} images; "
                    f"expected logits of shape {expected_shape}"
                )
            if activation := _find_final_activation(outputs):
                raise UserError(
                    f"returns probabilities, to which the loss would apply softmax again; "
                    f"remove the final {activation}, so that it returns logits"
                )
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise UserError("has no trainable parameter")
    return sum(parameter.numel() for parameter in network.parameters())


def check_training(spec: TrialSpec) -> None:
    """Check that training runs, and that it continues from a checkpoint with the same weights."""
    original = _create_learner(spec, TrainingState({}))
    _train_one_step(original, 0)
    resumed = _create_learner(spec, original.export_state())
    checkpoint = _flatten_parameters(original)
    _train_one_step(original, 1)
    _train_one_step(resumed, 1)
    expected, actual = _flatten_parameters(original), _flatten_parameters(resumed)
    if (actual - expected).norm() > UPDATE_TOLERANCE * (expected - checkpoint).norm():
        raise UserError(
            "trains differently after a checkpoint is loaded; keep all state in its state_dict "
            "(for a module, with register_buffer), and draw random numbers from the global "
            "generators of torch, numpy.random or random, which are seeded for each trial"
        )


def check_loss_input(spec: TrialSpec) -> None:
    """Refuse a loss of log-probabilities, such as `NLLLoss`, unless the model returns them.

    On logits, such a loss falls without bound as all of them rise, which changes no prediction.
    """
    learner = _create_learner(spec, TrainingState({}))
    images, labels = _create_batch(spec)
    with learner.session():
        logits = learner.compute_logits(images)
        if logits.logsumexp(dim=1).abs().max() < NORMALIZATION_TOLERANCE:
            return
        loss = learner.loss_function(logits, labels)
        shifted_loss = learner.loss_function(logits + LOGIT_SHIFT, labels)
    if shifted_loss < min(loss.item(), 0) - 1:
        raise UserError(
            "expects log-probabilities, but the model returns logits; apply log_softmax(dim=1) "
            "in the loss or at the end of the model, or use loss=cross_entropy"
        )


def _create_learner(spec: TrialSpec, state: TrainingState) -> TorchLearner:
    class_count = len(spec.info.classes)
    class_counts = np.full(class_count, max(spec.info.train_count // class_count, 1))
    return TorchLearner(spec, state, class_counts, "cpu")


def _train_one_step(learner: TorchLearner, step: int) -> None:
    images, labels = _create_batch(learner.spec)
    with learner.session():
        learner.start_epoch(step)
        learner.train_step(images, labels, learner.spec.lr)
        learner.end_epoch()


def _flatten_parameters(learner: TorchLearner) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in learner.network.parameters()])


def _create_batch(spec: TrialSpec) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(IMAGE_COUNT, *spec.info.shape, generator=generator)
    return images, torch.arange(IMAGE_COUNT) % len(spec.info.classes)


def _run_with_advice(network: nn.Module, images: Tensor) -> object:
    try:
        return network(images)
    except (RuntimeError, ValueError) as error:
        fixes = (
            advice for convert, advice in INPUT_FIXES if _accepts_input(network, convert, images)
        )
        raise UserError(
            f"fails on images of shape (batch, {', '.join(map(str, images.shape[1:]))}); "
            f"{next(fixes, GENERAL_INPUT_ADVICE)}. {type(error).__name__}: {error}"
        ) from None


def _accepts_input(network: nn.Module, convert: Callable[[Tensor], Tensor], images: Tensor) -> bool:
    try:
        network(convert(images))
    except Exception:
        return False
    return True


def _find_final_activation(outputs: Tensor) -> str | None:
    """Detect softmax and sigmoid. Log-softmax is harmless: applying it twice changes nothing."""
    row_sums = outputs.detach().sum(dim=1)
    if outputs.min() >= 0 and torch.allclose(row_sums, torch.ones_like(row_sums), atol=1e-4):
        return "softmax"
    node = outputs.grad_fn
    while node is not None and node.name().startswith(RESHAPING_NODES):
        node = node.next_functions[0][0]
    if node is not None and node.name().startswith("Sigmoid"):
        return "sigmoid"
    return None
