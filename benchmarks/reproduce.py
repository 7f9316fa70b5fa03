"""Trains every recipe, and prints the manual's table. Fails if a figure is out of its range."""

import sys
import time
from statistics import fmean

import mnist_sweep
from benchmarks.recipes import EXPECTED, is_in_range

MIN_ACCURATE_MEAN = 0.995  # the test accuracy of `recipe=accurate`, over `ACCURATE_SEEDS`
ACCURATE_SEEDS = 0, 1, 2


def main() -> int:
    print(
        "| recipe | parameters | test accuracy | expected | training loss | expected | in range |"
    )
    print("|---|---:|---:|---|---:|---|---|")
    outcomes = reproduce_tutorial_recipes(), reproduce_accurate_recipe()
    return 0 if all(outcomes) else 1


def reproduce_tutorial_recipes() -> bool:
    rows = list(mnist_sweep.sweep([f"recipe={','.join(EXPECTED)}"]).itertuples())
    for row in rows:
        expected = EXPECTED[row.recipe]
        print(
            f"| `{row.recipe}` | {row.parameters:,} "
            f"| {row.test_acc:.4f} | {format_range(*expected.test_acc)} "
            f"| {row.train_loss:.4f} | {format_range(*expected.train_loss)} "
            f"| {format_boolean(is_in_range(row))} |"
        )
    return all(map(is_in_range, rows))


def reproduce_accurate_recipe() -> bool:
    accuracies, durations = [], []
    for seed in ACCURATE_SEEDS:  # one at a time, as a user runs it
        start_time = time.monotonic()
        row = mnist_sweep.sweep(["recipe=accurate", f"seed={seed}"]).iloc[0]
        accuracies.append(row.test_acc)
        durations.append(time.monotonic() - start_time)
    is_accurate = fmean(accuracies) >= MIN_ACCURATE_MEAN
    print(
        f"| `accurate` | {row.parameters:,} | {fmean(accuracies):.4f} "
        f"| {MIN_ACCURATE_MEAN} or more | | | {format_boolean(is_accurate)} |\n\n"
        f"`accurate` is the mean of {', '.join(f'{value:.4f}' for value in accuracies)}; "
        f"its runs took {min(durations):.0f} to {max(durations):.0f} s."
    )
    return is_accurate


def format_range(low: float, high: float) -> str:
    return f"{low:.3f} to {high:.3f}"


def format_boolean(value: bool) -> str:
    return "yes" if value else "no"


if __name__ == "__main__":
    sys.exit(main())
