"""A register tile for Numba, which has no vector type: rows of vectors of `LANES` floats.

Operators work lane by lane. As in NumPy, a scalar, a single row or a single column of vectors is
broadcast. The generated IR is portable: LLVM maps it to the registers that the target has.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from mnist_sweep.train.engines.compiled.jit.target import LANES

type Tile = Any  # for the annotations of kernels
Emitter = Callable[..., Any]  # takes an IR builder and a vector of each operand

VECTOR = ir.VectorType(ir.FloatType(), LANES)
INTEGER_VECTOR = ir.VectorType(ir.IntType(32), LANES)


class TileType(types.Type):
    def __init__(self, row_count: int, vector_count: int, *, is_mask: bool = False) -> None:
        self.row_count, self.vector_count = row_count, vector_count
        vector = ir.VectorType(ir.IntType(1), LANES) if is_mask else VECTOR
        self.llvm_type = ir.ArrayType(vector, row_count * vector_count)
        super().__init__(f"Tile({row_count}, {vector_count}, {is_mask})")

    def list_positions(self) -> list[tuple[int, int]]:
        return list(itertools.product(range(self.row_count), range(self.vector_count)))

    def extract_vector(self, builder: Any, tile: Any, row: int, column: int) -> Any:
        index = row % self.row_count * self.vector_count + column % self.vector_count
        return builder.extract_value(tile, index)


@register_model(TileType)
class TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile_type: TileType) -> None:
        super().__init__(manager, tile_type, tile_type.llvm_type)  # type: ignore[no-untyped-call]


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, INTEGER_VECTOR(None))


def _define_lanewise(function: Any, arity: int, emit: Emitter, *, is_mask: bool = False) -> None:
    """Implement `function` for `arity` operands, of which at least one is a tile."""

    def infer_type(*operands: Any) -> TileType | None:
        tiles = [operand for operand in operands if isinstance(operand, TileType)]
        if not tiles:
            return None
        row_count = max(tile.row_count for tile in tiles)
        return TileType(row_count, max(tile.vector_count for tile in tiles), is_mask=is_mask)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def get_vector(operand: Any, value: Any, position: tuple[int, int]) -> Any:
            if isinstance(operand, TileType):
                return operand.extract_vector(builder, value, *position)
            return emit_broadcast(builder, context.cast(builder, value, operand, types.float32))

        operands = list(zip(signature.args, values, strict=True))
        vectors = [
            emit(builder, *(get_vector(*operand, position) for operand in operands))
            for position in signature.return_type.list_positions()
        ]
        return cgutils.pack_array(builder, vectors)

    typers: dict[int, Callable[..., Any]] = {  # Numba binds the operands to named parameters
        1: lambda x: infer_type(x),
        2: lambda x, y: infer_type(x, y),
        3: lambda x, y, z: infer_type(x, y, z),
    }
    type_callable(function)(lambda _: typers[arity])
    for operand_types in itertools.product([TileType, types.Number], repeat=arity):
        if TileType in operand_types:
            lower_builtin(function, *operand_types)(generate)


def _call_intrinsic(name: str) -> Emitter:
    def emit(builder: Any, vector: Any) -> Any:
        function_type, symbol = ir.FunctionType(VECTOR, [VECTOR]), f"llvm.{name}.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        return builder.call(function, [vector])

    return emit


def _emit_exponent_shift(builder: Any, vector: Any) -> Any:
    bits = builder.shl(builder.bitcast(vector, INTEGER_VECTOR), INTEGER_VECTOR([23] * LANES))
    return builder.bitcast(bits, VECTOR)


def where(mask: Tile, if_true: Tile, if_false: Tile) -> Tile:
    """Select lane by lane. `mask` is the result of a comparison."""


def sqrt(tile: Tile) -> Tile:
    """Return each lane's square root."""


def shift_to_exponent(tile: Tile) -> Tile:
    """Return the floats whose sign and exponent are the 9 lowest bits of each lane."""


_define_lanewise(operator.add, 2, ir.IRBuilder.fadd)
_define_lanewise(operator.iadd, 2, ir.IRBuilder.fadd)
_define_lanewise(operator.sub, 2, ir.IRBuilder.fsub)
_define_lanewise(operator.mul, 2, ir.IRBuilder.fmul)
_define_lanewise(operator.truediv, 2, ir.IRBuilder.fdiv)
_define_lanewise(operator.neg, 1, ir.IRBuilder.fneg)
_define_lanewise(operator.lt, 2, lambda b, x, y: b.fcmp_ordered("<", x, y), is_mask=True)
_define_lanewise(operator.gt, 2, lambda b, x, y: b.fcmp_ordered(">", x, y), is_mask=True)
_define_lanewise(operator.ne, 2, lambda b, x, y: b.fcmp_unordered("!=", x, y), is_mask=True)
_define_lanewise(abs, 1, _call_intrinsic("fabs"))
_define_lanewise(sqrt, 1, _call_intrinsic("sqrt"))
_define_lanewise(where, 3, ir.IRBuilder.select)
_define_lanewise(shift_to_exponent, 1, _emit_exponent_shift)
