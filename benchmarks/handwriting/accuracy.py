"""A trained network's accuracy on them: `python -m benchmarks.handwriting.accuracy DIR`."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.handwriting import pen_paths
from benchmarks.handwriting.scenes import SCENES
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.load import load_trial_data
from mnist_sweep.infer.handwriting.preprocess import preprocess_digit
from mnist_sweep.infer.logits import compute_logits
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.store.sweep_store import SweepStore

TRACED, SKETCHED, TYPESET = "test digits", "mouse strokes", "fonts"
FULL_COUNTS = {TRACED: 60, SKETCHED: 20, TYPESET: 20}


def generate_images(
    data: Dataset, counts: Mapping[str, int], seed: int = 2028
) -> Iterator[tuple[str, str, int, Image.Image]]:
    """Yield the scene, the pen path's source, the label and the image.

    `counts` has the number of images per scene for each source. The preprocessing was tuned on
    other seeds.
    """
    generator = np.random.default_rng(seed)
    test_indices = np.arange(len(data.labels))[-min(data.test_count, 5000) :]
    unused_indices = iter(generator.permutation(test_indices))
    sources = [source for source, count in counts.items() for _ in range(count)]
    for number, (scene, source) in enumerate((x, y) for x in SCENES for y in sources):
        if source == TRACED:
            index = next(unused_indices)
            label, path = data.labels[index], pen_paths.trace_digit(data.images[index, 0])
        else:
            create_path = pen_paths.sketch_digit if source == SKETCHED else pen_paths.typeset_digit
            label, path = number % 10, create_path(number % 10, generator)
        yield scene.__name__.removeprefix("render_"), source, label, scene(path, generator)


def measure_accuracy(directory: Path, counts: Mapping[str, int]) -> pd.DataFrame:
    """Return a row for each image, with whether each preprocessing gave the right class."""
    trial = open_trial(SweepStore.open(directory), None, allow_code=False)
    data = load_trial_data(trial.spec.dataset, trial.spec.info.fingerprint)
    rows, labels, resized, preprocessed = [], [], [], []
    for scene, source, label, image in generate_images(data, counts):
        rows.append({"scene": scene, "source": source})
        labels.append(label)
        resized.append(np.asarray(image.convert("L").resize((28, 28))))
        digit = preprocess_digit(image)
        preprocessed.append(np.zeros((28, 28), np.uint8) if digit is None else digit)
    table = pd.DataFrame(rows)
    methods = {"resized": resized, "inverted": np.invert(resized), "preprocessed": preprocessed}
    for method, images in methods.items():
        inputs = np.array(images)[:, None]
        is_correct = compute_logits(trial, inputs).argmax(axis=1) == labels
        table[method] = is_correct & inputs.any(axis=(1, 2, 3))
    return table


if __name__ == "__main__":
    results = measure_accuracy(Path(sys.argv[1]), FULL_COUNTS)
    for key in "scene", "source", lambda _: "all":
        print((100 * results.groupby(key, sort=False).mean(numeric_only=True)).round(1), "\n")
