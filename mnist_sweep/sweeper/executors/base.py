"""The interface of a worker pool."""

import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from mnist_sweep.messages import UserError
from mnist_sweep.spec.trial import TrialSpec


class WorkerPool(Protocol):
    """Workers that keep state between tasks. Each starts on first use, and again after it dies."""

    size: int

    def submit[T](
        self, worker_index: int, function: Callable[..., T], *arguments: Any
    ) -> Future[T]:
        """Queue `function(*arguments)` on one worker, which runs its tasks in order.

        The future raises what `execute_task` reports, `WorkerDiedError` or `WorkerLostError`.
        """

    def wait_for_worker(self, worker_index: int) -> Future[Any] | None:
        """Return a future that is done once the worker has a host; None if it has one now."""

    def share_data(self, spec: TrialSpec) -> Any:
        """Return a task argument for the trial's data; None if workers read it from disk."""

    def shutdown(self) -> None:
        """Stop every worker at once. What they have not reported can be computed again."""


class WorkerDiedError(Exception):
    """The worker's process exited during a task, possibly because of that task."""


class WorkerLostError(Exception):
    """The worker's host is gone. The task should run again elsewhere."""


def execute_task(function: Callable[..., Any], *arguments: Any) -> tuple[bool, Any]:
    """Return True and the function's result, or False and an error that is safe to unpickle."""
    try:
        return True, function(*arguments)
    except (Exception, SystemExit) as error:
        return False, convert_error(error)


def convert_error(error: BaseException) -> Exception:
    """Keep only text: unpickling `error` itself could import torch or user code in the driver."""
    if isinstance(error, UserError):
        return UserError(str(error))
    converted = RuntimeError(f"{type(error).__name__}: {error}")
    converted.add_note("".join(traceback.format_exception(error)))
    return converted
