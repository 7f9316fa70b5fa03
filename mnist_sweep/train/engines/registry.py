"""The only place where an engine is chosen."""

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.base import EngineFactory
from mnist_sweep.train.engines.compiled.factory import CompiledFactory
from mnist_sweep.train.engines.graph.factory import GraphFactory
from mnist_sweep.train.engines.torch_factory import TorchFactory
from mnist_sweep.train.engines.triton.factory import TritonFactory

FACTORIES: list[EngineFactory] = [
    CompiledFactory(),
    TritonFactory(),
    GraphFactory(),
    TorchFactory(),
]


def find_factories(spec: TrialSpec, device: str) -> list[EngineFactory]:
    """Return the engines that `spec.engine` allows and that can train `spec` on `device`."""
    names = ["auto", *(factory.name for factory in FACTORIES)]
    if spec.engine not in names:
        raise UserError(f"engine={spec.engine}: {format_suggestion(spec.engine, names)}")
    allowed = [factory for factory in FACTORIES if spec.engine in ("auto", factory.name)]
    factories = [factory for factory in allowed if factory.supports(spec, device)]
    if not factories:
        raise UserError(
            f"engine={spec.engine}: cannot train this trial on device={device}; use engine=auto"
        )
    return factories


def select_factory(spec: TrialSpec, device: str) -> EngineFactory:
    factories = find_factories(spec, device)
    return min(factories, key=lambda factory: factory.estimate_seconds(spec, device))
