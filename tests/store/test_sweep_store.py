import numpy as np
import pytest

from mnist_sweep.messages import UserError
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.store.search import Candidate, SearchLog
from mnist_sweep.store.sweep_store import SweepStore

TRIAL_ID = "0123456789ab"
ARRAYS = {"val_weight": np.arange(1, 5000, dtype=np.float32), "val_count": np.array(3)}


@pytest.fixture
def store(tmp_path):
    store = SweepStore.create(tmp_path)
    store.get_trial_directory(TRIAL_ID).mkdir(parents=True)
    return store


def zero_4_kib(path):
    content = path.read_bytes()
    path.write_bytes(content[:-8192] + bytes(4096) + content[-4096:])


def test_weights_with_a_zeroed_block_are_refused(store):
    store.save_weights(TRIAL_ID, ARRAYS)
    np.testing.assert_equal(store.load_weights(TRIAL_ID), ARRAYS)
    zero_4_kib(store.get_trial_directory(TRIAL_ID) / "weights.safetensors")
    assert not store.has_weights(TRIAL_ID)
    with pytest.raises(UserError, match="no intact weights"):
        store.load_weights(TRIAL_ID)


@pytest.mark.parametrize("name", ["mistakes", "predictions", "checkpoint"])
def test_other_arrays_with_a_zeroed_block_are_reported_and_left_out(store, capsys, name):
    value = TrainingState(ARRAYS) if name == "checkpoint" else ARRAYS
    getattr(store, f"save_{name}")(TRIAL_ID, value)
    load = getattr(store, f"load_{name}")
    assert load(TRIAL_ID)
    zero_4_kib(store.get_trial_directory(TRIAL_ID) / f"{name}.safetensors")
    assert not load(TRIAL_ID) and f"{name}.safetensors is damaged" in capsys.readouterr().err


def test_a_changed_digit_in_a_checkpoints_history_is_detected(store):
    store.save_checkpoint(TRIAL_ID, TrainingState(ARRAYS, history=[{"val_acc": 0.125}]))
    path = store.get_trial_directory(TRIAL_ID) / "checkpoint.safetensors"
    path.write_bytes(path.read_bytes().replace(b"0.125", b"0.925"))
    assert store.load_checkpoint(TRIAL_ID) is None


def test_a_journal_is_replayed_up_to_its_last_whole_line(store):
    log = SearchLog(1, ["val_acc"], (), [])
    store.save_search(log)
    for number, status in (0, "pending"), (1, "pending"), (0, "pruned"), (1, "pruned"):
        store.save_candidate(log, Candidate(number, "", {}, [], status))
    journal = store.root / "searches/1.jsonl"
    journal.write_bytes(journal.read_bytes()[:-10])
    (loaded,) = store.load_searches()
    assert [candidate.status for candidate in loaded.candidates] == ["pruned", "pending"]


def test_two_sweeps_in_one_second_get_two_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({SweepStore.create(None).root for _ in range(5)}) == 5


def test_a_directory_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        SweepStore.create(tmp_path)


def test_a_second_writer_is_refused(store):
    with store.acquire_lock(), pytest.raises(UserError, match="another sweep is running"):
        SweepStore(store.root).acquire_lock().__enter__()
