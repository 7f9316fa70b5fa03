"""What each pruner saves, and what it costs in accuracy. It counts epochs, not seconds."""

from collections.abc import Iterator
from statistics import fmean

import mnist_sweep
from benchmarks.measure import (
    OURS,
    Effort,
    create_scratch_directory,
    format_spread,
    print_table,
    run_python,
)

PRUNERS = ("none", "halving", "median", "hyperband")
SPACES = {
    "SGD, constant learning rate": (
        "optimizer=sgd",
        "lr=tag(log,interval(1e-4,1))",
        "optimizer.momentum=interval(0,0.99)",
    ),
    "AdamW, cosine schedule": (
        "optimizer=adamw",
        "lr_schedule=cosine",
        "lr=tag(log,interval(1e-5,0.1))",
        "optimizer.weight_decay=tag(log,interval(1e-4,1))",
    ),
}


def run(effort: Effort) -> None:
    trials, epochs, seeds = (4, 2, [0]) if effort.small else (40, 10, [0, 1, 2])
    size = ("dataset=mnist", "model.hidden=[64]", f"epochs={epochs}")
    print_table(
        f"Pruners: {trials} trials of {epochs} epochs, 784-64-10, sampler seeds {seeds}",
        ("space", "pruner", "epochs trained", "by seed", "confirmed test accuracy", "against none"),
        _measure_pruners((*size, f"hydra.sweeper.n_trials={trials}"), seeds),
    )


def _measure_pruners(shared: tuple[str, ...], seeds: list[int]) -> Iterator[tuple[str, ...]]:
    for name, space in SPACES.items():
        results = {}
        for pruner in PRUNERS:
            overrides = (*shared, *space, f"hydra/sweeper/pruner={pruner}")
            results[pruner] = list(
                zip(*(_run_search(overrides, seed) for seed in seeds), strict=True)
            )
            (epochs, accuracy), (all_epochs, reference) = results[pruner], results["none"]
            percentages = map(lambda part, total: 100 * part / total, epochs, all_epochs)
            yield (
                name,
                pruner,
                f"{sum(epochs) / sum(all_epochs):.0%}",
                format_spread(percentages, "%", 0),
                f"{fmean(accuracy):.2f}% ({min(accuracy):.2f} to {max(accuracy):.2f})",
                f"{fmean(accuracy) - fmean(reference):+.2f} points",
            )


def _run_search(overrides: tuple[str, ...], seed: int) -> tuple[int, float]:
    """Return the candidates' epochs, and the winner's test accuracy on fresh seeds."""
    with create_scratch_directory() as directory:
        run_python(
            directory, *OURS, "-m", *overrides, f"hydra.sweeper.sampler.seed={seed}", "name=x"
        )
        rows = mnist_sweep.load_results(directory / "multirun/x")
    candidates, confirmed = (rows[rows.phase == phase] for phase in ("search", "confirm"))
    return candidates.epochs_run.sum(), 100 * confirmed.test_acc.mean()
