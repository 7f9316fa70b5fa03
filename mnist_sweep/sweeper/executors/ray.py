"""Workers as actors on a Ray cluster, which need not share a disk with the driver."""

import logging
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import ray

from mnist_sweep.data.load import load_trial_data
from mnist_sweep.messages import UserError
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.executors.base import WorkerLostError, execute_task
from mnist_sweep.sweeper.plan.options import ExecutorConfig


class RayPool:
    def __init__(self, executor: ExecutorConfig, environment: Mapping[str, str]) -> None:
        self._actors: dict[int, Any] = {}
        self._startups: dict[int, Future[Any]] = {}
        self._data_references: dict[tuple[str | int, ...], Any] = {}
        self._environment = {**environment, "MNIST_SWEEP_WORKER": "0"}  # Ray shows it only its GPU
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _connect_to_cluster(executor.address)
        resources, gpu_count = ray.cluster_resources(), executor.gpus_per_trial
        gpu_capacity = resources.get("GPU", 0) / gpu_count if gpu_count else math.inf
        capacity = min(resources.get("CPU", 0), gpu_capacity)
        if capacity < 1:
            self.shutdown()
            raise UserError(
                f"the Ray cluster has no resources for a worker of 1 CPU and {gpu_count:g} GPUs"
            )
        self.size = executor.n_jobs or int(capacity)
        make_remote: Any = ray.remote(num_cpus=1, num_gpus=gpu_count)
        self._actor_class = make_remote(_WorkerActor)

    def submit[T](
        self, worker_index: int, function: Callable[..., T], *arguments: Any
    ) -> Future[T]:
        actor, future = self._get_actor(worker_index), Future[T]()
        if not self._startups[worker_index].done():  # it replaces the actor that held the trial
            future.set_exception(WorkerLostError("the worker's node was lost"))
            return future

        def unpack_reply(reply: Future[Any]) -> None:
            if error := reply.exception():
                if self._actors.get(worker_index) is actor:
                    del self._actors[worker_index]
                future.set_exception(WorkerLostError(str(error)))
                return
            succeeded, result = reply.result()
            if succeeded:
                future.set_result(result)
            else:
                future.set_exception(result)

        actor.run_task.remote(function, *arguments).future().add_done_callback(unpack_reply)
        return future

    def wait_for_worker(self, worker_index: int) -> Future[Any] | None:
        """An actor waits for as long as the cluster has no free CPU, as after losing a node."""
        self._get_actor(worker_index)
        startup = self._startups[worker_index]
        return None if startup.done() else startup

    def share_data(self, spec: TrialSpec) -> Any:
        """Return a reference, whose object Ray copies once to each node."""
        key = spec.info.split_id
        if key not in self._data_references:
            data = load_trial_data(spec.dataset, spec.info.fingerprint)
            data.split(spec.split_spec)  # leaves the split's order cached in the object
            self._data_references[key] = ray.put(data)
        return self._data_references[key]

    def shutdown(self) -> None:
        while self._actors:
            _, actor = self._actors.popitem()
            ray.kill(actor)
        if self._owns_connection:
            ray.shutdown()

    def _get_actor(self, worker_index: int) -> Any:
        actor = self._actors.get(worker_index)
        if actor is None:
            actor = self._actors[worker_index] = self._actor_class.remote()
            self._startups[worker_index] = actor.set_environment.remote(self._environment).future()
        return actor


class _WorkerActor:
    def set_environment(self, environment: dict[str, str]) -> None:
        os.environ.update(environment)

    def run_task(self, function: Callable[..., Any], *arguments: Any) -> tuple[bool, Any]:
        return execute_task(function, *arguments)


def _connect_to_cluster(address: str) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise UserError(f"hydra.sweeper.executor.address={address}: {error}") from None
