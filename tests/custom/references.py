"""Config sections for user code that is given as text."""

import textwrap

PRELUDE = "import math, random\nimport numpy as np\nimport torch\nfrom torch import nn\n"


def define(name, source, /, module="user", **arguments):
    """Return the stored form of a reference to `name`, which `source` defines."""
    sources = {f"{module}_{name}.py": PRELUDE + textwrap.dedent(source)}
    target = f"{module}_{name}.{name}"
    return {"kind": "own", "target": target, "sources": sources, "arguments": arguments}


def define_model(forward="self.head(images.flatten(1))", init="pass", module_level=""):
    """Return a model for 1 x 8 x 8 images and 3 classes, with a linear layer `self.head`."""
    source = f"""
        {module_level}
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(64, 3)
                {init}

            def forward(self, images):
                return {forward}
    """
    return define("Net", source)


def refer_to(target, **arguments):
    """Return the stored form of a reference to an installed library."""
    return {"kind": "own", "target": target, "arguments": arguments}
