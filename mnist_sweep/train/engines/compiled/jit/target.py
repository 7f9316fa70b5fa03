"""The CPU that kernels are compiled for: the host's, unless Numba's variables override it."""

import os

from llvmlite import binding as llvm

CPU_NAME = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
CPU_FEATURES = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if CPU_NAME == "generic" else llvm.get_host_cpu_features().flatten()
)
TRIPLE = llvm.get_process_triple()

# The float32 values in a vector. On arm64, a vector takes 2 of 32 registers; with AVX2, 1 of 16.
LANES = 16 if "+avx512f" in CPU_FEATURES else 8


def create_target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(TRIPLE)
    relocation = "static" if target.name.startswith("x86") else "default"  # as Numba's JIT has it
    return target.create_target_machine(
        CPU_NAME, CPU_FEATURES, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
