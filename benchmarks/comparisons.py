"""Whole commands, ours against a peer's, for the same network, epochs and batch size."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import mnist_sweep
from benchmarks.measure import (
    CORES,
    OURS,
    Effort,
    create_scratch_directory,
    format_spread,
    print_table,
    run_python,
)
from mnist_sweep.data.published import get_data_directory


@dataclass(frozen=True)
class Comparison:
    workload: str
    peer: str
    epochs: int
    overrides: tuple[str, ...]
    peer_arguments: tuple[str, ...]  # a module of `benchmarks.peers`, and its arguments
    is_search: bool = False


class Measurement(NamedTuple):
    seconds: float
    test_acc: float  # the mean of a grid's trials, or that of a search's winner


MLP = "model.hidden=[128,64]"
MLP_GRID = ("lr=3e-4,1e-3,2e-3,3e-3", "seed=0,1,2,3")
CNN_GRID = "lr=1e-3,3e-3"
SEARCH = ("optimizer=sgd", "lr=tag(log,interval(1e-4,1))", "hydra.sweeper.n_trials=40")
STOCK = ("stock", "-m", "hydra/launcher=joblib", f"hydra.launcher.n_jobs={CORES}")
OPTUNA = (
    "hydra/sweeper=optuna",
    "hydra.sweeper.direction=maximize",
    "hydra.sweeper.sampler.seed=0",
    f"hydra.sweeper.n_jobs={CORES}",
)
JAX_PEER, STOCK_PEER = "JAX, a process per core", "PyTorch on stock Hydra + joblib"

ROWS = {
    "jax": Comparison("16-trial MLP grid", JAX_PEER, 5, (MLP, *MLP_GRID), ("jax_grid", *MLP_GRID)),
    "jax_dropout": Comparison(
        "the same, with dropout and tanh",
        JAX_PEER,
        5,
        (MLP, *MLP_GRID, "model.dropout=0.2", "model.activation=tanh"),
        ("jax_grid", *MLP_GRID, "dropout=0.2", "activation=tanh"),
    ),
    "grid": Comparison("16-trial MLP grid", STOCK_PEER, 5, (MLP, *MLP_GRID), (*STOCK, *MLP_GRID)),
    "tutorial": Comparison(
        "`-m optimizer=adam,sgd`", "tutorial loop", 5, ("optimizer=adam,sgd",), ("tutorial",)
    ),
    **{
        model: Comparison(
            f"2-trial `model={model}` grid",
            STOCK_PEER,
            2,
            (f"model={model}", CNN_GRID),
            (*STOCK, f"model={model}", CNN_GRID),
        )
        for model in ("cnn", "lenet")
    },
    "jax_cnn": Comparison(
        "2-trial `model=cnn` grid",
        JAX_PEER,
        1,
        ("model=cnn", CNN_GRID),
        ("jax_grid", "model=cnn", CNN_GRID),
    ),
    "search": Comparison(
        "40-trial search",
        "stock Optuna sweeper + joblib",
        5,
        (MLP, *SEARCH, "optimizer.momentum=interval(0,0.99)"),
        (*STOCK, *OPTUNA, *SEARCH, "momentum=interval(0,0.99)"),
        is_search=True,
    ),
}
SMALL_REPLACEMENTS = {
    MLP_GRID[0]: "lr=1e-3",
    MLP_GRID[1]: "seed=0,1",
    SEARCH[2]: "hydra.sweeper.n_trials=2",
}


def run(effort: Effort, names: list[str]) -> None:
    print_table(
        "Whole commands on MNIST, against peers",
        (
            *("workload", "epochs", "peer", "peer's time", "our time", "ratio"),
            *("peer's test accuracy", "our test accuracy"),
        ),
        (_measure_row(ROWS[name], effort) for name in names),
    )


def _measure_row(row: Comparison, effort: Effort) -> tuple[object, ...]:
    epochs = 1 if effort.small else row.epochs
    replacements = SMALL_REPLACEMENTS if effort.small else {}
    overrides, peer_arguments = (
        [*(replacements.get(argument, argument) for argument in arguments), f"epochs={epochs}"]
        for arguments in (row.overrides, row.peer_arguments)
    )
    _compile_kernels(row)
    ours, peers = [], []
    for _ in range(effort.repeats):  # alternating, so that a drift in speed affects both sides
        ours.append(_measure_ours(overrides, row.is_search))
        peers.append(_measure_peer(peer_arguments, row.is_search))
    ratios = [peer.seconds / our.seconds for our, peer in zip(ours, peers, strict=True)]
    return (
        *(row.workload, epochs, row.peer),
        *(format_spread([item.seconds for item in side], " s", 1) for side in (peers, ours)),
        format_spread(ratios, "x", 1),
        *(f"{fmean(item.test_acc for item in side):.2%}" for side in (peers, ours)),
    )


def _compile_kernels(row: Comparison) -> None:
    """Fill the kernel cache, which only a user's first run has to do."""
    model_overrides = [override for override in row.overrides if override.startswith("model")]
    trial = mnist_sweep.prepare_trial([*model_overrides, "dataset=mnist", "device=cpu"])
    mnist_sweep.train_and_evaluate(*trial, until_epoch=0)


def _measure_ours(overrides: list[str], is_search: bool) -> Measurement:
    with create_scratch_directory() as directory:
        run = run_python(
            directory, *OURS, "-m", *overrides, "dataset=mnist", "device=cpu", "name=x"
        )
        results = mnist_sweep.load_results(directory / "multirun/x")
    phase = "confirm" if is_search else "grid"
    return Measurement(run.seconds, results[results.phase == phase].test_acc.mean())


def _measure_peer(peer_arguments: list[str], is_search: bool) -> Measurement:
    module, *arguments = peer_arguments
    with create_scratch_directory() as directory:
        root = f"root={get_data_directory().resolve()}"
        run = run_python(directory, "-m", f"benchmarks.peers.{module}", *arguments, root)
    matches = re.findall(r"val_acc=(\d\.\d+) test_acc=(\d\.\d+)", run.output)
    scores = [(float(val_acc), float(test_acc)) for val_acc, test_acc in matches]
    test_acc = max(scores)[1] if is_search else fmean(test_acc for _, test_acc in scores)
    return Measurement(run.seconds, test_acc)
