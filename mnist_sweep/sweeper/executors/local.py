"""Worker processes on this machine."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import loky

from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors import worker
from mnist_sweep.sweeper.executors.base import WorkerDiedError

# A worker's thread needs the interpreter lock to pass on each task, and the default would make it
# wait 5 ms for a busy driver.
SWITCH_INTERVAL_SECONDS = 1e-4

WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "passive",  # on a busy machine, idle threads must not hold the cores
    # glibc would release a CNN's activations after each step, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


class LocalPool:
    def __init__(
        self,
        size: int,
        preloaded_modules: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Workers import `preloaded_modules` when they start, with `environment` added to ours."""
        self.size = size
        self._preloaded_modules = preloaded_modules
        self._environment = {
            **os.environ,
            **WORKER_ENVIRONMENT,
            # threadpoolctl cannot limit Apple's Accelerate.
            "VECLIB_MAXIMUM_THREADS": str(max(loky.cpu_count() // size, 1)),
            "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
            **(environment or {}),
        }
        self._workers: dict[int, _WorkerProcess] = {}
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)

    def start_workers(self, count: int) -> None:
        """Start workers now, so that their imports overlap with the driver's checks."""
        for worker_index in range(count):
            self._get_worker(worker_index)

    def resize(self, size: int) -> None:
        self.size = size
        self._stop_workers([index for index in self._workers if index >= size])

    def submit[T](
        self, worker_index: int, function: Callable[..., T], *arguments: Any
    ) -> Future[T]:
        process = self._get_worker(worker_index)
        return process.thread.submit(process.run_task, function, arguments)

    def wait_for_worker(self, worker_index: int) -> None:
        return None

    def share_data(self, spec: TrialSpec) -> None:
        return None

    def shutdown(self) -> None:
        self._stop_workers(list(self._workers))
        sys.setswitchinterval(self._switch_interval)

    def _get_worker(self, worker_index: int) -> "_WorkerProcess":
        if worker_index not in self._workers:
            command = [sys.executable, "-P", "-m", worker.__name__, str(os.getpid())]
            environment = self._environment | {"MNIST_SWEEP_WORKER": str(worker_index)}
            self._workers[worker_index] = _WorkerProcess(
                [*command, *self._preloaded_modules], environment
            )
        return self._workers[worker_index]

    def _stop_workers(self, worker_indices: Sequence[int]) -> None:
        processes = [self._workers.pop(index) for index in worker_indices]
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


class _WorkerProcess:
    """A process on two pipes, and the thread that passes it one task after another."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._command, self._environment = command, environment
        self._process = self._spawn_process()
        self._is_killed = False
        self._spawn_lock = threading.Lock()
        self.thread = ThreadPoolExecutor(1)

    def run_task(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with self._spawn_lock:
            if self._process.poll() is not None and not self._is_killed:
                self._reap_process()
                self._process = self._spawn_process()
        assert self._process.stdin and self._process.stdout
        try:
            worker.send_message((function, arguments), self._process.stdin)
            succeeded, result = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerDiedError(_format_exit_status(self._reap_process())) from None
        if not succeeded:
            raise result
        return result

    def kill(self) -> None:
        self.thread.shutdown(wait=False, cancel_futures=True)
        with self._spawn_lock:
            self._is_killed = True
            self._process.kill()

    def join(self) -> None:
        self.thread.shutdown()
        self._reap_process()

    def _spawn_process(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            process_group=0 if os.name == "posix" else None,  # only the driver handles Ctrl-C
        )

    def _reap_process(self) -> int:
        with contextlib.suppress(OSError), self._process:  # closes its pipes, and waits for it
            pass
        return self._process.returncode


def _format_exit_status(status: int) -> str:
    if status == -9:
        return "the worker was killed, most likely for lack of memory"
    if status < 0:
        return f"the worker was terminated by signal {-status} ({signal.strsignal(-status)})"
    return f"the worker exited with status {status}"
