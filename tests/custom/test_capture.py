"""Classes and functions of a script or a notebook become source text."""

import ast
import sys
import textwrap
import types

import pytest
import torch

from mnist_sweep.custom.capture import capture_reference
from mnist_sweep.custom.loader import load_function
from mnist_sweep.messages import UserError

CELLS = [
    """
    import functools
    import xml.dom.minidom
    import torch.nn.functional as F
    from torch import nn, relu
    from sibling import OFFSET, add_one
    SCALE, UNUSED = 3, object()
    """,
    """
    class Base(nn.Module):
        factor = SCALE
        def create_child(self):
            return Net()
    """,
    """
    class Empty(Base):
        pass
    """,
    """
    @functools.cache
    def get_offset():
        return len(xml.dom.minidom.parseString("<a/>").childNodes) + OFFSET

    class Net(Empty):
        @staticmethod
        def forward(images: nn.Module):  # a comment
            return add_one(F.relu(relu(images)) * Base.factor) + get_offset()

    executions.append(1)
    """,
]


@pytest.fixture(params=["script", "notebook"])
def run_cells(request, tmp_path, monkeypatch):
    """`run_cells(*cells)` executes the cells as `__main__`, and returns that module."""
    (tmp_path / "sibling.py").write_text("OFFSET = 10\ndef add_one(x):\n    return x + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    main = types.ModuleType("__main__")
    main.executions = []
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run_script(*cells):
        path = tmp_path / f"script{len(list(tmp_path.iterdir()))}.py"
        path.write_text("".join(map(textwrap.dedent, cells)))
        main.__file__ = str(path)
        exec(compile(path.read_text(), path, "exec"), vars(main))
        return main

    def run_notebook(*cells):
        compiler = pytest.importorskip("IPython.core.compilerop").CachingCompiler()
        for cell in map(textwrap.dedent, cells):
            exec(compile(cell, compiler.cache(cell), "exec"), vars(main))
        return main

    yield {"script": run_script, "notebook": run_notebook}[request.param]
    sys.modules.pop("sibling", None)


def test_captured_class_runs_without_main_and_its_top_level_calls(run_cells, tmp_path):
    main = run_cells(*CELLS)
    reference = capture_reference(main.Net)
    (tmp_path / "sibling.py").unlink()
    network = load_function(reference)()
    assert type(network) is not main.Net
    assert network(torch.tensor([-1.0, 2.0])).tolist() == [12, 18]
    assert main.executions == [1]
    assert "import xml.dom.minidom" in reference.sources["main_Net.py"]


def test_sources_change_with_a_used_constant_but_not_with_a_comment(run_cells):
    def capture_edited(old, new):
        return capture_reference(run_cells(*(cell.replace(old, new) for cell in CELLS)).Net)

    baseline = capture_edited("", "")
    assert capture_edited("a comment", "another comment") == baseline
    assert capture_edited("object()", "None") == baseline
    assert capture_edited("= 3,", "= 4,") != baseline


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("value = lambda: 0", "define it with `class` or `def` at the top level"),
        ("import torch\nvalue = torch.nn.ReLU()", "got an instance of ReLU"),
        (
            "import torch\nMASK = torch.ones(2)\ndef value():\n    return MASK",
            "value uses the global variable MASK, of type Tensor",
        ),
    ],
)
def test_value_without_a_source_form_is_refused_with_the_fix(run_cells, cell, message):
    with pytest.raises(UserError, match=message):
        capture_reference(run_cells(cell).value)


def test_library_class_is_referenced_by_name():
    assert capture_reference(torch.optim.Adagrad).target == "torch.optim.adagrad.Adagrad"


