"""A trial's settings, the values derived from them on a data set, and its id."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from mnist_sweep.messages import UserError
from mnist_sweep.spec import training
from mnist_sweep.spec.code import CodeReference, CustomMetricSpec, Sources
from mnist_sweep.spec.dataset import DataInfo, DatasetSpec, SplitSpec
from mnist_sweep.spec.fields import Count, Fraction, Positive, Range, Section, format_value
from mnist_sweep.spec.identity import compute_setting_id, compute_trial_id
from mnist_sweep.spec.network import Layer, MlpSpec, ModelSpec, Shape
from mnist_sweep.spec.optimizer import OptimizerSpec
from mnist_sweep.spec.sections import (
    CUSTOMIZABLE_SECTIONS,
    KINDS,
    check_is_section,
    flatten_section,
    parse_metrics,
    parse_section,
)


@dataclass(frozen=True, kw_only=True)
class TrialSpec(Section):
    dataset: DatasetSpec
    model: ModelSpec
    optimizer: OptimizerSpec
    lr: Positive
    lr_schedule: training.ScheduleSpec
    normalization: training.NormalizationSpec
    augmentation: training.AugmentationSpec
    loss: training.LossSpec = field(default_factory=training.CrossEntropySpec)
    gradient_clip: Positive | None = None  # the maximum L2 norm of all gradients together
    early_stopping: training.EarlyStoppingSpec = field(default_factory=training.EarlyStoppingSpec)
    metrics: dict[str, CustomMetricSpec] = field(default_factory=dict)  # by name
    batch_size: Count
    drop_last: bool
    epochs: Annotated[int, Range(1, 100_000)]
    seed: Annotated[int, Range(0, 2**63 - 1)]
    val_fraction: Fraction
    folds: Annotated[int, Range(2, 100)] | None = None  # cross-validation, in place of val_fraction
    fold: Annotated[int, Range(0)] = 0  # set by `expand_folds`
    track_test: bool
    precision: Literal["float32", "tf32"] = "float32"  # of matrix products and convolutions on CUDA
    device: str
    engine: str  # `auto`, or the name of a registered engine
    threads: Annotated[int, Range(1, 1024)] | None  # None is `auto`
    labels: dict[str, str] = field(default_factory=dict)  # the option selected in each group
    data: DataInfo | None = None  # set by `bind_data`

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise UserError(f"device={self.device}: choose from auto, cpu, cuda, cuda:N, mps")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build a spec from nested plain values: a composed config, or a stored one."""
        parsed = dict(values)
        for key in (key for key in KINDS if key in values):
            parsed[key] = parse_section(key, values[key])
        check_is_section("normalization", values.get("normalization"))
        parsed["normalization"] = training.NormalizationSpec.parse(values["normalization"])
        parsed["metrics"] = parse_metrics(values.get("metrics") or {})
        parsed["data"] = values.get("data") and DataInfo.parse(values["data"])
        parsed["threads"] = None if values.get("threads") == "auto" else values.get("threads")
        return super().parse(parsed)

    def bind_data(self, data: DataInfo) -> Self:
        """Return the spec for a data set. Raises `UserError` if it cannot train on it."""
        channel_count, constants = data.shape[0], {}
        for key in ("mean", "std"):
            values = getattr(self.normalization, key)
            if values is not None and len(values) not in (1, channel_count):
                raise UserError(
                    f"normalization.{key}={format_value(values)}: give one value, "
                    f"or one for each of {data.name}'s channels ({channel_count})"
                )
            values = values or getattr(data, key)
            constants[key] = values * (channel_count // len(values))
        if self.early_stopping.kind != "none" and data.val_count < 2:
            raise UserError(
                f"early_stopping={self.early_stopping.kind}: needs at least 2 validation images, "
                f"and val_fraction={self.val_fraction} leaves {data.val_count}"
            )
        spec = dataclasses.replace(
            self,
            data=data,
            normalization=training.NormalizationSpec(**constants),
            labels={**self.labels, "dataset": data.name},
        )
        spec._check_batch_size()
        return spec

    def bind_sources(self, sources_by_target: Mapping[str, Sources]) -> Self:
        """Return the spec with the source files of all its user code."""
        if not self.code_references:
            return self
        changes: dict[str, Any] = {
            key: reference.bind_sources(sources_by_target)
            for key, reference in self.code_references.items()
            if key in KINDS
        }
        metrics = {
            name: item.bind_sources(sources_by_target) for name, item in self.metrics.items()
        }
        return dataclasses.replace(self, metrics=metrics, **changes)

    def _check_batch_size(self) -> None:
        train_count = self.info.train_count
        if self.steps_per_epoch == 0:
            raise UserError(
                f"batch_size={self.batch_size}: drop_last=true leaves no batch of "
                f"the {train_count:,} training images; use a smaller batch"
            )
        remainder = 0 if self.drop_last else train_count % self.batch_size
        norm_layers = [layer for layer in self.layers if layer.kind == "norm"]
        needs_two_images = any(math.prod(layer.shape[1:]) == 1 for layer in norm_layers)
        if needs_two_images and 1 in (self.batch_size, remainder):
            raise UserError(
                f"batch_size={self.batch_size}: leaves a batch of one image, which batch norm "
                "cannot use; choose another size or drop_last=true"
            )

    @property
    def info(self) -> DataInfo:
        assert self.data is not None, "call `bind_data` first"
        return self.data

    @property
    def layers(self) -> tuple[Layer, ...]:
        if isinstance(self.model, CodeReference):
            return ()
        return _build_layers(self.model, self.info.shape, len(self.info.classes))

    @property
    def parameter_count(self) -> int:
        """Zero for a custom model, whose layers are unknown until it is built."""
        return sum(layer.parameter_count for layer in self.layers)

    @property
    def steps_per_epoch(self) -> int:
        full_batch_count, remainder = divmod(self.info.train_count, self.batch_size)
        return full_batch_count + bool(remainder and not self.drop_last)

    @functools.cached_property
    def setting_id(self) -> str:
        return compute_setting_id(self)

    @functools.cached_property
    def id(self) -> str:
        return compute_trial_id(self)

    @property
    def split_spec(self) -> SplitSpec:
        return SplitSpec(self.val_fraction, self.folds, self.fold).bind_data(self.data)

    @property
    def code_references(self) -> dict[str, CodeReference]:
        """The user code that the trial runs, by config key, such as `model` or `metrics.top2`."""
        sections = {key: getattr(self, key) for key in CUSTOMIZABLE_SECTIONS}
        sections |= {f"metrics.{name}": metric for name, metric in self.metrics.items()}
        return {key: item for key, item in sections.items() if isinstance(item, CodeReference)}

    @property
    def custom_sources(self) -> dict[str, Sources]:
        """The source files of the user code that the trial runs, by `_target_`."""
        return {item.target: item.sources for item in self.code_references.values()}

    @property
    def is_extendable(self) -> bool:
        """Whether a trial with more epochs can continue from this trial's final state."""
        return self.lr_schedule.kind in ("constant", "step") and self.early_stopping.kind == "none"

    def expand_folds(self) -> list[Self]:
        """Return a trial for each fold; without cross-validation, this trial alone."""
        if not self.folds:
            return [self]
        return [
            dataclasses.replace(self, fold=index).bind_data(self.info.select_fold(index))
            for index in range(self.folds)
        ]

    def flatten_settings(self) -> dict[str, Any]:
        """Return every setting by its override key."""
        excluded_keys = {"labels", "data", "metrics"}
        if not self.folds:
            excluded_keys |= {"folds", "fold"}
        settings: dict[str, Any] = {}
        for key in (item.name for item in dataclasses.fields(self)):
            value = getattr(self, key)
            if key in excluded_keys:
                continue
            if isinstance(value, Section):
                settings[key] = self.labels.get(key, getattr(value, "kind", None))
                settings |= flatten_section(key, value)
            else:
                settings[key] = value
        for name, metric in self.metrics.items():
            settings |= flatten_section(f"metrics.{name}", metric)
        settings["optimizer.lr"] = self.lr
        if isinstance(self.model, MlpSpec):
            widths = self.model.widths
            settings["model.hidden"], settings["model.depth"] = widths, len(widths)
            settings["model.width"] = widths[0] if len(set(widths)) == 1 else None
        for key in ("normalization.mean", "normalization.std"):
            if len(set(settings[key] or ())) == 1:
                settings[key] = settings[key][0]
        return settings | {"recipe": None} | self.labels


@functools.lru_cache(maxsize=64)
def _build_layers(model: ModelSpec, shape: Shape, class_count: int) -> tuple[Layer, ...]:
    return model.build_layers(shape, class_count)
