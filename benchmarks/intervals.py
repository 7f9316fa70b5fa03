"""Checks intervals, verdicts and `seed=auto` against real trials scored on held-out images.

Twenty MLP settings are trained with many seeds on a few small MNIST images, and scored on many
others. The mean over all seeds and held-out images stands for the truth. Each repetition draws
seeds and a validation set from these, with replacement.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import OURS, Effort, print_table, run_python
from mnist_sweep.analysis.decision import Criteria, decide_outcome
from mnist_sweep.analysis.intervals import Sample, estimate_difference
from mnist_sweep.analysis.results import Results
from mnist_sweep.analysis.settings import build_settings
from mnist_sweep.analysis.stopping import Replay, SeedResults, StoppingRule, replay_rounds
from mnist_sweep.data.dataset import Array
from mnist_sweep.data.load import load_dataset
from mnist_sweep.spec.dataset import DatasetSpec

TRAIN_COUNT = 2000
HELD_OUT_COUNT = 30_000
SEED_COUNT = 30
CLOSE_CELLS = [(0.02, 64), (0.02, 56), (0.02, 48)]  # (lr, model.width)
OTHER_CELLS = [(0.02, 16), *itertools.product([0.001, 0.002, 0.003, 0.005], [12, 16, 24, 32])]
RULE = StoppingRule()


def run(effort: Effort) -> None:
    is_correct = _train_settings(3 if effort.small else SEED_COUNT)
    scale = 1 if effort.small else 3 * effort.repeats
    rng = np.random.default_rng(0)
    accuracies = ", ".join(f"{x:.2%}" for x in is_correct.mean(axis=(1, 2)))
    print(f"\nAccuracy of each setting: {accuracies}.")
    print_table(
        "Coverage of a 95% interval for the difference between neighbours in rank",
        ("images", "seeds", "seeds only", "seeds and images", "half-width in points"),
        _measure_coverage(is_correct, rng, 2 * scale),
    )
    print_table(
        "False winners among equal settings",
        ("images", "settings", "repetitions", "3 seeds", "20 seeds", "`seed=auto`"),
        _measure_false_winners(is_correct, rng, scale),
    )
    print_table(
        "Finding the best of 20 settings, of which 3 are close",
        ("images", "found with 400 trials", "found by `seed=auto`", "its trials"),
        _measure_selection(is_correct, rng, 5 * scale),
    )


def _train_settings(seed_count: int) -> Array:
    """Return whether each prediction is correct, as (setting, seed, image), best setting first."""
    mnist = load_dataset(DatasetSpec("mnist"))
    count = TRAIN_COUNT + HELD_OUT_COUNT
    images = mnist.images[:count].reshape(count, 14, 2, 14, 2).mean(axis=(2, 4)).astype(np.uint8)
    x_train, x_test = np.split(images, [TRAIN_COUNT])
    y_train, y_test = np.split(mnist.labels[:count], [TRAIN_COUNT])
    cells = ",".join(f"{{lr:{x},model.width:{y}}}" for x, y in CLOSE_CELLS + OTHER_CELLS)
    with TemporaryDirectory() as name:
        directory = Path(name)
        np.savez(
            directory / "x.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test
        )
        overrides = ["dataset=npz", "dataset.path=x.npz", "val_fraction=0", "model.depth=1"]
        overrides += ["lr_schedule=cosine", "epochs=6", f"seed=range({seed_count})", "name=x"]
        run_python(directory, *OURS, "-m", *overrides, f"hydra.sweeper.cells=[{cells}]")
        results = Results.open([directory / "multirun/x"])
        settings = build_settings(results.records, results.load_predictions)
        samples = [setting.get_sample("test_acc") for setting in settings]
        samples.sort(key=lambda sample: -sample.mean)
        return np.array([list(map(x.load_image_values, x.scores)) for x in samples])


def _draw_trials(
    is_correct: Array,
    rng: np.random.Generator,
    setting_indices: Sequence[int],
    seed_count: int,
    image_count: int,
) -> list[Array]:
    """Return (seed, image) for each setting. One that is named twice gets other seeds each time."""
    images = rng.integers(is_correct.shape[2], size=image_count)
    subsets = {index: is_correct[index].take(images, axis=1) for index in set(setting_indices)}
    seeds = rng.integers(is_correct.shape[1], size=(len(setting_indices), seed_count))
    if len(subsets) == len(setting_indices):
        seeds[:] = seeds[0]  # as in a sweep
    return [subsets[index][row] for index, row in zip(setting_indices, seeds, strict=True)]


def _create_sample(values: Array, *, has_images: bool = True) -> Sample:
    scores = {seed: [np.count_nonzero(row) / len(row)] for seed, row in enumerate(values)}
    return Sample(scores, lambda seed: values[seed] if has_images else None, 1 / values.shape[1])


def _measure_coverage(
    is_correct: Array, rng: np.random.Generator, repetition_count: int
) -> Iterator[Sequence[object]]:
    true_differences = -np.diff(is_correct.mean(axis=(1, 2)))
    for image_count, seed_count in itertools.product((400, 6000), (3, 10, 30)):
        outcomes = []
        for _ in range(repetition_count):
            trials = _draw_trials(is_correct, rng, range(len(is_correct)), seed_count, image_count)
            for pair, expected in zip(itertools.pairwise(trials), true_differences, strict=True):
                seeds_only, both = (
                    estimate_difference(*(_create_sample(x, has_images=has_images) for x in pair))
                    for has_images in (False, True)
                )
                covered = [x.low <= expected <= x.high for x in (seeds_only, both)]
                outcomes.append([*covered, both.half_width])
        old, new, half_width = np.mean(outcomes, axis=0)
        yield f"{image_count:,}", seed_count, f"{old:.1%}", f"{new:.1%}", f"{100 * half_width:.2f}"


def _measure_false_winners(
    is_correct: Array, rng: np.random.Generator, scale: int
) -> Iterator[Sequence[object]]:
    repetition_counts = {2: 60 * scale, 10: 5 * scale, 50: scale}  # by the number of settings
    for image_count, setting_count in itertools.product((400, 6000), repetition_counts):
        repetition_count = repetition_counts[setting_count]
        criteria, outcomes = Criteria(1, setting_count - 1), []
        for repetition in range(repetition_count):
            indices = [repetition % len(is_correct)] * setting_count
            trials = _draw_trials(is_correct, rng, indices, RULE.max_seeds, image_count)
            samples = {str(index): _create_sample(x) for index, x in enumerate(trials)}
            first_three = {name: x.select_seeds(range(3)) for name, x in samples.items()}
            decisions = [decide_outcome(x, criteria) for x in (first_three, samples)]
            decisions.append(_apply_rule(samples).decision)
            outcomes.append([decision.outcome == "winner" for decision in decisions])
        rates = (f"{rate:.1%}" for rate in np.mean(outcomes, axis=0))
        yield f"{image_count:,}", setting_count, repetition_count, *rates


def _measure_selection(
    is_correct: Array, rng: np.random.Generator, repetition_count: int
) -> Iterator[Sequence[object]]:
    for image_count in 400, 6000:
        outcomes = []
        for _ in range(repetition_count):
            indices = range(len(is_correct))
            trials = _draw_trials(is_correct, rng, indices, RULE.max_seeds, image_count)
            samples = {str(index): _create_sample(x) for index, x in enumerate(trials)}
            fixed_leader = max(samples, key=lambda name: samples[name].mean)
            seed_counts, decision = _apply_rule(samples)
            trial_count = sum(seed_counts.values())
            outcomes.append([fixed_leader == "0", decision.leader == "0", trial_count])
        fixed, automatic, trial_count = np.mean(outcomes, axis=0)
        yield f"{image_count:,}", f"{fixed:.0%}", f"{automatic:.0%}", f"{trial_count:.0f}"


def _apply_rule(samples: dict[str, Sample]) -> Replay:
    seeds = range(RULE.max_seeds)
    return replay_rounds(RULE, 1, {name: SeedResults(seeds, x) for name, x in samples.items()})
