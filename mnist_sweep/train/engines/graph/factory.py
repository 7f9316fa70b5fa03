"""Describes the graph engine without importing torch."""

from collections.abc import Hashable

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train import cuda_driver
from mnist_sweep.train.engines import costs, gpu_costs
from mnist_sweep.train.engines.base import Engine

OVERHEAD_BYTES = 2**28  # for a trial's own memory pools, and its stream's cuBLAS workspaces


class GraphFactory:
    name = "graph"
    module = "mnist_sweep.train.engines.graph.engine"

    def supports(self, spec: TrialSpec, device: str) -> bool:
        if not device.startswith("cuda"):
            return False
        is_verified = gpu_costs.IS_VERIFIED and not cuda_driver.read_torch_build()["hip"]
        return spec.engine == self.name or is_verified

    def get_group_key(self, spec: TrialSpec, device: str) -> Hashable | None:
        return self.name

    def estimate_seconds(self, spec: TrialSpec, device: str) -> float:
        return gpu_costs.estimate_graph_seconds(spec)

    def estimate_memory(self, spec: TrialSpec, parameter_count: int) -> int:
        return costs.estimate_training_memory(spec, parameter_count) + OVERHEAD_BYTES

    def create_engine(self, spec: TrialSpec, data: Dataset, device: str) -> Engine:
        from mnist_sweep.train.engines.graph.engine import GraphEngine

        return GraphEngine(data, device)
