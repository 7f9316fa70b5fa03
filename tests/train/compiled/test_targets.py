"""The kernels on other CPU targets than the host's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding as llvm

from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.compiled import kernels
from mnist_sweep.train.engines.compiled.engine import CompiledTrainer
from mnist_sweep.train.engines.compiled.jit import cache, target
from mnist_sweep.train.engines.compiled.jit.compiler import build_module, is_self_contained
from tests.specs import cnn, create_noise_dataset, create_spec, mlp

pytestmark = pytest.mark.integration

AFFINE = {"kind": "affine", "degrees": 10, "translate": 0.1, "scale": 0.1}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
ARM64_TRIPLE = "aarch64-unknown-linux-gnu"


def compile_for_arm64(module):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(ARM64_TRIPLE).create_target_machine()
    module.triple, module.data_layout = ARM64_TRIPLE, str(machine.target_data)
    return machine.emit_assembly(module)


@pytest.mark.parametrize(
    ("environment", "lanes"),
    [({"NUMBA_CPU_NAME": "generic"}, 8), (AVX2, 8), (AVX2, 16)],
    ids=["generic", "avx2", "the lane count of avx512"],
)
def test_gradients_match_autograd_on_another_target(environment, lanes):
    if environment == AVX2 and "+avx2" not in target.CPU_FEATURES:
        pytest.skip("needs a CPU with AVX2")
    test_path = Path(__file__).with_name("test_engine.py")
    code = f"""if True:
        import pytest
        from mnist_sweep.train.engines.compiled.jit import target
        assert target.CPU_NAME == {environment["NUMBA_CPU_NAME"]!r}
        target.LANES = {lanes}
        raise SystemExit(pytest.main([{str(test_path)!r}, "-k", "autograd or nan or split"]))"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True)


def test_every_kernel_calls_only_the_c_library_and_compiles_for_arm64(monkeypatch):
    monkeypatch.setattr(cache, "_loaded_kernels", {})
    activations = "leaky_relu", "gelu", "silu", "tanh", "sigmoid"
    trials = [{"model": mlp(9, activation=name, dropout=0.1)} for name in activations]
    trials += [{"model": cnn()}, {"model": cnn(batch_norm=True), "augmentation": AFFINE}]
    for changes in trials:
        CompiledTrainer(
            create_spec(create_noise_dataset(), **changes),
            create_noise_dataset(),
            TrainingState({}),
        )
    signatures = {signature.name: signature for signature in cache._loaded_kernels}
    modules = {path.stem for path in Path(kernels.__file__).parent.glob("[a-z]*.py")}
    assert {name.partition(".")[0] for name in signatures} == modules
    for signature in signatures.values():
        module = build_module(signature, "entry_point")
        assert is_self_contained(module)
        assert not re.search(r"llvm\.(x86|aarch64)\.|\basm\b", str(module))
        assert "entry_point:" in compile_for_arm64(module)
