from pathlib import Path

import pytest

import mnist_sweep
from tests.running import count_ended_trials, load_numbers, start_paused_command

pytestmark = pytest.mark.integration

GRID = "dataset=mnist_5k", "model.hidden=[32]", "epochs=3", "seed=range(16)", "threads=1"


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes with one CPU each, on loopback."""
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests would starve its workers
    pytest.importorskip("ray", reason="Ray has no build for this Python")
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, this process calls cloud metadata
    # addresses and Ray's statistics server.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    nodes.add_node(**node)
    yield nodes
    nodes.shutdown()


def test_a_cluster_that_loses_a_node_gives_the_same_numbers_and_prunes(
    cluster, sweep_in, run_command, tmp_path
):
    ray = "hydra/sweeper/executor=ray", f"hydra.sweeper.executor.address='{cluster.address}'"
    root = tmp_path / "multirun/x"
    with start_paused_command(tmp_path, "-m", *GRID, *ray, "name=x") as driver:
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        assert count_ended_trials(root) == 1
        (tmp_path / "continue").touch()
        stderr = driver.communicate()[1]
    assert driver.returncode == 0, stderr
    sweep_in(tmp_path / "local", *GRID)
    assert load_numbers(root) == load_numbers(tmp_path / "local")

    search = "lr=tag(log,interval(1e-5,0.1))", "hydra.sweeper.n_trials=8", "epochs=3"
    run_command(tmp_path, "-m", *GRID[:2], *search, *ray, "name=search")
    assert "pruned" in set(mnist_sweep.load_results(tmp_path / "multirun/search").status)


def test_user_code_with_early_stopping_and_auto_seeds_gives_the_local_numbers(
    cluster, sweep_in, run_command, tmp_path
):
    example = Path(__file__).parents[3] / "examples/custom_optimizer"
    command = (
        *("--config-dir", str(example), "optimizer=lion,adam", "loss=focal", "model.hidden=[16]"),
        *("early_stopping=val_loss", "epochs=2", "seed=auto", "hydra.sweeper.max_seeds=3"),
        *("dataset=mnist_5k", "threads=1", "hydra.sweeper.n_jobs=1"),
    )
    ray = "hydra/sweeper/executor=ray", f"hydra.sweeper.executor.address='{cluster.address}'"
    run_command(tmp_path, "-m", *command, *ray, "name=x")
    assert len(sweep_in(tmp_path / "local", *command)) == 6
    assert load_numbers(tmp_path / "multirun/x") == load_numbers(tmp_path / "local")
