"""The real command as a process that a test can pause and stop.

Run as a script, this is the command with a driver that pauses after its first trial has ended,
until the file `continue` exists. So no test depends on training being slow.
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil

from mnist_sweep.store.sweep_store import SweepStore


@contextlib.contextmanager
def start_command(directory, *arguments, program=("-m", "mnist_sweep"), **options):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *program, *arguments]
    with psutil.Popen(command, cwd=directory, **pipes, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@contextlib.contextmanager
def start_paused_command(directory, *arguments):
    with start_command(directory, *arguments, program=("-P", __file__)) as process:
        wait_until(lambda: (directory / "paused").exists() or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        yield process


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def count_ended_trials(root):
    return sum(record.status != "pending" for record in SweepStore(root).load_records())


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def load_numbers(root, records=None):
    """Return all that a sweep has computed, down to the bytes of its weights."""
    store = SweepStore(root)
    return {
        record.id: (
            record.status,
            record.metrics,
            [row | {"seconds": 0} for row in record.history],
            {name: weight.tobytes() for name, weight in store.load_weights(record.id).items()},
        )
        for record in records or store.load_records()
    }


def pause_driver(display, record):
    Path("paused").touch()
    wait_until(Path("continue").exists)


if __name__ == "__main__":
    from mnist_sweep.cli import main
    from mnist_sweep.sweeper.runtime.progress import ProgressLog

    ProgressLog.on_trial_end = pause_driver
    main()
