import contextlib
import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.executors import tasks
from mnist_sweep.sweeper.runtime import dispatcher, trial_manager
from mnist_sweep.sweeper.runtime.execution import train_in_process
from mnist_sweep.sweeper.runtime.trial_manager import TrialManager
from tests.running import load_numbers
from tests.sweeper.scripted import ScriptedPool, run_scripted


class InterruptedManager(TrialManager):
    """Stops after storing `epoch_count` checkpoints."""

    def __init__(self, root, epoch_count):
        super().__init__(SweepStore(root))
        self.remaining_count = epoch_count

    def record_report(self, job, report):
        super().record_report(job, report)
        self.remaining_count -= 1
        if not self.remaining_count:
            raise KeyboardInterrupt


def train_epochs(spec, root, epoch_count):
    """Start from the directory alone, as a new process does. Return the epochs stored then."""
    manager = InterruptedManager(root, epoch_count)
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(tasks, "_HOST", tasks.TrialHost(tasks._create_group))
        patch.setattr(dispatcher, "REPORT_SECONDS", 1e-9)
        patch.setattr(trial_manager, "CHECKPOINT_SECONDS", 0)
        train_in_process(manager, manager.register_trial(spec, "grid"))
    return len(manager.store.load_record(spec.id).history)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(
    epoch_counts=st.lists(st.integers(1, 3), max_size=3),
    override=st.sampled_from(
        ["optimizer=sgd", "lr_schedule=one_cycle", "model.dropout=0.2", "early_stopping=val_loss"]
    ),
)
def test_stopping_anywhere_and_resuming_gives_the_same_result(
    resolve_command, tmp_path_factory, epoch_counts, override
):
    (spec,) = resolve_command(f"model.hidden=[8] epochs=4 {override}").build_specs()
    whole, pieces = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("pieces")
    train_epochs(spec, whole, 4)
    for index, epoch_count in enumerate(epoch_counts):
        assert train_epochs(spec, pieces, epoch_count) == min(sum(epoch_counts[: index + 1]), 4)
    train_epochs(spec, pieces, 4)
    assert load_numbers(pieces) == load_numbers(whole)


def test_a_longer_trial_does_not_continue_from_one_whose_record_was_lost(resolve_command, tmp_path):
    _, records = run_scripted(resolve_command("epochs=2 seed=0,1"), tmp_path)
    (tmp_path / "trials" / records[0].id / "trial.json").unlink()
    manager = TrialManager(SweepStore(tmp_path))
    specs = resolve_command("epochs=2,4 seed=0,1").build_specs()
    for spec in specs:
        manager.register_trial(spec, "grid")
    continued = [(x.epochs, x.seed) for x in specs if manager.store.load_checkpoint(x.id)]
    assert continued == [(4, 1)]


def test_a_search_retrains_a_stored_trial_that_lacks_its_metric(resolve_command, tmp_path):
    store = SweepStore(tmp_path)
    for record in run_scripted(resolve_command("lr=0.01,0.1"), tmp_path)[1]:
        history = [{key: row[key] for key in row if key != "val_loss"} for row in record.history]
        store.save_record(dataclasses.replace(record, history=history))
    search = "lr=0.01,0.1 hydra.sweeper.n_trials=2 hydra.sweeper.metric=val_loss"
    pool = ScriptedPool()
    assert run_scripted(resolve_command(f"{search} hydra/sweeper/pruner=none"), tmp_path, pool)[0]
    values = sorted(candidate.values[0] for candidate in store.load_searches()[0].candidates)
    assert values == pytest.approx([0.12, 0.17])


@pytest.mark.parametrize(("engine", "expected"), [("graph", "auto"), ("torch", "torch")])
def test_moving_a_trial_to_the_cpu_keeps_its_engine_if_that_runs_there(
    resolve_command, tmp_path, engine, expected
):
    (spec,) = resolve_command("epochs=1").build_specs()
    spec = dataclasses.replace(spec, device="cuda", engine=engine)
    record = TrialManager(SweepStore(tmp_path), "cpu").register_trial(spec, "grid")
    assert (record.spec.device, record.spec.engine) == ("cpu", expected)
