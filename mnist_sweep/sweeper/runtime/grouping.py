"""Decides which trials train together, and what each needs of a worker."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass

from mnist_sweep.messages import UserError
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.registry import find_factories, select_factory

MAX_GROUP_SIZE = 256


@dataclass(frozen=True)
class ResourceEstimate:
    group_key: Hashable | None  # None for a trial that trains alone
    memory: int  # bytes, on the trial's device
    seconds_per_epoch: float  # roughly


def estimate_resources(spec: TrialSpec, parameter_count: int = 0) -> ResourceEstimate:
    # `device=auto` is still open only in a launcher's job, which holds one trial.
    device = "cpu" if spec.device == "auto" else spec.device
    factory = select_factory(spec, device)
    group_key = factory.get_group_key(spec, device)
    if group_key is not None:
        group_key = factory.name, group_key, spec.device, spec.info.split_id, spec.split_spec
    memory = factory.estimate_memory(spec, parameter_count)
    return ResourceEstimate(group_key, memory, factory.estimate_seconds(spec, device) / spec.epochs)


def move_to_device(spec: TrialSpec, device: str) -> TrialSpec:
    """Return `spec` on `device`, with `engine=auto` if its own engine cannot run there."""
    try:
        find_factories(spec, "cpu" if device == "auto" else device)
    except UserError:
        return dataclasses.replace(spec, device=device, engine="auto")
    return dataclasses.replace(spec, device=device)
