"""Shares a stage's tasks among threads."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

Function = Callable[[], object]


class ThreadTeam:
    """Runs tasks on the calling thread, and on those of `size - 1` others that get a core in time.

    No thread spins, and none is waited for unless it has begun a task, so a busy machine costs
    little more than it would with one thread.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size)  # starts its threads on demand

    def run_tasks(self, tasks: Sequence[Sequence[Function]]) -> None:
        queue = deque(tasks)
        helper_count = min(self.size, len(tasks)) - 1
        futures = [self._pool.submit(_drain_queue, queue) for _ in range(helper_count)]
        _drain_queue(queue)
        for future in futures:
            if not future.cancel():
                future.result()


def _drain_queue(queue: deque[Sequence[Function]]) -> None:
    with np.errstate(all="ignore"):  # each thread has its own setting
        while True:
            try:
                task = queue.popleft()
            except IndexError:
                return
            for function in task:
                function()
