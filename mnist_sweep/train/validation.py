"""Checks user code before any trial trains. Importing this module imports no torch."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from mnist_sweep.custom.loader import load_function
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CustomMetricSpec
from mnist_sweep.spec.optimizer import SgdSpec
from mnist_sweep.spec.training import CrossEntropySpec, CustomScheduleSpec
from mnist_sweep.spec.trial import TrialSpec

# A larger model is not trained here, so that the caller's memory check comes first.
MAX_TRAINED_PARAMETERS = 30_000_000
MAX_CHECKED_EPOCHS = 3


def check_custom_code(spec: TrialSpec) -> int:
    """Run all user code of `spec` on random images, and return the model's parameter count.

    Raises:
        UserError: The code raises, returns the wrong values, or would not resume exactly.
    """
    references = spec.code_references
    parameter_count = spec.parameter_count
    for name, metric in spec.metrics.items():
        with _attribute_errors(spec, f"metrics.{name}"):
            _check_metric(metric, len(spec.info.classes))
    if isinstance(spec.lr_schedule, CustomScheduleSpec):
        with _attribute_errors(spec, "lr_schedule"):
            _check_schedule(spec, spec.lr_schedule)
    if references.keys().isdisjoint(["model", "loss", "optimizer"]):
        return parameter_count

    from mnist_sweep.train import torch_checks

    if "model" in references:
        with _attribute_errors(spec, "model"):
            parameter_count = torch_checks.check_model(spec)
    # Each stage adds one piece of user code, to which an error is attributed.
    plain_spec = dataclasses.replace(spec, optimizer=SgdSpec(lr=spec.lr))
    stages = {
        "model": dataclasses.replace(plain_spec, loss=CrossEntropySpec()),
        "loss": plain_spec,
        "optimizer": spec,
    }
    for key, stage in stages.items():
        if key in references and parameter_count <= MAX_TRAINED_PARAMETERS:
            with _attribute_errors(spec, key):
                torch_checks.check_training(stage)
                if key == "loss":
                    torch_checks.check_loss_input(stage)
    return parameter_count


@contextlib.contextmanager
def _attribute_errors(spec: TrialSpec, key: str) -> Iterator[None]:
    override = f"{key}={spec.labels.get(key, spec.code_references[key].target)}"
    try:
        yield
    except UserError as error:
        raise UserError(f"{override}: {error}") from None
    except Exception as error:
        raise UserError(f"{override}: {type(error).__name__}: {error}") from None


def _check_metric(metric: CustomMetricSpec, class_count: int) -> None:
    labels = np.arange(4 * class_count) % class_count
    probabilities = np.random.default_rng(0).dirichlet(np.ones(class_count), len(labels))
    # Each class is predicted correctly at least once, so that precision and recall are defined.
    probabilities[:class_count] = (probabilities[:class_count] + 2 * np.eye(class_count)) / 3
    outputs = probabilities if metric.input == "probabilities" else probabilities.argmax(axis=1)
    value = load_function(metric)(labels, outputs)
    if np.ndim(value) != 0 or not math.isfinite(value):
        raise UserError(f"returns {value!r} for {len(labels)} images; expected one finite number")


def _check_schedule(spec: TrialSpec, schedule: CustomScheduleSpec) -> None:
    from mnist_sweep.train.custom_schedule import CustomSchedule

    history = [{"val_loss": 1.0, "val_acc": 0.5}] * (min(spec.epochs, MAX_CHECKED_EPOCHS) - 1)
    CustomSchedule(spec, schedule).compute_learning_rates(history)
