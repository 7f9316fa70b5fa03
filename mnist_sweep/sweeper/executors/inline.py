"""A pool whose one worker is this process, as in a launcher's job."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors.base import execute_task


class InlinePool:
    size = 1

    def submit[T](
        self, worker_index: int, function: Callable[..., T], *arguments: Any
    ) -> Future[T]:
        future = Future[T]()
        succeeded, result = execute_task(function, *arguments)
        if succeeded:
            future.set_result(result)
        else:
            future.set_exception(result)
        return future

    def wait_for_worker(self, worker_index: int) -> None:
        return None

    def share_data(self, spec: TrialSpec) -> None:
        return None

    def shutdown(self) -> None:
        pass
