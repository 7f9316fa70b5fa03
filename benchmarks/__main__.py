"""Runs the benchmarks, and prints Markdown."""

import argparse
import importlib

from benchmarks import comparisons
from benchmarks.measure import OURS, Effort, create_scratch_directory, describe_machine, run_python

DEFAULT_PARTS = ("peers", "overheads", "serving", "reading", "loading", "engines")
OPTIONAL_PARTS = ("gpu", "handwriting", "intervals", "pruners")


def main() -> None:
    rows = [f"peers.{name}" for name in comparisons.ROWS]
    known = [*DEFAULT_PARTS, *rows, *OPTIONAL_PARTS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}")
    parser.add_argument("--repeats", type=int, default=2, help="of each timing (default: 2)")
    parser.add_argument("--small", action="store_true", help="only check that the parts run")
    parser.epilog = f"Default: {', '.join(DEFAULT_PARTS)}. They need MNIST and the `bench` extra."
    arguments = parser.parse_args()
    names, effort = arguments.names or DEFAULT_PARTS, Effort(arguments.repeats, arguments.small)
    if not set(names) <= set(known) or effort.repeats < 1:
        parser.error(f"choose from {', '.join(known)}, with 1 or more repeats")

    print(f"{describe_machine()}.\n")
    print(f"Timings are medians, with their range (--repeats {effort.repeats}).")
    with (
        create_scratch_directory() as directory
    ):  # fetches MNIST and compiles the kernels before any timing
        run_python(directory, *OURS, "dataset=mnist", "model=mlp", "epochs=1")
    if chosen := [row for row in comparisons.ROWS if {"peers", f"peers.{row}"} & set(names)]:
        comparisons.run(effort, chosen)
    for name in names:
        if not name.startswith("peers"):
            importlib.import_module(f"benchmarks.{name}").run(effort)


if __name__ == "__main__":
    main()
