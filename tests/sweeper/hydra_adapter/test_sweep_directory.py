import shlex
import shutil
from pathlib import Path

import pytest

from mnist_sweep import UserError

FIXTURES = Path(__file__).parents[2] / "store"


def read_dataset(read_command, root, overrides=""):
    location = shlex.quote(f"hydra.sweep.dir='{root}'")
    space = read_command(f"{location} {overrides}").sweep_config.space
    return space.build_spec(space.fixed).dataset


def test_a_sweep_keeps_its_published_data_set(read_command):
    assert read_dataset(read_command, FIXTURES / "format_1").kind == "mnist_5k"


def test_a_sweep_keeps_the_users_data(read_command):
    dataset = read_dataset(read_command, FIXTURES / "format_1_options/multirun/arrays")
    assert (dataset.kind, Path(dataset.path).name) == ("npz", "bars.npz")


def test_a_selected_data_set_is_not_replaced(read_command):
    assert read_dataset(read_command, FIXTURES / "format_1", "recipe=softmax").kind == "mnist"


def test_a_sweep_on_several_data_sets_needs_one_selected(read_command, tmp_path):
    manifest = Path(shutil.copy(FIXTURES / "format_1/sweep.json", tmp_path))
    manifest.write_text(manifest.read_text().replace('{"mnist_5k":', '{"mnist":', 1))
    with pytest.raises(UserError, match="has trials on mnist, mnist_5k"):
        read_dataset(read_command, tmp_path)
