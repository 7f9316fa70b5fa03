"""Reading user code, and importing it from the copy in a spec."""

import shutil
import sys
import types

import pytest

from mnist_sweep.custom.sources import read_sources
from mnist_sweep.messages import UserError
from mnist_sweep.models.network import build_network
from tests.specs import create_noise_dataset, create_spec

NET = """
import math
from torch import nn
{imports}

class Net(nn.Sequential):
    def __init__(self, input_shape, num_classes, extra=0):
        {local_imports}
        super().__init__(
            nn.Flatten(),
            nn.Linear(math.prod(input_shape), WIDTH + extra),
            nn.Linear(WIDTH + extra, num_classes),
        )
"""


def format_net(imports="", local_imports=""):
    return NET.format(imports=imports, local_imports=local_imports)


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, "utf-8", newline="")
    return directory


def read_spec(target, directory=None, **arguments):
    sources = read_sources(target, [str(directory)] if directory else [])
    spec = create_spec(create_noise_dataset(), model={"_target_": target, **arguments})
    return spec.bind_sources({target: sources})


def get_width(spec):
    return build_network(spec, {})[1].out_features


LAYOUTS = {
    "one file": ("user.Net", {"user.py": format_net("WIDTH = 5")}),
    "BOM and CRLF": (
        "user.Net",
        {"user.py": "\ufeff" + format_net("WIDTH = 5  # é").replace("\n", "\r\n")},
    ),
    "sibling module": (
        "user.Net",
        {"user.py": format_net("from size import WIDTH"), "size.py": "WIDTH = 5"},
    ),
    "import in a method": (
        "user.Net",
        {"user.py": format_net(local_imports="from size import WIDTH"), "size.py": "WIDTH = 5"},
    ),
    "package": (
        "zoo.Net",
        {
            "zoo/__init__.py": "from .nets.user import Net",
            "zoo/nets/__init__.py": "",
            "zoo/nets/user.py": format_net("from .. import size; WIDTH = size.WIDTH"),
            "zoo/size.py": "WIDTH = 5",
        },
    ),
    "namespace package": (
        "zoo.user.Net",
        {"zoo/user.py": format_net("from zoo.size import *"), "zoo/size.py": "WIDTH = 5"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_trial_runs_the_source_that_it_was_planned_with(tmp_path, layout):
    target, files = LAYOUTS[layout]
    directory = write_files(tmp_path / "code", files | {"unrelated.py": "raise SystemExit"})
    before = read_spec(target, directory)
    write_files(directory, {name: text.replace("= 5", "= 6") for name, text in files.items()})
    after = read_spec(target, directory)
    shutil.rmtree(directory)
    assert before.model.sources.keys() == files.keys()
    assert before.id != after.id
    assert [get_width(spec) for spec in (before, after, before)] == [5, 6, 5]


def test_import_in_forward_finds_the_trials_version(tmp_path):
    forward = "    def forward(self, _):\n        from late import VALUE\n        return VALUE\n"
    for value in 1, 2, 1:
        files = {"user.py": format_net("WIDTH = 5") + forward, "late.py": f"VALUE = {value}"}
        network = build_network(read_spec("user.Net", write_files(tmp_path, files)), {})
        assert network(None) == value


def test_module_on_sys_path_is_copied(tmp_path, monkeypatch):
    files = {"onpath.py": format_net("from size import WIDTH"), "size.py": "WIDTH = 5"}
    monkeypatch.syspath_prepend(write_files(tmp_path, files))
    assert read_spec("onpath.Net").model.sources == files


def test_callers_module_of_the_same_name_is_neither_used_nor_replaced(tmp_path, monkeypatch):
    callers_module = types.ModuleType("user")
    monkeypatch.setitem(sys.modules, "user", callers_module)
    write_files(tmp_path, {"user.py": format_net("WIDTH = 5")})
    assert get_width(read_spec("user.Net", tmp_path, extra=2)) == 7
    assert sys.modules["user"] is callers_module


def test_installed_library_is_not_copied():
    spec = read_spec("torch.nn.Linear", in_features=3, out_features=4)
    assert len(str(spec.model.sources)) < 100
    assert build_network(spec, {}).weight.shape == (4, 3)


@pytest.mark.parametrize(
    ("target", "text", "reason"),
    [
        ("Net", "", "expected module.Class"),
        ("absent.Net", "", "No module named 'absent'"),
        ("user.Nett", "Net = 1", "has no attribute 'Nett'"),
        ("user.Net", "\nclass Net(", r"SyntaxError.*user.py, line 2"),
        ("user.Net", "import not_installed", "No module named 'not_installed'"),
        ("user.Net", "raise SystemExit(2)", "SystemExit: 2"),
    ],
)
def test_import_error_names_the_key_and_the_reason(tmp_path, target, text, reason):
    write_files(tmp_path, {"user.py": text})
    with pytest.raises(UserError, match=f"loss._target_={target}: .*{reason}"):
        read_sources(target, [str(tmp_path)], "loss")


def test_module_that_starts_a_sweep_on_import_is_refused(tmp_path):
    script = format_net("WIDTH = 5") + "import mnist_sweep\nmnist_sweep.sweep('no_such_key=1')\n"
    write_files(tmp_path, {"script.py": script})
    with pytest.raises(UserError, match=r'importing script starts a sweep.*== "__main__"'):
        read_sources("script.Net", [str(tmp_path)])
