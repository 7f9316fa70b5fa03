"""What is known of one trial."""

import dataclasses
import functools
import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from mnist_sweep.spec.codec import encode
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.state import History, Status, TrainingResult
from mnist_sweep.spec.trial import TrialSpec

Phase = Literal["grid", "search", "confirm"]


@dataclass(frozen=True)
class TrialRecord:
    """The content of `trial.json`."""

    id: str
    setting_id: str  # shared by the trials that differ only in their seed
    number: int  # in the order of planning
    phase: Phase
    config: dict[str, Any]  # the spec
    settings: dict[str, Any]  # the same, flat and under the names that users type
    parameters: int | None
    status: Status = "pending"
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    history: History = field(default_factory=list)

    @classmethod
    def create_pending(cls, spec: TrialSpec, number: int, phase: Phase) -> Self:
        config, parameters = encode(spec), spec.parameter_count or None
        return cls(
            spec.id, spec.setting_id, number, phase, config, spec.flatten_settings(), parameters
        )

    @property
    def spec(self) -> TrialSpec:
        return TrialSpec.parse(self.config)

    @functools.cached_property
    def data(self) -> DataInfo:
        return _parse_data_info(json.dumps(self.config["data"]))

    @property
    def seconds(self) -> float:
        return sum(row["seconds"] for row in self.history)

    def apply_result(self, result: TrainingResult, history: History) -> Self:
        return dataclasses.replace(
            self,
            settings=self.settings | {"engine": result.engine, "device": result.device},
            parameters=result.parameters,
            status=result.status,
            metrics=result.metrics,
            history=history,
        )


@functools.lru_cache(maxsize=128)
def _parse_data_info(text: str) -> DataInfo:
    """Cached, since thousands of records share a few data sets."""
    return DataInfo.parse(json.loads(text))
