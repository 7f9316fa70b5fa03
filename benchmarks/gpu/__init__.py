"""Epochs and whole commands on an NVIDIA GPU, each beside its peer."""

import json
import subprocess
from statistics import median

from benchmarks.measure import (
    OURS,
    create_scratch_directory,
    format_spread,
    print_table,
    run_python,
)
from mnist_sweep.data.published import get_data_directory
from mnist_sweep.train.cuda_driver import list_capabilities

PRECISIONS = ("float32", "tf32")
ENGINES = {"mlp": "triton", "cnn": "graph"}
# By model: the learning rates, the seed count, and how many of those trials the peer trains.
GRIDS = {
    "mlp": ([round(2e-4 * 1.25**index, 6) for index in range(16)], 16, 4),
    "cnn": ([3e-4, 1e-3, 2e-3, 3e-3], 4, 4),
}


def run(effort):
    if not list_capabilities():
        print("\nThe gpu part needs an NVIDIA GPU, and a build of PyTorch for CUDA.")
        return
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    print(f"\nGPU and driver: {subprocess.check_output(query, text=True).splitlines()[0]}.")
    print_table(
        "One epoch of a group of 784-128-64-10 networks",
        ["trials", "precision", "`engine=triton`", "JAX, `vmap` over `scan`", "ratio"],
        compare_epochs(effort),
    )
    print_table(
        "Whole commands of 5 epochs",
        ["grid", "`device=cuda`", "eager PyTorch on stock Hydra", "ratio"],
        (compare_commands(effort, model) for model in GRIDS),
    )


def compare_epochs(effort):
    trial_count = 2 if effort.small else 256
    ours, peer = (
        time_epochs(module, trial_count, effort.repeats) for module in ("epochs", "jax_vmap")
    )
    for precision in PRECISIONS:
        cells = [format_spread(durations[precision], " s", 3) for durations in (ours, peer)]
        ratio = median(peer[precision]) / median(ours[precision])
        yield trial_count, precision, *cells, f"{ratio:.1f}x"


def time_epochs(module, trial_count, repeat_count):
    """Return the seconds of each epoch by precision. JAX and torch each need their own process."""
    with create_scratch_directory() as directory:
        arguments = f"benchmarks.gpu.{module}", trial_count, repeat_count, "seconds.json"
        run_python(directory, "-m", *arguments)
        return json.loads((directory / "seconds.json").read_text())


def compare_commands(effort, model):
    learning_rates, seed_count, peer_trial_count = GRIDS[model]
    if effort.small:
        learning_rates, seed_count, peer_trial_count = learning_rates[:1], 2, 2
    common = f"model={model}", "device=cuda", f"epochs={1 if effort.small else 5}"
    grid = f"lr={','.join(map(str, learning_rates))}", f"seed=range({seed_count})"
    ours = [*OURS, "-m", "dataset=mnist", f"engine={ENGINES[model]}", *common]
    peer = ["-m", "benchmarks.peers.stock", "-m", f"root={get_data_directory()}", *common]
    time_command(*ours, "epochs=1")  # fills Triton's cache, as a user's first command does
    durations = [time_command(*ours, *grid) for _ in range(effort.repeats)]

    # The peer trains one trial after another, so its time is linear in their number.
    trial_count = len(learning_rates) * seed_count
    first_seconds = time_command(*peer, "seed=0")
    added_seconds = time_command(*peer, f"seed=range({peer_trial_count})") - first_seconds
    peer_seconds = first_seconds + added_seconds * (trial_count - 1) / (peer_trial_count - 1)
    return (
        f"{trial_count} trials of `model={model}`",
        format_spread(durations, " s", 1),
        f"{peer_seconds:.0f} s, extrapolated from 1 and {peer_trial_count} trials",
        f"{peer_seconds / median(durations):.1f}x",
    )


def time_command(*arguments):
    with create_scratch_directory() as directory:
        return run_python(directory, *arguments).seconds
