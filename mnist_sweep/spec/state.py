"""What training produces. Engines, workers and the store exchange these."""

from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
History = list[dict[str, float]]  # a row for each finished epoch
Status = Literal["complete", "pruned", "diverged", "failed", "pending"]


@dataclass(frozen=True)
class TrainingState:
    """Everything needed to continue training, with any engine and on any device."""

    weights: Arrays  # by `state_dict` key, in PyTorch's layout
    optimizer_state: Arrays = field(default_factory=dict)  # no key is also in `weights`
    history: History = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)  # state that is no array, as JSON values

    @property
    def epoch(self) -> int:
        return len(self.history)


@dataclass(frozen=True)
class TrainingResult:
    status: Status  # `pending` until the last epoch
    metrics: dict[str, float]
    parameters: int
    engine: str
    device: str
    # Of a complete trial with held-out images:
    mistakes: Arrays = field(default_factory=dict)  # confusion counts and the worst errors
    predictions: Arrays = field(default_factory=dict)  # per-image values, as `<split>_<name>`
