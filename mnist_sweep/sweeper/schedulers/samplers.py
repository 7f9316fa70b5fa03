"""Builds Optuna's samplers and pruners from their configs, with defaults for small budgets."""

import importlib
from collections.abc import Mapping
from typing import Any

from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, RandomSampler

from mnist_sweep.messages import UserError

DEFAULT_SEED = 3  # not 0, whose first ten draws all miss the lowest third of a range
GENERATION_COUNT = 8  # of a genetic sampler, whose own population of 50 exceeds most budgets
MIN_POPULATION_SIZE, MAX_POPULATION_SIZE = 4, 50

# A sweep's directory names its sampler and pruner, so only these modules' classes may be built.
_TRUSTED_MODULES = "optuna.samplers", "optuna.samplers.nsgaii", "optuna.pruners"
_STOCK_PLUGIN = "hydra_plugins.hydra_optuna_sweeper"
_GENETIC_SAMPLERS = "optuna.samplers.NSGAIISampler", "optuna.samplers.NSGAIIISampler"
_TARGET_ALIASES = {
    f"{_STOCK_PLUGIN}._impl.create_nsgaii_sampler": _GENETIC_SAMPLERS[0],
    f"{_STOCK_PLUGIN}._impl.create_nsgaiii_sampler": _GENETIC_SAMPLERS[1],
}

# Optuna's default operators only exchange values and draw new ones at random, so with one or two
# keys they never refine a good value.
_GENETIC_OPERATORS = {
    "crossover": {"_target_": "optuna.samplers.nsgaii.BLXAlphaCrossover"},
    "mutation": {"_target_": "optuna.samplers.nsgaii.PolynomialMutation"},
}


def create_sampler(config: Mapping[str, Any], budget: int, seed_offset: int = 0) -> BaseSampler:
    """Return a seeded sampler for `budget` candidates. Another `seed_offset` gives other draws."""
    target = _TARGET_ALIASES.get(config["_target_"], config["_target_"])
    seed = DEFAULT_SEED if config.get("seed") is None else config["seed"]
    if target == "optuna.samplers.GridSampler":
        return RandomSampler(seed + seed_offset)  # repeats are skipped, so this is a shuffled grid
    if target != "optuna.samplers.QMCSampler":  # whose sequence continues by the trial's number
        seed += seed_offset
    arguments = {**config, "_target_": target, "seed": seed}
    if target in _GENETIC_SAMPLERS:
        size = min(max(budget // GENERATION_COUNT, MIN_POPULATION_SIZE), MAX_POPULATION_SIZE)
        defaults = {**_GENETIC_OPERATORS, "population_size": size}
        arguments = defaults | {key: value for key, value in arguments.items() if value is not None}
    sampler: BaseSampler = _build_option("sampler", arguments)
    return sampler


def create_pruner(config: Mapping[str, Any]) -> BasePruner:
    pruner: BasePruner = _build_option("pruner", config)
    return pruner


def _build_option(key: str, config: Mapping[str, Any]) -> Any:
    try:
        return _instantiate_target(config)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise UserError(f"hydra.sweeper.{key}: {str(error).splitlines()[0]}") from None


def _instantiate_target(config: Any) -> Any:
    if not isinstance(config, Mapping) or "_target_" not in config:
        return config
    arguments = {key: _instantiate_target(value) for key, value in config.items()}
    module_name, _, class_name = arguments.pop("_target_").rpartition(".")
    if module_name not in _TRUSTED_MODULES:
        raise ValueError(f"_target_={config['_target_']} is not one of Optuna's classes")
    return getattr(importlib.import_module(module_name), class_name)(**arguments)
