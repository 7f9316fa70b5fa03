"""The Hydra plugin. Every Hydra program in the environment imports this, so it imports little."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class MnistSweeper(Sweeper):
    """`hydra/sweeper=mnist_sweep`. It trains the trials itself, and calls no task function."""

    def __init__(self, **settings: Any) -> None:
        """`read_run_config` reads the settings from the whole config, and validates them."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config

    def sweep(self, arguments: list[str]) -> Any:
        from mnist_sweep.sweeper.hydra_adapter.composer import Composer
        from mnist_sweep.sweeper.hydra_adapter.own_sweeper import run_own_sweeper
        from mnist_sweep.sweeper.hydra_adapter.run_reader import read_run_config

        assert self.hydra_context and self.config
        composer = Composer(self.hydra_context.config_loader, self.config.hydra.job.config_name)
        run_config = read_run_config(composer, self.config, arguments)
        return run_own_sweeper(run_config, composer, self.config, self.hydra_context)