CONFIGURED = """
    import dataclasses, enum, functools, logging, typing
    import torch
    from torch import nn
    WIDTH = 4
    def multiply(factor):
        return lambda function: functools.wraps(function)(lambda: factor * function())
    @multiply(WIDTH)
    def get_decorated():
        return 1
    class Mode(enum.Enum):
        FAST = 1
    class Size(typing.NamedTuple):
        width: int = WIDTH
    @dataclasses.dataclass
    class Options:
        width: int = WIDTH
        sizes: list = dataclasses.field(default_factory=list, kw_only=True)
    class CFG:
        width, sizes, derived = 4, [4], 2 * WIDTH
        activation, mode, mask = nn.ReLU, Mode.FAST, torch.zeros(2000)
        logger = logging.getLogger(__name__)
        class Head:
            width = 4
    class Base(nn.Module):
        depth = 1
    class Net(Base):
        def __init__(self, width=WIDTH, *, act=nn.ReLU()):
            super().__init__()
            self.width = width
        @classmethod
        def get_width(cls, *, width=WIDTH):
            return width
        @property
        def size(self):
            return Size().width
        @torch.no_grad()
        def forward(self, width=WIDTH):
            return width
    def double(self):
        return 2 * self.width
    def describe():
        net = Net()
        return [
            (CFG.width, CFG.sizes, CFG.derived, CFG.activation, CFG.Head.width, CFG.mask.sum()),
            (net.width, net.depth, net.get_width(), net.size, net(), Options().width),
            (get_decorated(), getattr(CFG, "added", None), hasattr(CFG, "mode")),
        ]
"""


@pytest.mark.parametrize(
    "cell",
    [
        "CFG.width = 100",
        "CFG.sizes.append(100)",
        "CFG.activation = nn.Tanh",
        "CFG.Head.width = CFG.added = 100",
        "del CFG.mode",
        "Base.depth = 3",
        "Net.depth = 3",
        "Net.forward = double",
        "CFG.unused = torch.ones(2)",
    ],
)
def test_captured_code_has_the_values_assigned_after_its_definition(run_cells, cell):
    main = run_cells(CONFIGURED, cell)
    assert load_function(capture_reference(main.describe))() == main.describe()


def test_rebinding_a_global_changes_no_value_that_was_computed_from_it(run_cells):
    main = run_cells(CONFIGURED, "WIDTH = 100")
    assert load_function(capture_reference(main.describe))() == main.describe()


def test_unchanged_definitions_get_no_assignment(run_cells):
    main = run_cells(CONFIGURED)
    main.describe()
    text = capture_reference(main.describe).sources["main_describe.py"]
    assert isinstance(ast.parse(text).body[-1], ast.ClassDef | ast.FunctionDef)


@pytest.mark.parametrize(
    ("cell", "path"),
    [
        ("CFG.mask[1000] = 1", "CFG.mask"),
        ("Net.forward = lambda self: 0", "Net.forward"),
        ("class Base(nn.Module):\n    def reset(self): pass", "Net.__bases__"),
    ],
)
def test_changed_value_without_a_source_form_is_refused(run_cells, cell, path):
    with pytest.raises(UserError, match=f"^{path} is .*run that definition again"):
        capture_reference(run_cells(CONFIGURED, cell).describe)


@pytest.mark.parametrize("name", ["get_sum", "add_one"])
def test_constant_assigned_in_an_imported_module_is_refused(run_cells, tmp_path, name):
    (tmp_path / "sibling.py").write_text(
        "import time\nOFFSET, UNUSED, START, PATH = 1, 1, time.time_ns(), __file__\n"
        "class Options(dict):\n    __getattr__ = dict.__getitem__\nOPTIONS = Options()\n"
        "def add_one(x):\n    return x + OFFSET, START, PATH\n"
    )
    main = run_cells("import sibling\nfrom sibling import add_one\ndef get_sum(): add_one(1)")
    main.sibling.UNUSED = 2
    capture_reference(getattr(main, name))
    main.sibling.OFFSET = 2
    with pytest.raises(UserError, match=r"sibling\.OFFSET is 2 in this process"):
        capture_reference(getattr(main, name))
