from pathlib import Path

import pytest

from mnist_sweep.spec.codec import encode
from mnist_sweep.sweeper.plan.validation import get_compared_values

GLOBAL = "# @package _global_\n"
SEARCH = "lr=interval(0.001,0.1)"
SCHEDULE_SEARCH = f"{SEARCH} lr_schedule=constant,cosine"


@pytest.mark.parametrize(
    "expression",
    ["optimizer.kind", "hydra.runtime.choices.optimizer", "hydra:runtime.choices.optimizer"],
)
def test_the_directory_refers_to_overridden_keys(read_command, expression):
    run_config = read_command(f"optimizer=sgd seed=0,1 hydra.sweep.dir=out/${{{expression}}}")
    assert run_config.root == Path("out/sgd")


def test_the_name_refers_to_a_selected_option(read_command):
    assert read_command("model=lenet name=${hydra:runtime.choices.model}").root.name == "lenet"


def test_sweeper_keys_refer_to_overridden_keys(read_command):
    command = "name=x epochs=3 hydra.sweeper.study_name=${name}"
    run_config = read_command(f"{command} \"+hydra.sweeper.params={{seed:'range(${{epochs}})'}}\"")
    assert (run_config.executor.study_name, run_config.sweep_config.space.size) == ("x", 3)


@pytest.mark.parametrize(
    "override",
    [
        "hydra.sweeper.storage='sqlite:///hunter2.db'",
        "hydra.sweeper.storage='sqlite:///${oc.env:SECRET}.db'",
        "hydra.sweeper={storage:'sqlite:///hunter2.db'}",
    ],
)
def test_the_storage_url_is_not_in_what_is_stored(read_command, override, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    run_config = read_command(f'"{override}"')
    assert run_config.executor.storage == "sqlite:///hunter2.db"
    assert "hunter2" not in str([run_config.command, encode(run_config.sweep_config)])


def test_env_set_is_passed_on_and_not_stored(read_command):
    run_config = read_command("+hydra.job.env_set.TOKEN=hunter2 +hydra.job.env_set.N=${epochs}")
    assert run_config.environment == {"TOKEN": "hunter2", "N": "5"}
    assert "hunter2" not in run_config.command


@pytest.mark.parametrize(
    "target", ["", "_target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper, "]
)
def test_an_experiment_selects_the_stock_sweeper(read_command, write_configs, target):
    text = (
        f"{GLOBAL}defaults: [override /hydra/sweeper: optuna]\n"
        f"hydra: {{sweeper: {{{target}n_trials: 2, params: {{lr: 'interval(0.001,0.01)'}}}}}}"
    )
    run_config = read_command(f"{write_configs({'experiment/stock': text})} experiment=stock")
    assert (run_config.sweeper, run_config.sweep_config.options.n_trials) == ("optuna", 2)


def test_by_default_candidates_with_different_schedules_are_not_pruned(read_command):
    assert "Halving" in read_command(SEARCH).sweep_config.options.pruner["_target_"]
    assert "Nop" in read_command(SCHEDULE_SEARCH).sweep_config.options.pruner["_target_"]


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [override /hydra/sweeper/pruner: halving]",
        "hydra: {sweeper: {pruner: {reduction_factor: 2}}}",
    ],
)
def test_a_pruner_selected_in_yaml_is_kept(read_command, write_configs, text):
    flag = write_configs({"experiment/pruned": GLOBAL + text})
    options = read_command(f"{flag} experiment=pruned {SCHEDULE_SEARCH}").sweep_config.options
    assert "Halving" in options.pruner["_target_"]


@pytest.mark.parametrize(
    ("overrides", "key", "expected"),
    [
        ("", "constant_liar", True),
        ("hydra.sweeper.sampler.constant_liar=false", "constant_liar", False),
        ("hydra/sweeper/sampler=nsgaii", "population_size", None),
        (
            "hydra/sweeper/sampler=nsgaii hydra.sweeper.sampler.population_size=50",
            "population_size",
            50,
        ),
    ],
)
def test_our_sampler_defaults_yield_to_overrides(read_command, overrides, key, expected):
    assert read_command(f"{SEARCH} {overrides}").sweep_config.options.sampler[key] is expected


def test_seed_auto_is_an_option_and_no_part_of_the_space(read_command):
    sweep_config = read_command(
        "optimizer=adam,sgd seed=auto hydra.sweeper.max_seeds=7"
    ).sweep_config
    assert (sweep_config.options.auto_seeds, sweep_config.options.max_seeds) == (True, 7)
    assert list(sweep_config.space.iter_points()) == [{"optimizer": "adam"}, {"optimizer": "sgd"}]


def test_listed_seeds_replace_a_recipes_seed_auto(read_command, write_configs):
    command = f"{write_configs({'recipe/x': GLOBAL + 'seed: auto'})} recipe=x lr=0.1,0.2"
    assert read_command(command).sweep_config.options.auto_seeds
    assert not read_command(f"{command} seed=0,1").sweep_config.options.auto_seeds


def test_compared_keys_are_crossed_where_they_exist(read_command):
    command = (
        f"{SEARCH} model=linear,mlp model.width=8,16 hydra.sweeper.compare=[model,model.width]"
    )
    assert list(get_compared_values(read_command(command).sweep_config)) == [
        "model=linear",
        "model=mlp model.width=8",
        "model=mlp model.width=16",
    ]


def test_initial_points_are_written_as_cells_are(read_command):
    initial = "\"hydra.sweeper.initial=[{lr:0.01},'optimizer=sgd lr=0.1,0.05']\""
    options = read_command(f"{SEARCH} optimizer=adam,sgd {initial}").sweep_config.options
    assert options.initial == (
        {"lr": 0.01},
        {"optimizer": "sgd", "lr": 0.1},
        {"optimizer": "sgd", "lr": 0.05},
    )


def test_a_custom_metric_can_be_the_objective(read_command):
    command = f"{SEARCH} metrics.cost=a.f metrics.cost.direction=minimize"
    overrides = "hydra.sweeper.metric=val_cost hydra.sweeper.direction=minimize"
    assert read_command(f"{command} {overrides}").sweep_config.options.ranking_metric == "val_cost"
