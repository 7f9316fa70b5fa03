"""The registry of metrics: for each name, its direction, its display format and its score."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec import scores

Direction = Literal["maximize", "minimize"]

SPLIT_LABELS = {"val": "validation", "test": "test", "train": "training"}


@dataclass(frozen=True)
class MetricSpec:
    name: str
    label: str  # for sentences and axes
    direction: Direction
    unit: str = ""  # of the displayed value
    display_scale: int = 1  # the displayed value divided by the stored one
    digits: int = 4  # displayed after the decimal point; 0 for a count
    split: str | None = None  # a key of `SPLIT_LABELS`; None for a cost
    score_images: Callable[[scores.Predictions], NDArray[Any]] | None = None
    image_step: float = 0  # one more correct image changes it by this, divided by the image count
    is_cost: bool = False  # a search may trade it against a validation metric
    is_derived: bool = False  # computed from another metric on reading, and not stored
    is_custom: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes a higher value better."""
        return 1 if self.direction == "maximize" else -1

    @property
    def is_objective(self) -> bool:
        """Whether it is valid as `hydra.sweeper.metric`."""
        return (self.split == "val" and not self.is_derived) or self.is_cost

    @property
    def test_name(self) -> str:
        """The name of the same score on the test set."""
        return "test" + self.name.removeprefix(self.split or "")


_METRICS: dict[str, MetricSpec] = {}


def register_metric(metric: MetricSpec, splits: tuple[str, ...] = ()) -> None:
    """Register `metric` as `<split>_<name>` for each of `splits`; without any, as its own name."""
    if not splits:
        _METRICS[metric.name] = metric
    for split in splits:
        name, label = f"{split}_{metric.name}", f"{SPLIT_LABELS[split]} {metric.label}"
        _METRICS[name] = dataclasses.replace(metric, name=name, label=label, split=split)


def register_custom_metric(name: str, config: Mapping[str, Any]) -> None:
    """Register `val_<name>` and `test_<name>` for `config`, the value of `metrics.<name>`."""
    existing_metrics = filter(None, (_METRICS.get(f"{split}_{name}") for split in SPLIT_LABELS))
    if any(not metric.is_custom for metric in existing_metrics):
        raise UserError(f"metrics.{name}: a built-in metric has this name; choose another")
    direction = config.get("direction", "maximize")
    register_metric(MetricSpec(name, name, direction, is_custom=True), ("val", "test"))


def get_metric(name: str) -> MetricSpec:
    if name not in _METRICS:
        raise UserError(f"{name} is not a metric; {format_suggestion(name, _METRICS)}")
    return _METRICS[name]


def list_metrics() -> list[MetricSpec]:
    return list(_METRICS.values())


def _create_percent_metric(name: str, label: str, **fields: Any) -> MetricSpec:
    return MetricSpec(name, label, "maximize", "%", 100, digits=2, image_step=1, **fields)


register_metric(
    _create_percent_metric("acc", "accuracy", score_images=scores.score_accuracy),
    ("val", "test", "train"),
)
register_metric(
    MetricSpec("loss", "loss", "minimize", score_images=scores.score_loss),
    ("val", "test", "train"),
)
register_metric(
    _create_percent_metric(
        "balanced_acc", "balanced accuracy", score_images=scores.score_balanced_accuracy
    ),
    ("val", "test"),
)
register_metric(
    _create_percent_metric("macro_f1", "macro-F1", score_images=scores.score_macro_f1),
    ("val", "test"),
)
register_metric(
    MetricSpec(
        "error_pct",
        "error",
        "minimize",
        "%",
        digits=2,
        score_images=scores.score_error_percent,
        image_step=100,
        is_derived=True,
    ),
    ("val", "test"),
)
register_metric(MetricSpec("parameters", "parameters", "minimize", digits=0, is_cost=True))
register_metric(MetricSpec("seconds", "training time", "minimize", "s", digits=2, is_cost=True))
register_metric(MetricSpec("epochs_run", "epochs", "minimize", digits=0))
register_metric(MetricSpec("best_epoch", "best epoch", "minimize", digits=0))
