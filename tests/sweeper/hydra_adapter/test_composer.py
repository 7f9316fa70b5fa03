import shlex

from mnist_sweep.config_directory import CONFIG_DIRECTORY


def test_a_config_directory_adds_options(list_settings, write_configs):
    flag = write_configs({"optimizer/slow": "defaults: [sgd, _self_]\nlr: 0.0002\n"})
    actual = list_settings(f"{flag} optimizer=adam,slow", "optimizer", "lr")
    assert actual == [("adam", 0.001), ("slow", 0.0002)]


def test_an_edited_copy_takes_precedence_over_the_built_in_file(list_settings, write_configs):
    copies = {
        name: (CONFIG_DIRECTORY / f"{name}.yaml").read_text().replace(old, new)
        for name, old, new in [("optimizer/sgd", "0.01", "0.25"), ("model/mlp", "128", "9")]
    }
    actual = list_settings(f"{write_configs(copies)} optimizer=sgd", "lr", "model.width")
    assert actual == [(0.25, 9)]


def test_an_option_may_set_keys_outside_its_group(list_settings, write_configs):
    text = "# @package _global_\nbatch_size: 512\nnormalization: {mean: 0.25}\n"
    command = f"{write_configs({'batch/huge': text})} batch=huge"
    actual = list_settings(command, "batch_size", "normalization.mean", "normalization.std")
    assert actual == [(512, 0.25, 0.3081)]


def test_hydra_searchpath_adds_options(list_settings, write_configs, tmp_path):
    write_configs({"recipe/short": "# @package _global_\nepochs: 2"})
    override = shlex.quote(f"hydra.searchpath=['file://{tmp_path}/configs']")
    assert list_settings(f"{override} recipe=short", "epochs") == [(2,)]


def test_a_primary_config_of_the_first_release_gets_the_new_keys(list_settings, write_configs):
    new_keys = ("- loss", "- early_stopping", "gradient_clip", "folds", "metrics", "precision")
    lines = (CONFIG_DIRECTORY / "config.yaml").read_text().splitlines()
    text = "\n".join(line for line in lines if not line.lstrip().startswith(new_keys))
    command = f"{write_configs({'config': text})} gradient_clip=2 early_stopping=val_acc"
    assert list_settings(command, "gradient_clip", "early_stopping") == [(2, "val_acc")]
