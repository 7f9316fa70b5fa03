"""Times the Triton engine's `train_epoch`, with its uploads, but not shuffling or evaluation.

usage: python -m benchmarks.gpu.epochs TRIAL_COUNT REPEAT_COUNT OUTPUT_FILE
"""

import dataclasses
import json
import sys
from pathlib import Path

from benchmarks.gpu import PRECISIONS
from benchmarks.measure import measure_seconds
from mnist_sweep import prepare_trial
from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.triton.engine import TritonEngine
from mnist_sweep.train.schedule import compute_learning_rates, shuffle_indices


def time_epochs(trial_count, repeat_count, precision):
    example, data = prepare_trial(["dataset=mnist", "device=cuda", f"precision={precision}"])
    engine, inputs = TritonEngine(data, "cuda:0"), {}
    for seed in range(trial_count):
        spec = dataclasses.replace(example, seed=seed)
        engine.add_trial(spec, TrainingState(create_initial_weights(spec)))
        indices = shuffle_indices(spec, data.split(spec.split_spec).train, 1)
        inputs[spec.id] = EpochInputs(indices, compute_learning_rates(spec, 1), 0)
    engine.train_epoch(inputs)  # compiles and captures
    return [measure_seconds(lambda: engine.train_epoch(inputs)) for _ in range(repeat_count)]


if __name__ == "__main__":
    counts = int(sys.argv[1]), int(sys.argv[2])
    seconds = {precision: time_epochs(*counts, precision) for precision in PRECISIONS}
    Path(sys.argv[3]).write_text(json.dumps(seconds))
