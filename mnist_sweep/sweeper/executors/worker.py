"""A local worker process: reads tasks from standard input, and replies on standard output."""

import contextlib
import gc
import importlib
import os
import pickle
import signal
import sys
import threading
import time
from typing import IO, Any

import psutil

from mnist_sweep.sweeper.executors.base import execute_task

DRIVER_POLL_SECONDS = 0.2


def send_message(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def serve_tasks(driver_pid: int, preloaded_modules: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C reaches the workers too
    tasks, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # user code must not read the tasks,
    os.dup2(2, 1)  # nor print into the replies
    threading.Thread(target=_exit_with_driver, args=[driver_pid], daemon=True).start()
    gc.disable()  # imports create many objects and no garbage
    for module in preloaded_modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(tasks)
            send_message(execute_task(function, *arguments), replies)
    os._exit(1)


def _exit_with_driver(driver_pid: int) -> None:
    """Poll the driver: on Windows, a thread that blocks on the pipe would hang OpenBLAS's load."""
    with contextlib.suppress(psutil.NoSuchProcess):
        driver = psutil.Process(driver_pid)
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(DRIVER_POLL_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    serve_tasks(int(sys.argv[1]), sys.argv[2:])
