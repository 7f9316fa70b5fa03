"""Selects a sweep's trial for inference. Nothing here imports torch, so errors come quickly."""

from dataclasses import dataclass

from mnist_sweep.analysis.ranking import find_best_trial
from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import UserError, format_count
from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.network import CustomModelSpec
from mnist_sweep.spec.state import Arrays
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore

_CAPTION_METRICS = ("val_acc", "test_acc")


@dataclass(frozen=True)
class Trial:
    record: TrialRecord
    spec: TrialSpec
    weights: Arrays
    caption: str  # identifies the trial in notices and figures
    is_trained: bool = True


def find_trial(store: SweepStore, id_prefix: str | None) -> TrialRecord:
    """Return the trial whose id starts with `id_prefix`; without one, the best trial."""
    if id_prefix is None:
        return find_best_trial(Results([store]))
    trial_ids = [x for x in store.list_trial_ids() if x.startswith(id_prefix)]
    if len(trial_ids) > 1:
        count = format_count(len(trial_ids), "trial")
        raise UserError(f"--trial {id_prefix}: matches {count}; give more of the id")
    if not trial_ids or not (record := store.load_record(trial_ids[0])):
        raise UserError(
            f"--trial {id_prefix}: no such trial; {store.root / 'results.csv'} lists them"
        )
    return record


def open_trial(
    store: SweepStore, id_prefix: str | None, *, allow_code: bool, initial: bool = False
) -> Trial:
    """Load a trial with its weights; with `initial`, those that its training started from.

    Inference runs a custom model's code, but not that of an optimizer, a schedule or a loss.
    """
    record = find_trial(store, id_prefix)
    spec = record.spec
    if isinstance(spec.model, CustomModelSpec) and not allow_code:
        raise UserError(
            f"trial {record.id} would run stored Python code ({spec.model.target}); "
            "if you trust its author, add --allow-code (in Python, allow_code=True)"
        )
    caption = f"trial {record.id}: {record.settings['model']} on {spec.info.name}"
    if initial:
        weights = create_initial_weights(spec)
        return Trial(record, spec, weights, f"{caption}, before training", is_trained=False)
    if record.status != "complete":
        raise UserError(f"trial {record.id} is not complete ({record.status}); choose another")
    scores = [f"{x} {record.metrics[x]:.2%}" for x in _CAPTION_METRICS if x in record.metrics]
    return Trial(record, spec, store.load_weights(record.id), ", ".join([caption, *scores]))
