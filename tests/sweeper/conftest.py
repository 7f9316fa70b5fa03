import functools
import shlex

import pytest

from mnist_sweep.sweeper.hydra_adapter import application
from mnist_sweep.sweeper.hydra_adapter.arguments import parse_arguments
from mnist_sweep.sweeper.hydra_adapter.composer import Composer
from mnist_sweep.sweeper.plan.resolution import resolve_inputs


@pytest.fixture(scope="session")
def read_command():
    """`read_command("key=a,b ...")` returns the `RunConfig` of that command with `-m`."""
    compose, configs = Composer.compose, {}

    def compose_once(composer, lines):
        """Most tests compose the same config, which takes a tenth of a second."""
        key = repr((composer.loader.get_search_path().get_path(), composer.config_name, lines))
        if key not in configs:
            configs[key] = compose(composer, lines)
        return configs[key]

    def read(command):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Composer, "compose", compose_once)
            return application.build_run_config(parse_arguments(["-m", *shlex.split(command)]))

    return read


@pytest.fixture(scope="session")
def resolve_command(read_command):
    """`resolve_command("key=a,b ...")` returns the `SweepConfig` on mnist_5k, ready to train."""

    @functools.cache
    def describe_sample():
        sweep_config = read_command("dataset=mnist_5k").sweep_config
        resolve_inputs(sweep_config, [], None)
        return sweep_config.data

    def resolve(command):
        run_config = read_command(
            command if "dataset" in command else f"dataset=mnist_5k {command}"
        )
        sweep_config = run_config.sweep_config
        sweep_config.data.update(describe_sample())
        resolve_inputs(sweep_config, run_config.code_directories, None)
        sweep_config.space.check_keys_have_effect(lambda point: sweep_config.build_spec(point).id)
        return sweep_config

    return resolve


@pytest.fixture(scope="session")
def list_settings(resolve_command):
    """`list_settings(command, *keys)` returns a tuple of those keys' values for each trial."""

    def list_values(command, *keys):
        specs = resolve_command(command).build_specs()
        return [tuple(spec.flatten_settings().get(key) for key in keys) for spec in specs]

    return list_values


@pytest.fixture
def write_configs(tmp_path):
    """`write_configs({"group/name": yaml})` writes the files, and returns the flag to use them."""

    def write(texts):
        for name, text in texts.items():
            path = (tmp_path / "configs" / name).with_suffix(".yaml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return f"--config-dir {shlex.quote(str(tmp_path / 'configs'))}"

    return write
