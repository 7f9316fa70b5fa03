import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_sweep.spec.codec import decode, encode
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig

GLOBAL = "# @package _global_\n"


def test_a_key_applies_only_where_it_exists(list_settings):
    keys = "optimizer", "optimizer.momentum"
    swept = list_settings("optimizer=adam,sgd optimizer.momentum=0,0.9", *keys)
    assert swept == [("adam", None), ("sgd", 0), ("sgd", 0.9)]
    fixed = list_settings("optimizer=adam,sgd optimizer.momentum=0.5", *keys)
    assert fixed == [("adam", None), ("sgd", 0.5)]


def test_range_and_glob_expand_as_in_hydra(list_settings):
    actual = list_settings("optimizer=glob(adam*) lr=range(0.1,0.35,0.1)", "optimizer", "lr")
    assert actual == list(itertools.product(["adam", "adamw"], [0.1, 0.2, 0.3]))


def test_learning_rate_options_follow_the_optimizer(list_settings):
    actual = list_settings("optimizer=adam,sgd learning_rate=low,default,high", "lr")
    expected = [0.001 / 3, 0.001, 0.003, 0.01 / 3, 0.01, 0.03]
    assert [lr for (lr,) in actual] == pytest.approx(expected)


def test_equivalent_overrides_give_one_trial_id(resolve_command):
    commands = [
        "lr=0.003 batch_size=256 model.hidden=[128,128]",
        "optimizer.lr=3e-3 batch=large name=other engine=torch threads=2",
        "learning_rate=high batch=large normalization.mean=0.1307 device=cpu",
    ]
    assert len({resolve_command(command).build_specs()[0].id for command in commands}) == 1


def test_cells_are_crossed_with_the_other_keys(list_settings):
    cells = "\"hydra.sweeper.cells=['model.depth=5 model.width=8',{model.depth:1,model.width:99}]\""
    actual = list_settings(f"{cells} seed=0,1", "model.depth", "model.width", "seed")
    assert actual == [(5, 8, 0), (5, 8, 1), (1, 99, 0), (1, 99, 1)]


def test_a_cell_may_sweep_and_may_hold_list_values(list_settings):
    cells = [
        "'optimizer=sgd lr=0.1,0.2 model.hidden=[4]'",
        "{optimizer:[adam,adamw],model.hidden:[8,4]}",
        "{model.hidden:[[2],[3,3]]}",
    ]
    command = f'"hydra.sweeper.cells=[{",".join(cells)}]"'
    assert list_settings(command, "optimizer", "lr", "model.hidden") == [
        *[("sgd", 0.1, (4,)), ("sgd", 0.2, (4,))],
        *[("adam", 0.001, (8, 4)), ("adamw", 0.001, (8, 4))],
        *[("adam", 0.001, (2,)), ("adam", 0.001, (3, 3))],
    ]


def test_a_quoted_list_in_choice_is_a_list(list_settings):
    actual = list_settings("""'model.hidden=choice("[64]","[8, 4]")'""", "model.hidden")
    assert actual == [((64,),), ((8, 4),)]


def test_overrides_take_precedence_over_a_recipe(list_settings):
    command = "recipe=softmax batch=large epochs=2 normalization=half"
    keys = "batch_size", "epochs", "normalization.mean", "lr", "seed"
    assert list_settings(command, *keys) == [(256, 2, 0.5, 0.1, 777)]


def test_depth_replaces_the_layers_that_a_recipe_lists(list_settings):
    assert list_settings("recipe=mlp_deep model.depth=1", "model.hidden") == [((512,),)]


def test_a_recipes_optimizer_keys_apply_only_to_its_optimizer(list_settings):
    keys = "optimizer", "lr", "optimizer.momentum"
    actual = list_settings("recipe=softmax optimizer=adam,sgd", *keys)
    assert actual == [("adam", 0.001, None), ("sgd", 0.1, 0)]


def test_overrides_take_precedence_over_an_experiment(list_settings):
    assert len(list_settings("experiment=depth_width seed=0")) == 20
    assert len(list_settings("experiment=optimizers optimizer=adam seed=0")) == 7
    assert set(list_settings("experiment=batch_size batch=small", "batch_size")) == {(32,)}


