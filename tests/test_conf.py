import functools

import pytest

from benchmarks.recipes import EXPECTED, is_in_range
from mnist_sweep.config_directory import CONFIG_DIRECTORY
from mnist_sweep.sweeper.hydra_adapter.application import build_run_config
from mnist_sweep.sweeper.hydra_adapter.arguments import Arguments

GROUPS = sorted(
    path.name for path in CONFIG_DIRECTORY.iterdir() if path.is_dir() and path.name != "hydra"
)


@functools.cache
def build_specs(*overrides):
    space = build_run_config(Arguments([*overrides], multirun=True)).sweep_config.space
    points = space.iter_points() if space.size < 999 else space.iter_probes()
    return [space.build_spec(point) for point in points]


def count_parameters(spec):
    shape = (3, 32, 32) if spec.dataset.kind == "cifar10" else (1, 28, 28)
    return sum(layer.parameter_count for layer in spec.model.build_layers(shape, 10))


@pytest.mark.parametrize("group", sorted(set(GROUPS) - {"experiment"}))
def test_every_option_composes_and_says_what_it_is_for(group):
    files = list((CONFIG_DIRECTORY / group).glob("*.yaml"))
    assert len(build_specs(f"{group}=glob(*)")) == len(files)
    for file in files:
        assert file.read_text().removeprefix("# @package _global_\n").startswith("# ")


def test_recipes_name_their_data_and_have_the_tutorials_parameter_counts():
    specs = {spec.labels["recipe"]: spec for spec in build_specs("recipe=glob(*)")}
    assert {spec.dataset.kind for spec in specs.values()} == {"mnist", "cifar10"}
    assert specs.keys() == {"accurate", *EXPECTED}
    for name, (count, *_) in EXPECTED.items():
        spec = specs[name]
        assert (count_parameters(spec), spec.val_fraction, spec.track_test) == (count, 0, True)


@pytest.mark.parametrize(
    "file", sorted(CONFIG_DIRECTORY.glob("experiment/*")), ids=lambda file: file.stem
)
def test_every_experiment_composes_and_compares_something(file):
    assert len({repr(spec) for spec in build_specs(f"experiment={file.stem}", "seed=0")}) >= 3


def test_deep_vs_wide_has_the_widths_that_match_five_and_seven_layers():
    counts = {
        (spec.model.depth, spec.model.width): count_parameters(spec)
        for spec in build_specs("experiment=deep_vs_wide")
    }
    assert (counts[5, 2048], counts[7, 2048]) == (18_413_578, 26_806_282)
    for depth, width in (5, 23162), (7, 33719):
        assert abs(counts[1, width] - counts[depth, 2048]) < 795 / 2  # what one more unit adds


@pytest.mark.slow
@pytest.mark.needs_data("mnist")
def test_the_mlp_and_linear_recipes_reproduce_their_figures(sweep_in, tmp_path):
    rows = sweep_in(tmp_path, "dataset=mnist", "recipe=softmax,mlp_adam,mlp_deep,mlp_sgd")
    assert [is_in_range(row) for row in rows.itertuples()] == [True] * 4
