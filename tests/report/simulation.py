"""Sweep directories of simulated trials, with curves, predictions and mistakes."""

import dataclasses
import itertools
import math

import numpy as np

from mnist_sweep.analysis.results import Results
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.manifest import RunRecord
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.search import Candidate, SearchLog, Winner
from mnist_sweep.store.sweep_store import SweepStore
from tests.specs import adam, create_config, mlp, sgd

IMAGE_COUNT = 1000
DIGITS = DataInfo(
    "digits", "0" * 16, (1, 8, 8), tuple("0123"), (0.5,), (0.5,), 5000, IMAGE_COUNT, IMAGE_COUNT
)
OPTIMIZERS = {"adam": adam, "sgd": sgd}


@dataclasses.dataclass
class SimulatedTrial:
    """`accuracy` is exact on validation and test images, or else it is a status."""

    accuracy: float | str
    settings: dict
    data: DataInfo = DIGITS
    phase: str = "grid"
    message: str = ""
    best_epoch: int | None = None  # training stops one epoch later

    def create_record(self, number):
        values = dict(self.settings)
        widths = [values.pop("model.width", 16)] * values.pop("model.depth", 1)
        optimizer = OPTIMIZERS[values.pop("optimizer", "adam")]()
        values = create_config(model=mlp(*widths), optimizer=optimizer, epochs=5) | values
        spec = TrialSpec.parse(values).bind_data(self.data)
        record = TrialRecord.create_pending(spec, number, self.phase)
        if isinstance(self.accuracy, str):
            return dataclasses.replace(record, status=self.accuracy, message=self.message)
        final_epoch = self.best_epoch or spec.epochs
        epoch_count = self.best_epoch + 1 if self.best_epoch else spec.epochs
        history = [self._create_row(n, final_epoch, sum(widths)) for n in range(1, epoch_count + 1)]
        metrics = {name: value for name, value in history[final_epoch - 1].items() if "_" in name}
        metrics |= {"test_acc": self.accuracy, "test_loss": 3 * (1 - self.accuracy)}
        if self.best_epoch:
            metrics["best_epoch"] = self.best_epoch
        return dataclasses.replace(record, status="complete", metrics=metrics, history=history)

    def create_arrays(self, number):
        """Return the predictions and the mistakes. All trials find the same images difficult."""
        generator = np.random.default_rng(number)
        class_count = len(self.data.classes)
        labels = np.arange(IMAGE_COUNT) % class_count
        difficulty = np.linspace(0, 1, IMAGE_COUNT) + generator.normal(0, 0.02, IMAGE_COUNT)
        is_wrong = difficulty.argsort().argsort() >= round(self.accuracy * IMAGE_COUNT)
        predicted = (
            labels + is_wrong * generator.integers(1, class_count, IMAGE_COUNT)
        ) % class_count
        arrays = {"labels": labels, "predictions": predicted, "losses": 3.0 * is_wrong}
        predictions = {f"{split}_{x}": arrays[x] for split in ("val", "test") for x in arrays}
        confusion = np.zeros((class_count, class_count), np.int32)
        np.add.at(confusion, (labels, predicted), 1)
        worst = np.flatnonzero(is_wrong)[:4]
        mistakes = {
            "confusion": confusion,
            "images": generator.integers(0, 256, (len(worst), *self.data.shape), np.uint8),
            "labels": labels[worst],
            "answers": predicted[worst],
            "confidence": np.full(len(worst), 0.9),
        }
        return predictions, mistakes

    def _create_row(self, epoch, final_epoch, unit_count):
        error = min((1 - self.accuracy) * (1 + 0.4 * abs(math.log(epoch / final_epoch))), 1)
        train_error = min(error * 1.5 / math.sqrt(epoch), 1)
        row = {"epoch": epoch, "seconds": 0.1 + unit_count / 1000}
        row |= {"train_acc": 1 - train_error, "train_loss": 3 * train_error}
        if self.data.val_count:
            row |= {"val_acc": round(1 - error, 10), "val_loss": 3 * error}
        return row


def simulate_seeds(accuracies, settings=None, **fields):
    return [
        SimulatedTrial(accuracy, {"seed": seed, **(settings or {})}, **fields)
        for seed, accuracy in enumerate(accuracies)
    ]


def simulate_grid(values, get_accuracy=lambda settings: 0.9, seed_count=2, **fields):
    """Cross `values`, a list for each key, and add seed noise to each `get_accuracy(settings)`."""
    generator = np.random.default_rng(0)
    trials = []
    for combination in itertools.product(*values.values()):
        settings = dict(zip(values, combination, strict=True))
        accuracies = generator.normal(get_accuracy(settings), 0.002, seed_count).round(3)
        trials += simulate_seeds(accuracies.tolist(), settings, **fields)
    return trials


def write_sweep(directory, trials, search=None, **run_fields):
    """Save `trials` as one run, and read the directory as the commands do."""
    store = SweepStore.create(directory)
    swept = list(dict.fromkeys(key for trial in trials for key in trial.settings))
    run = RunRecord("mnist-sweep -m", swept, [], "val_acc", {}, {}, None)
    store.add_run(dataclasses.replace(run, **run_fields))
    for number, trial in enumerate(trials, start=len(store.list_trial_ids())):
        record = trial.create_record(number)
        store.save_record(record)
        if record.status == "complete":
            predictions, mistakes = trial.create_arrays(number)
            store.save_predictions(record.id, predictions)
            store.save_mistakes(record.id, mistakes)
    if search:
        store.save_search(search)
    return Results.open([directory])


def write_search(directory, compared=None, candidate_count=6, metrics=("val_acc",)):
    """Search `lr` and `batch_size` for each combination of `compared`, and confirm the winners."""
    compared = compared or {}
    generator = np.random.default_rng(0)
    dimensions = [
        Dimension("lr", low=1e-4, high=1.0, log=True),
        Dimension("batch_size", [16, 64, 256]),
    ]
    dimensions += [Dimension(key, values) for key, values in compared.items()]
    log = SearchLog(1, list(metrics), tuple(compared), dimensions)
    trials = []
    for index, combination in enumerate(itertools.product(*compared.values())):
        fixed = dict(zip(compared, combination, strict=True))
        group_name = " ".join(f"{key}={value}" for key, value in fixed.items())
        group = []
        for _ in range(candidate_count):
            exponent = generator.uniform(-4, 0)
            params = {
                "lr": 10**exponent,
                "batch_size": int(generator.choice([16, 64, 256])),
            } | fixed
            accuracy = round(0.96 - 0.005 * index - 0.03 * (exponent + 2) ** 2, 3)
            trials.append(SimulatedTrial(accuracy, params, phase="search"))
            scores = {"val_acc": accuracy, "seconds": 2 + exponent / 4 + 16 / params["batch_size"]}
            trial_ids = [trials[-1].create_record(0).id]
            values = [scores[name] for name in metrics]
            candidate = Candidate(
                len(log.candidates), group_name, params, trial_ids, "complete", [accuracy], values
            )
            log.candidates.append(candidate)
            group.append(candidate)
        best = max(group, key=lambda candidate: candidate.curve[-1])
        for seed in 1000, 1001:
            accuracy = best.curve[-1] + (seed - 1001) / 500
            trials.append(SimulatedTrial(accuracy, best.params | {"seed": seed}, phase="confirm"))
        log.winners.append(
            Winner(best.number, trials[-1].create_record(0).setting_id, "mnist-sweep lr=1")
        )
    return write_sweep(directory, trials, log)
