"""The command line: dispatches to a command, and prints an expected error as one line."""

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from mnist_sweep.commands import COMMANDS
from mnist_sweep.messages import UserError, format_suggestion, print_notice

INTERRUPTED_STATUS = 130


def main() -> NoReturn:
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.default_int_handler)
    gc.set_threshold(200_000)  # imports create many objects and no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on every core
    try:
        status = dispatch_command(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED_STATUS
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except (UserError, OSError) as error:
        print_notice(f"error: {error}")
        status = 1
    if "triton" not in sys.modules:  # its bindings would report the frozen objects as leaks
        gc.freeze()  # skips the final collection of everything that was imported
    sys.exit(status)


def dispatch_command(words: Sequence[str]) -> int:
    """Run the command that `words` name, or else a sweep, and return the exit status."""
    name = words[0] if words else "-"
    if name in COMMANDS:
        command = importlib.import_module(f"mnist_sweep.commands.{name}")
        parser = argparse.ArgumentParser(f"mnist-sweep {name}", description=COMMANDS[name])
        command.add_arguments(parser)
        return int(command.run(parser.parse_intermixed_args(words[1:])))
    if name == "help" or {"-h", "--help"} & set(words):
        from mnist_sweep.commands.usage import format_usage

        print(format_usage())
        return 0
    if name == "--version":
        from importlib.metadata import version

        print(f"mnist-sweep {version('mnist-sweep')}")
        return 0
    if "=" not in name and not name.startswith(("-", "~")):
        raise UserError(f"{name}: no such command; {format_suggestion(name, COMMANDS)}")
    from mnist_sweep.commands import sweep

    return sweep.run(words)
