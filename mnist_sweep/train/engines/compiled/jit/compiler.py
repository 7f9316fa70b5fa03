"""Compiles a kernel to an LLVM module that needs neither Numba's runtime nor Python."""

import importlib
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types

from mnist_sweep.train.engines.compiled.jit.call import Signature
from mnist_sweep.train.engines.compiled.jit.target import create_target_machine

C_LIBRARY_FUNCTIONS = "expf", "logf"
KERNEL_PACKAGE = "mnist_sweep.train.engines.compiled.kernels"

# Of the fast-math flags, `nnan` and `ninf` would hide divergence, and `reassoc` would break `exp`.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
INLINE_OPTIONS: dict[str, Any] = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels."""
    return cast(Function, numba.njit(**OPTIONS, **INLINE_OPTIONS)(function))


def build_module(signature: Signature, symbol: str) -> llvm.ModuleRef:
    """Return a module whose only export, `symbol`, calls the kernel with packed arguments."""
    module_name, function_name = signature.name.split(".")
    function = getattr(importlib.import_module(f"{KERNEL_PACKAGE}.{module_name}"), function_name)
    argument_types = [_get_numba_type(name) for name in signature.argument_types]
    callback = numba.cfunc(types.void(*argument_types), **OPTIONS)(function)
    module = llvm.parse_assembly(callback.inspect_llvm())
    module.link_in(_build_entry_point(signature, symbol, callback.native_name))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    # No kernel raises, so these passes remove the callback's error handling, which calls Python.
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    options = llvm.create_pipeline_tuning_options()
    passes.run(module, llvm.create_pass_builder(create_target_machine(), options))
    return module


def is_self_contained(module: llvm.ModuleRef) -> bool:
    """Return whether a process without Numba can link `module`; not so with `NUMBA_OPT=0`."""
    values = *module.functions, *module.global_variables
    names = [value.name for value in values if value.is_declaration]
    return all(name.startswith("llvm.") or name in C_LIBRARY_FUNCTIONS for name in names)


def _get_numba_type(argument_type: str | int) -> Any:
    if isinstance(argument_type, int):
        return types.literal(argument_type)
    scalar_type = getattr(types, argument_type.removesuffix("*"))
    return types.CPointer(scalar_type) if argument_type.endswith("*") else scalar_type


def _get_llvm_type(argument_type: str | int) -> ir.Type:
    if str(argument_type).endswith("*"):
        return ir.PointerType()
    return ir.FloatType() if argument_type == "float32" else ir.IntType(64)


def _build_entry_point(signature: Signature, symbol: str, kernel_symbol: str) -> llvm.ModuleRef:
    module = ir.Module()
    field_types = [_get_llvm_type(name) for name in signature.argument_types]
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), field_types), kernel_symbol)
    entry_point = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.PointerType()]), symbol)
    builder = ir.IRBuilder(entry_point.append_basic_block())
    fields = builder.load(entry_point.args[0], typ=ir.LiteralStructType(field_types))
    builder.call(kernel, [builder.extract_value(fields, i) for i in range(len(field_types))])
    builder.ret_void()
    return llvm.parse_assembly(str(module))
