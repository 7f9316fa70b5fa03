"""A training step or an evaluation pass, as a list of calls with fixed arguments.

A program is a sequence of stages. A stage's tasks are independent, so threads may share them, and
a task's calls run in order. The division into tasks depends on the shapes alone, so the results do
not depend on the number of threads.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from mnist_sweep.train.engines.compiled.jit.cache import Kernel, load_kernels
from mnist_sweep.train.engines.compiled.jit.call import KernelCall, Signature
from mnist_sweep.train.engines.compiled.strategy import MAX_TASKS
from mnist_sweep.train.engines.compiled.tensor import Tensor
from mnist_sweep.train.engines.compiled.threads import Function, ThreadTeam

CHUNK_IMAGES = 8  # their feature maps stay in the cache from one layer to the next

Task = list[KernelCall | Function]


def split_range(count: int, part_count: int, multiple: int = 1) -> list[slice]:
    """Divide `range(count)` into at most `part_count` slices that start at multiples."""
    size = -(-count // (max(part_count, 1) * multiple)) * multiple
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def count_chunks(batch_size: int, tensor: Tensor) -> int:
    """Return an upper bound on the chunks of `Program.split_batch`."""
    return 1 if len(tensor.shape) == 1 else min(-(-batch_size // CHUNK_IMAGES), MAX_TASKS)


class Program:
    """Operations add their calls in order; `link_programs` then makes the program runnable."""

    def __init__(self, batch_size: int, *, is_training: bool) -> None:
        self.batch_size, self.is_training = batch_size, is_training
        self.prologue: list[Task] = []  # a stage that runs first
        self.epilogue: list[Task] = []  # a stage that runs last
        self._stages: list[list[Task]] = []
        self._chunks: list[slice] = []  # of the last stage, if it is divided by images
        self._functions: list[Function] = []

    def add_stage(self, tasks: Iterable[Task]) -> None:
        self._stages.append(list(tasks))
        self._chunks = []

    def add_calls(self, *calls: KernelCall | Function) -> None:
        self.add_stage([list(calls)])

    def split_batch(self, tensor: Tensor) -> list[tuple[slice, Task]]:
        """Return each chunk of the batch's images, and the task to which to append its calls."""
        chunks = split_range(self.batch_size, count_chunks(self.batch_size, tensor))
        if chunks != self._chunks:
            self.add_stage([] for _ in chunks)
            self._chunks = chunks
        return list(zip(chunks, self._stages[-1], strict=True))

    def flush_epilogue(self) -> None:
        self.add_stage(self.epilogue)
        self.epilogue = []

    def list_stages(self) -> list[list[Task]]:
        return [self.prologue, *self._stages, self.epilogue]

    def link(self, kernels: Mapping[Signature, Kernel], threads: ThreadTeam) -> None:
        def link_call(call: KernelCall | Function) -> Function:
            if isinstance(call, KernelCall):
                return partial(kernels[call.signature], call.packed_arguments)
            return call

        for stage in self.list_stages():
            tasks = [[link_call(call) for call in task] for task in stage]
            if threads.size > 1 and len(tasks) > 1:
                self._functions.append(partial(threads.run_tasks, tasks))
            else:
                self._functions.extend(itertools.chain.from_iterable(tasks))

    def run(self) -> None:
        for function in self._functions:
            function()


def link_programs(programs: Sequence[Program], threads: ThreadTeam) -> None:
    """Make `programs` runnable, after compiling the kernels that are not cached."""
    tasks = [task for program in programs for stage in program.list_stages() for task in stage]
    calls = [call for task in tasks for call in task if isinstance(call, KernelCall)]
    kernels = load_kernels(call.signature for call in calls)
    for program in programs:
        program.link(kernels, threads)
