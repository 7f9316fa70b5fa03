"""The sections of a config, and the spec class that parses each."""

import re
from collections.abc import Mapping
from typing import Any

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec import network, training
from mnist_sweep.spec.code import CUSTOM_KIND, CodeReference, CustomMetricSpec
from mnist_sweep.spec.dataset import DATASET_KINDS
from mnist_sweep.spec.fields import Section, format_value
from mnist_sweep.spec.optimizer import OPTIMIZER_KINDS

# The class of each section of a config, by its `kind`.
KINDS: dict[str, dict[str, type[Section]]] = {
    "dataset": DATASET_KINDS,
    "model": {
        "linear": network.LinearSpec,
        "mlp": network.MlpSpec,
        "cnn": network.CnnSpec,
        CUSTOM_KIND: network.CustomModelSpec,
    },
    "optimizer": OPTIMIZER_KINDS,
    "lr_schedule": {
        "constant": training.ScheduleSpec,
        "cosine": training.CosineSpec,
        "one_cycle": training.OneCycleSpec,
        "step": training.StepDecaySpec,
        CUSTOM_KIND: training.CustomScheduleSpec,
    },
    "augmentation": {
        "none": training.AugmentationSpec,
        "affine": training.AffineSpec,
        "flip_crop": training.FlipCropSpec,
    },
    "loss": {"cross_entropy": training.CrossEntropySpec, CUSTOM_KIND: training.CustomLossSpec},
    "early_stopping": {
        "none": training.EarlyStoppingSpec,
        "val_loss": training.BestEpochSpec,
        "val_acc": training.BestEpochSpec,
    },
}
CUSTOMIZABLE_SECTIONS = tuple(key for key, kinds in KINDS.items() if CUSTOM_KIND in kinds)

# A custom metric `name` is reported as `val_<name>` and `test_<name>`, and these are in use.
RESERVED_METRIC_NAMES = ("loss", "acc", "balanced_acc", "macro_f1", "error_pct", "fraction")


def check_is_section(key: str, values: Any) -> None:
    if not isinstance(values, Mapping):
        raise UserError(f"{key}: needs one of the options that --help lists")


def parse_section(key: str, values: Any) -> Section:
    check_is_section(key, values)
    kinds = KINDS[key]
    if "_target_" in values and key not in CUSTOMIZABLE_SECTIONS:
        raise UserError(f"{key}._target_: only {', '.join(CUSTOMIZABLE_SECTIONS)} take a _target_")
    kind = CUSTOM_KIND if "_target_" in values else format_value(values.get("kind"))
    if kind not in kinds:
        hint = format_suggestion(kind, kinds.keys() - {CUSTOM_KIND})
        raise UserError(f"{key}.kind={kind}: {hint}")
    return kinds[kind].parse(values)


def parse_metrics(values: Any) -> dict[str, CustomMetricSpec]:
    if not isinstance(values, Mapping):
        raise UserError("metrics: must map names to functions, as in +metrics.top2=module.function")
    metrics = {}
    for name, value in values.items():
        if name in RESERVED_METRIC_NAMES or not re.fullmatch("[a-z][a-z0-9_]*", str(name)):
            raise UserError(
                f"metrics.{name}: a name has lowercase letters, digits and underscores, "
                f"and is none of {', '.join(RESERVED_METRIC_NAMES)}"
            )
        config = value if isinstance(value, Mapping) else {"_target_": value}
        if not config.keys() & {"_target_", "target"}:
            raise UserError(f"metrics.{name}._target_: needs a value")
        try:
            metrics[name] = CustomMetricSpec.parse(config)
        except UserError as error:
            raise UserError(f"metrics.{name}.{error}") from None
    return metrics


def flatten_section(key: str, section: Section) -> dict[str, Any]:
    if isinstance(section, CodeReference):
        return {f"{key}.{name}": value for name, value in section.get_settings().items()}
    return {f"{key}.{name}": value for name, value in vars(section).items() if name != "kind"}
