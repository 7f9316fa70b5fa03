"""Reads the config's `hydra` node, whose interpolations may refer to the job's overridden keys."""

import copy
from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException

from mnist_sweep.messages import UserError
from mnist_sweep.sweeper.hydra_adapter.job_config import activate_config, update_job_config
from mnist_sweep.sweeper.plan.interpolation import convert_error, freeze_environment
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.templates import Point


class HydraNodeReader:
    def __init__(self, head: DictConfig, lines: Sequence[str]) -> None:
        """`head` was composed without most of the job's overrides `lines`."""
        self._head, self._lines = head, list(lines)
        self._node: Any = OmegaConf.to_container(head.hydra, enum_to_str=True)

    def get_unresolved(self, key: str) -> Any:
        """Return the value of `hydra.<key>`, or None if there is no such key."""
        value = self._node
        for name in key.split("."):
            value = value.get(name)
        return value

    def resolve(self, key: str, space: SearchSpace) -> Any:
        """Return the value of `hydra.<key>`, which must be the same throughout `space`."""
        value = freeze_environment(f"hydra.{key}", self.get_unresolved(key))
        if "${" not in str(value):
            return value
        config = copy.deepcopy(self._head)
        results = (
            self._resolve_at(config, f"hydra.{key}", value, space, point)
            for point in space.iter_probes()
        )
        first_result = next(results)
        if any(result != first_result for result in results):
            raise UserError(
                f"hydra.{key}: refers to a swept key, but has one value for the whole sweep; "
                "refer only to keys that have one value"
            )
        return first_result

    def _resolve_at(
        self, config: DictConfig, key: str, value: Any, space: SearchSpace, point: Point
    ) -> Any:
        job_config = space.templates.build_config(point, resolve=False)
        labels = space.templates.select_options(point).labels
        update_job_config(config, job_config, labels, self._lines)
        with read_write(config.hydra):
            OmegaConf.update(config, key, value, merge=False)
        try:
            with activate_config(config):
                result = OmegaConf.select(config, key, throw_on_missing=True)
                if not OmegaConf.is_config(result):
                    return result
                return OmegaConf.to_container(result, resolve=True, enum_to_str=True)
        except OmegaConfBaseException as error:
            raise convert_error(error) from None
