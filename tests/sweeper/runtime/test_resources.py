import dataclasses

import pytest

from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.runtime.resources import Resources
from tests.specs import create_noise_dataset, create_spec


@pytest.mark.parametrize(("engine", "expected_count"), [("graph", 2), ("torch", 6)])
def test_grouped_trials_get_one_worker_for_each_gpu_and_eager_ones_one_for_each_core(
    monkeypatch, engine, expected_count
):
    monkeypatch.setattr("loky.cpu_count", lambda: 6)
    monkeypatch.setattr(Resources, "_accelerators", {"cuda:0": 100, "cuda:1": 200})
    spec = dataclasses.replace(create_spec(create_noise_dataset()), device="cuda", engine=engine)
    with Resources(ExecutorConfig(), spec, max_trial_count=50) as resources:
        resources.allocate_workers([spec])
        limits = [resources.get_memory_limit(index) for index in range(resources.pool.size)]
    assert limits == [("cuda:0", 100), ("cuda:1", 200)] * (expected_count // 2)
