"""The optimizers' hyperparameters.

To add an optimizer, write its adapter in `train/optimizers/`, and register its spec here.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from mnist_sweep.spec.code import CUSTOM_KIND, CodeReference
from mnist_sweep.spec.fields import Fraction, NonNegative, Positive, Range, Section

Epsilon = Annotated[float, Range(1e-30)]


@dataclass(frozen=True, kw_only=True)
class OptimizerSpec(Section):
    prefix: ClassVar[str] = "optimizer."
    adapter: ClassVar[str]  # `module:Class`, relative to `mnist_sweep.train.optimizers`
    kind: str
    lr: Positive  # the default of the trial's `lr`, which is what training uses

    @property
    def moment_count(self) -> int:
        """The number of running averages that the optimizer keeps for each parameter."""
        return 2


@dataclass(frozen=True, kw_only=True)
class SgdSpec(OptimizerSpec):
    adapter: ClassVar[str] = "sgd:Sgd"
    format_1_keys: ClassVar[tuple[str, ...]] = ("weight_decay", "momentum", "nesterov")
    kind: str = "sgd"
    weight_decay: NonNegative = 0.0
    momentum: Fraction = 0.0
    nesterov: bool = False

    @property
    def moment_count(self) -> int:
        return 1 if self.momentum else 0


@dataclass(frozen=True, kw_only=True)
class AdamSpec(OptimizerSpec):
    adapter: ClassVar[str] = "adam:Adam"
    format_1_keys: ClassVar[tuple[str, ...]] = ("weight_decay",)
    kind: Literal["adam", "adamw"] = "adam"
    weight_decay: NonNegative = 0.0
    beta1: Fraction
    beta2: Fraction
    eps: Epsilon


@dataclass(frozen=True, kw_only=True)
class RmspropSpec(OptimizerSpec):
    adapter: ClassVar[str] = "rmsprop:Rmsprop"
    kind: str = "rmsprop"
    weight_decay: NonNegative = 0.0
    alpha: Fraction
    momentum: Fraction = 0.0
    eps: Epsilon

    @property
    def moment_count(self) -> int:
        return 2 if self.momentum else 1


@dataclass(frozen=True, kw_only=True)
class MuonSpec(OptimizerSpec):
    adapter: ClassVar[str] = "muon:Muon"
    kind: str = "muon"
    weight_decay: NonNegative = 0.0
    momentum: Fraction
    ns_steps: Annotated[int, Range(1, 99)]

    @property
    def moment_count(self) -> int:
        return 1


@dataclass(frozen=True, kw_only=True)
class CustomOptimizerSpec(OptimizerSpec, CodeReference):
    """A `torch.optim.Optimizer`, or a function that returns one."""

    adapter: ClassVar[str] = "custom:CustomOptimizer"
    reserved_keys: ClassVar[tuple[str, ...]] = ("lr",)
    kind: str = CUSTOM_KIND


OPTIMIZER_KINDS: dict[str, type[Section]] = {
    "sgd": SgdSpec,
    "adam": AdamSpec,
    "adamw": AdamSpec,
    "rmsprop": RmspropSpec,
    "muon": MuonSpec,
    CUSTOM_KIND: CustomOptimizerSpec,
}
