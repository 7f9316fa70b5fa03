"""Times the commands that read a finished sweep."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from benchmarks.measure import (
    OURS,
    Effort,
    create_scratch_directory,
    format_spread,
    print_table,
    run_python,
)
from mnist_sweep.data.published import read_sample
from mnist_sweep.store.files import write_json
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore

GRID = ("optimizer=adam,sgd", "lr=0.001,0.002,0.005,0.01,0.02", "model.width=32,128", "seed=0,1")


def run(effort: Effort) -> None:
    print_table(
        "Reading a sweep of 20 settings", ("command", "input", "time"), _measure_commands(effort)
    )


def _measure_commands(effort: Effort) -> Iterator[tuple[str, str, str]]:
    small, medium, large = (40, 60, 80) if effort.small else (100, 1000, 10_000)
    with create_scratch_directory() as directory:
        run_python(directory, *OURS, "-m", "dataset=mnist_5k", *GRID, "name=x")
        store = SweepStore.open(directory / "multirun/x")
        image_names = _save_images(directory, medium)

        def measure(description: str, command: str, *arguments: object) -> tuple[str, str, str]:
            runs = [
                run_python(directory, *OURS, command, store.root, *arguments)
                for _ in range(effort.repeats)
            ]
            return f"`{command}`", description, format_spread((run.seconds for run in runs), " s")

        yield measure("1 image", "predict", image_names[0])
        yield measure(f"{medium:,} images", "predict", *image_names, "--format=csv")
        yield measure("1 test image", "inspect", "--index=0", "-o", "inspected")
        yield measure("the best trial", "export", "-o", "model.onnx")
        sizes = {small: ["compare"], medium: ["plot", "report"], large: ["compare"]}
        for trial_count, commands in sizes.items():
            add_trial_copies(store, trial_count)
            yield from (measure(f"{trial_count:,} trials", command) for command in commands)


def _save_images(directory: Path, count: int) -> list[str]:
    """Save dark digits on white that are larger than the network's input, as scans are."""
    names = [f"{number}.png" for number in range(count)]
    for name, image in zip(names, read_sample().images[::4], strict=False):
        Image.fromarray(255 - image[0]).resize((112, 112)).save(directory / name)
    return names


def add_trial_copies(store: SweepStore, trial_count: int) -> None:
    """Copy the real trials to further seeds until there are `trial_count`."""
    records = store.load_records()
    originals = [record for record in records if record.config["seed"] == 0]
    numbers = range(len(records), trial_count)
    for number, original in zip(numbers, itertools.cycle(originals), strict=False):
        seed = number // len(originals)
        spec = dataclasses.replace(original.spec, seed=seed)
        results = {key: getattr(original, key) for key in ("status", "metrics", "history")}
        copy = dataclasses.replace(
            TrialRecord.create_pending(spec, number, "grid"),
            settings=original.settings | {"seed": seed},
            **results,
        )
        directory = store.get_trial_directory(copy.id)
        directory.mkdir()
        write_json(directory / "trial.json", copy, durable=False)
        for path in store.get_trial_directory(original.id).glob("*.safetensors"):
            (directory / path.name).hardlink_to(path)
