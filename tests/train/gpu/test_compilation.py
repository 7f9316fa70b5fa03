import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

MAX_SHARED_BYTES = 99 * 1024  # of a block on consumer cards since Ampere, which have the least


@pytest.mark.integration
@pytest.mark.parametrize(
    ("capability", "precision"), [(80, "float32"), (90, "float32"), (90, "tf32")]
)
def test_one_compilation_serves_every_shape_activation_and_optimizer(capability, precision):
    pytest.importorskip("triton")
    process = subprocess.run(
        [sys.executable, "-m", "tests.train.gpu.compile_kernels", str(capability), precision],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    kernels = [json.loads(line) for line in process.stdout.splitlines()]
    assert Counter(kernel["name"] for kernel in kernels) == {
        "forward_kernel": 2,  # for the images, and for a hidden layer
        "loss_kernel": 1,
        "backward_kernel": 1,
        "update_kernel": 2,
        "update_and_forward_kernel": 1,
    }
    for kernel in kernels:
        assert kernel["shared_bytes"] <= MAX_SHARED_BYTES
        assert kernel["scalar_store_count"] <= 3  # a bias and its moments; tiles are vectorized
        assert kernel["uses_tensor_cores"] == (kernel["name"] != "loss_kernel")
