"""Sweep directories whose trials are trained in this process, which saves starting a worker."""

from mnist_sweep.store.manifest import RunRecord
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import create_spec, load_sample


def store_trial(root, data=None, **changes):
    """Train one trial, add it to the sweep at `root`, and return its record."""
    data = data or load_sample()
    spec = create_spec(data, **changes)
    result, state = train_and_evaluate(spec, data)
    store = SweepStore.create(root)
    fingerprints = {data.name: data.fingerprint}
    store.add_run(RunRecord("mnist-sweep", [], [], "val_acc", {}, fingerprints, None))
    record = TrialRecord.create_pending(spec, len(store.list_trial_ids()), "grid")
    store.save_record(record)
    store.save_weights(spec.id, state.weights)
    store.save_record(record := record.apply_result(result, state.history))
    return record


def define_custom_model(source, target="mine.Net"):
    return {"kind": "own", "target": target, "sources": {"mine.py": source}}
