"""The keys under `hydra.sweeper`."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from mnist_sweep.messages import UserError
from mnist_sweep.spec.fields import NonNegative, Positive, Range, Section

MAX_TRIALS = 100_000  # of a grid, and the candidates of a search


@dataclass(frozen=True)
class TableOptions(Section):
    """The layout of the table that is printed when the sweep ends."""

    prefix: ClassVar[str] = "hydra.sweeper.table."
    metric: str | None = None
    pivot: tuple[str, ...] | None = None
    side_by_side: tuple[tuple[str, ...], ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pivot and len(self.pivot) != 2:
            raise UserError(f"{self.prefix}pivot: takes two keys, as in [model.depth,model.width]")
        if any(len(row) != 2 for row in self.side_by_side or ()):
            raise UserError(f"{self.prefix}side_by_side: each row takes two entries")


@dataclass(frozen=True)
class ExecutorConfig(Section):
    """Where trials run. It is specific to the machine, so it is not stored with the sweep."""

    prefix: ClassVar[str] = "hydra.sweeper."
    n_jobs: Annotated[int, Range(1, 4096)] | None = None
    kind: Literal["local", "ray"] = "local"
    address: str = "auto"
    gpus_per_trial: NonNegative = 0
    storage: str | None = field(default=None, repr=False)  # may hold a password
    study_name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.address in ("local", ""):  # Ray would start a head node, which calls outside hosts
            raise UserError(
                f"{self.prefix}executor.address={self.address}: give a running cluster's "
                "host:port; for this machine alone, leave the executor out"
            )


@dataclass(frozen=True)
class SweeperOptions(Section):
    prefix: ClassVar[str] = "hydra.sweeper."
    metric: tuple[str, ...] = ("val_acc",)
    direction: tuple[Literal["minimize", "maximize"], ...] | None = None
    max_failure_rate: Annotated[float, Range(0, 1)] | None = None
    n_trials: Annotated[int, Range(1, MAX_TRIALS)] | None = None
    timeout: Positive | None = None  # seconds
    compare: tuple[str, ...] = ()  # each combination of these keys' values gets its own study
    confirm_seeds: Annotated[int, Range(0, 1000)] | Literal["auto"] = 3
    initial: tuple[dict[str, Any], ...] = ()  # the first candidates; absent keys are sampled
    auto_seeds: bool = False  # set by `seed=auto`
    min_difference: Positive = 0.005  # for `seed=auto` and `confirm_seeds=auto`
    max_seeds: Annotated[int, Range(2, 1000)] = 20
    sampler: dict[str, Any] = field(default_factory=dict)
    pruner: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "compare", self.compare or ())  # null in YAML and in format 1
        super().__post_init__()

    @property
    def ranking_metric(self) -> str:
        """The validation metric that ranks and prunes."""
        return next(metric for metric in self.metric if metric.startswith("val_"))
