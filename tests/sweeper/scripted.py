"""A synchronous pool whose trials follow scripted curves, under the real driver and store."""

import math
from concurrent.futures import Future

import numpy as np

from mnist_sweep.spec.state import TrainingResult, TrainingState
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.executors.tasks import TrialHost
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.runtime.dispatcher import PoolDispatcher
from mnist_sweep.sweeper.runtime.execution import Execution
from mnist_sweep.sweeper.runtime.resources import Resources
from mnist_sweep.sweeper.runtime.trial_manager import TrialManager


def score_learning_rate(spec, epoch):
    """A validation accuracy that rises with each epoch, and peaks at lr=0.01."""
    return 0.9 - 0.05 * abs(math.log10(spec.lr) + 2) - 0.1 / epoch


class ScriptedGroup:
    """Has the methods of `TrialGroup`. A score of NaN is divergence."""

    def __init__(self, pool):
        self.pool, self.specs, self.histories, self.diverged_ids = pool, {}, {}, set()

    def __len__(self):
        return len(self.specs)

    def add_trial(self, spec, state, evaluate_test):
        if len(self.specs) >= self.pool.group_capacity:
            raise MemoryError("the device is full")
        self.specs[spec.id], self.histories[spec.id] = spec, list(state.history if state else [])

    def remove_trial(self, trial_id):
        del self.specs[trial_id]

    def get_history(self, trial_id):
        return self.histories[trial_id]

    def is_finished(self, trial_id):
        is_complete = len(self.histories[trial_id]) == self.specs[trial_id].epochs
        return is_complete or trial_id in self.diverged_ids

    def train_epoch(self, trial_ids):
        self.pool.group_sizes.append(len(trial_ids))
        for trial_id in trial_ids:
            epoch = len(self.histories[trial_id]) + 1
            self.pool.trained_epochs.append((trial_id, epoch))
            score = self.pool.score(self.specs[trial_id], epoch)
            row = {"epoch": epoch, "val_acc": score, "val_loss": 1 - score, "seconds": 0.001}
            if math.isnan(score):
                self.diverged_ids.add(trial_id)
            else:
                self.histories[trial_id].append(row)

    def export_state(self, trial_id):
        weights, moments = {"weight": np.zeros(1)}, {"0/weight": np.zeros(1)}
        return TrainingState(weights, moments, list(self.histories[trial_id]))

    def get_progress(self, trial_id, status="pending"):
        rows = self.histories[trial_id][-1:]
        metrics = {key: row[key] for row in rows for key in ("val_acc", "val_loss")}
        return TrainingResult(
            status, metrics, self.specs[trial_id].parameter_count, "script", "cpu"
        )

    def finish_trials(self, trial_ids):
        results = {}
        for trial_id in trial_ids:
            status = "diverged" if trial_id in self.diverged_ids else "complete"
            results[trial_id] = self.get_progress(trial_id, status), self.export_state(trial_id)
            self.remove_trial(trial_id)
        return results


class ScriptedPool:
    """`score(spec, epoch)` gives each validation accuracy. `fault(pool, index)` precedes a task."""

    def __init__(self, size=1, score=score_learning_rate, fault=None, group_capacity=math.inf):
        self.size, self.score, self.fault, self.group_capacity = size, score, fault, group_capacity
        self.hosts, self.reports, self.trained_epochs, self.group_sizes = {}, [], [], []

    def submit(self, worker_index, function, *arguments):
        future = Future()
        try:
            if self.fault:
                self.fault(self, worker_index)
        except Exception as error:
            self.hosts.pop(worker_index, None)
            future.set_exception(error)
            return future
        host = self.hosts.setdefault(worker_index, TrialHost(lambda *_: ScriptedGroup(self)))
        future.set_result(host.run_commands(*arguments))
        self.reports += future.result().values()
        return future

    def wait_for_worker(self, worker_index):
        return None

    def share_data(self, spec):
        return None


def run_scripted(config, root, pool=None, callbacks=(), **dispatcher_options):
    """Run `config` in the directory `root`. Return whether it succeeded, and the records."""
    pool, specs = pool or ScriptedPool(), config.build_specs()
    manager = TrialManager(SweepStore.create(root))
    with Resources(ExecutorConfig(), specs[0], 1) as resources:
        succeeded = Execution(config, specs, resources, manager).execute_plan(
            callbacks, lambda manager: PoolDispatcher(pool, manager, **dispatcher_options)
        )
    return succeeded, manager.store.load_records()


def interrupt_at_task(task_number):
    """Return a fault that stops the driver, as Ctrl-C does."""

    def interrupt(pool, worker_index):
        if len(pool.reports) == task_number:
            raise KeyboardInterrupt

    return interrupt
