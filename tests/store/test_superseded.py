import dataclasses
from pathlib import Path

from mnist_sweep.spec.codec import encode
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.superseded import find_superseded
from mnist_sweep.store.sweep_store import SweepStore


def test_a_format_1_trial_is_superseded_although_it_lacks_newer_dataset_keys():
    store = SweepStore(Path(__file__).parent / "format_1_options/multirun/arrays")
    old = store.load_records()[0]
    info = dataclasses.replace(old.data, fingerprint="changed")
    new = TrialRecord.create_pending(dataclasses.replace(old.spec, data=info), 1, "grid")
    assert new.config["dataset"].keys() > old.config["dataset"].keys()
    old_run = store.manifest.runs[0]
    encoded_config = old_run.encoded_config | {"data": {"key": encode(info)}}
    run = dataclasses.replace(
        old_run, data={info.name: info.fingerprint}, encoded_config=encoded_config
    )
    assert find_superseded([old, new], [*store.manifest.runs, run]) == {old.id}
