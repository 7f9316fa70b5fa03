"""Fast, fair sweeps of small image classifiers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnist_sweep.api import compare, load_results, plot, prepare_trial, resume, sweep
    from mnist_sweep.infer.model import load_model
    from mnist_sweep.messages import UserError
    from mnist_sweep.sweeper.runtime.callbacks import Callback
    from mnist_sweep.train.loop import train_and_evaluate

__all__ = [
    "Callback",
    "UserError",
    "compare",
    "load_model",
    "load_results",
    "plot",
    "prepare_trial",
    "resume",
    "sweep",
    "train_and_evaluate",
]

# The module of each export that `api` does not define.
_MODULE_NAMES = {
    "Callback": "sweeper.runtime.callbacks",
    "UserError": "messages",
    "load_model": "infer.model",
    "train_and_evaluate": "train.loop",
}


def __getattr__(name: str) -> Any:
    """Import on first use: every Hydra program loads this package, for its sweeper plugin."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULE_NAMES.get(name, 'api')}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
