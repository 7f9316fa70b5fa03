"""Captures CUDA graphs, and replays them on several streams at once."""

import collections
import contextlib
import gc
from collections.abc import Callable, Iterator

import torch

Launches = Iterator[None]  # a generator that enqueues some work between its yields


def capture_graph(launch: Callable[[], None]) -> torch.cuda.CUDAGraph:
    """Record what `launch` enqueues on the current stream, which is not the default stream.

    `torch.cuda.graph` would also synchronize the device and empty the allocator's cache.
    """
    graph = torch.cuda.CUDAGraph()
    with contextlib.ExitStack() as stack:
        if gc.isenabled():  # collecting an unreachable graph would invalidate the capture
            gc.disable()
            stack.callback(gc.enable)
        graph.capture_begin(capture_error_mode="thread_local")
        stack.callback(graph.capture_end)
        launch()
    return graph


def run_concurrently(launches_by_stream: list[tuple[torch.cuda.Stream, Launches]]) -> None:
    """Advance the generators in turn, so that one stream's full queue does not starve the others.

    The work is ordered after the current stream's earlier work, and before its later work.
    """
    main_stream = torch.cuda.current_stream()
    for stream, _ in launches_by_stream:
        stream.wait_stream(main_stream)
    queue = collections.deque(launches_by_stream)
    try:
        while queue:
            stream, launches = queue.popleft()
            torch.cuda.set_stream(stream)
            with contextlib.suppress(StopIteration):
                next(launches)
                queue.append((stream, launches))
    finally:
        torch.cuda.set_stream(main_stream)
        for stream, _ in launches_by_stream:
            main_stream.wait_stream(stream)


@contextlib.contextmanager
def use_device(device: str) -> Iterator[None]:
    """Make `device` current, and report that it is full as `MemoryError`."""
    try:
        with torch.cuda.device(device) if device.startswith("cuda") else contextlib.nullcontext():
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(f"device={device}: {error}") from None