def test_the_training_groups_and_keys_can_be_swept(list_settings):
    command = "early_stopping=none,val_loss early_stopping.patience=1 gradient_clip=null,2"
    keys = "early_stopping.patience", "gradient_clip", "loss.label_smoothing"
    actual = list_settings(f"{command} loss.label_smoothing=0.1", *keys)
    assert actual == [(None, None, 0.1), (None, 2, 0.1), (1, None, 0.1), (1, 2, 0.1)]


def test_folds_gives_a_trial_for_each_fold_and_seed(list_settings):
    actual = list_settings("folds=3 seed=0,1", "seed", "fold")
    assert actual == list(itertools.product([0, 1], [0, 1, 2]))


def test_val_fraction_replaces_the_folds_of_a_recipe(list_settings, write_configs):
    flag = write_configs({"recipe/folded": f"{GLOBAL}folds: 3"})
    assert list_settings(f"{flag} recipe=folded val_fraction=0.2", "folds") == [(None,)]


def test_dataset_path_alone_selects_the_users_data(resolve_command, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(40, 5, 5), dtype=np.uint8)
    np.savez(tmp_path / "x.npz", x_train=images, y_train=np.arange(40) % 2)
    (spec,) = resolve_command(f"\"dataset.path='{tmp_path}/x.npz'\"").build_specs()
    assert (spec.info.shape, spec.info.train_count) == ((1, 5, 5), 36)


def test_user_code_takes_added_arguments_in_every_section(read_command, write_configs):
    flag = write_configs({"optimizer/mine": "_target_: a.B\nlr: 0.5", "loss/mine": "_target_: a.C"})
    command = "optimizer=adam,mine loss=mine +optimizer.rho=2 +loss.gamma=3 lr=0.25"
    space = read_command(f"{flag} {command} metrics.top=a.f metrics.top.k=2").sweep_config.space
    adam, custom = map(space.build_spec, space.iter_points())
    actual = {key: (item.target, item.arguments) for key, item in custom.code_references.items()}
    assert actual == {
        "optimizer": ("a.B", {"rho": 2}),
        "loss": ("a.C", {"gamma": 3}),
        "metrics.top": ("a.f", {"k": 2}),
    }
    assert (custom.lr, adam.optimizer.kind) == (0.25, "adam")


def test_a_stored_sweep_keeps_the_environment_that_it_began_with(read_command, monkeypatch):
    monkeypatch.setenv("WIDTH", "7")
    monkeypatch.setenv("PREFIX", "leaky")
    command = (
        "\"model.width='${oc.decode:${oc.env:WIDTH}}'\" 'model.activation=${oc.env:PREFIX}_${name}'"
    )
    stored = encode(read_command(f"{command} name=relu").sweep_config)
    monkeypatch.setenv("WIDTH", "9")
    monkeypatch.delenv("PREFIX")
    space = decode(SweepConfig, stored).space
    model = space.build_spec(space.fixed).model
    assert (model.width, model.activation) == (7, "leaky_relu")


def test_an_interpolation_follows_a_swept_key(list_settings):
    actual = list_settings("epochs=2,3 'model.depth=${epochs}'", "epochs", "model.depth")
    assert actual == [(2, 2), (3, 3)]


def draw_subset(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(
    optimizers=draw_subset(["adam", "adamw"]).map(lambda names: [*names, "sgd"]),
    momenta=draw_subset([0, 0.5, 0.9]),
    widths=draw_subset([1, 7, 64]),
    seeds=draw_subset([0, 1, 2**40]),
    order=st.permutations(range(4)),
)
def test_a_grid_has_each_distinct_cell_once(
    list_settings, optimizers, momenta, widths, seeds, order
):
    values_by_key = {
        "optimizer": optimizers,
        "optimizer.momentum": momenta,
        "model.width": widths,
        "seed": seeds,
    }
    lines = [f"{key}={','.join(map(str, values))}" for key, values in values_by_key.items()]
    expected = {
        (optimizer, momentum if optimizer == "sgd" else None, width, seed)
        for optimizer, momentum, width, seed in itertools.product(*values_by_key.values())
    }
    actual = list_settings(" ".join(lines[index] for index in order), *values_by_key)
    assert (len(actual), set(actual)) == (len(expected), expected)
