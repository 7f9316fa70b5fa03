"""A trial's normalization, learning rate schedule, augmentation, loss and early stopping."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from mnist_sweep.spec.code import CUSTOM_KIND, CodeReference
from mnist_sweep.spec.fields import Count, Fraction, Positive, Range, Section


@dataclass(frozen=True)
class NormalizationSpec(Section):
    """One value, or one for each channel, on a scale of 0 to 1. None is the data set's value."""

    prefix: ClassVar[str] = "normalization."
    mean: tuple[float, ...] | None = None
    std: tuple[Positive, ...] | None = None


@dataclass(frozen=True)
class ScheduleSpec(Section):
    prefix: ClassVar[str] = "lr_schedule."
    kind: str = "constant"


@dataclass(frozen=True)
class CosineSpec(ScheduleSpec):
    kind: str = "cosine"


@dataclass(frozen=True, kw_only=True)
class OneCycleSpec(ScheduleSpec):
    kind: str = "one_cycle"
    warmup: Annotated[float, Range(0, 1, "()")]


@dataclass(frozen=True, kw_only=True)
class StepDecaySpec(ScheduleSpec):
    kind: str = "step"
    every: Count
    gamma: Annotated[float, Range(0, 1, "(]")]


@dataclass(frozen=True, kw_only=True)
class CustomScheduleSpec(ScheduleSpec, CodeReference):
    """A `torch.optim.lr_scheduler.LRScheduler`, or a function that returns one."""

    reserved_keys: ClassVar[tuple[str, ...]] = ("interval",)
    kind: str = CUSTOM_KIND
    interval: Literal["auto", "epoch", "step"] = "auto"  # how often its `step` is called


@dataclass(frozen=True)
class AugmentationSpec(Section):
    prefix: ClassVar[str] = "augmentation."
    kind: str = "none"


@dataclass(frozen=True, kw_only=True)
class AffineSpec(AugmentationSpec):
    kind: str = "affine"
    degrees: Annotated[float, Range(0, 180)]
    translate: Fraction
    scale: Fraction


@dataclass(frozen=True, kw_only=True)
class FlipCropSpec(AugmentationSpec):
    kind: str = "flip_crop"
    padding: Annotated[int, Range(0, 100)]


@dataclass(frozen=True, kw_only=True)
class LossSpec(Section):
    prefix: ClassVar[str] = "loss."
    kind: str


@dataclass(frozen=True, kw_only=True)
class CrossEntropySpec(LossSpec):
    kind: str = "cross_entropy"
    label_smoothing: Fraction = 0.0
    class_weight: Literal["none", "balanced"] = "none"


@dataclass(frozen=True, kw_only=True)
class CustomLossSpec(LossSpec, CodeReference):
    """A function of logits and labels, or a class whose instances are one."""

    kind: str = CUSTOM_KIND


@dataclass(frozen=True)
class EarlyStoppingSpec(Section):
    prefix: ClassVar[str] = "early_stopping."
    kind: str = "none"


@dataclass(frozen=True, kw_only=True)
class BestEpochSpec(EarlyStoppingSpec):
    """Keeps the best epoch by the metric `kind`, and stops `patience` epochs after it."""

    kind: Literal["val_loss", "val_acc"]
    patience: Count
