"""Pointer arithmetic for kernels, and transfers between memory and register tiles.

Offsets count elements. A `row_count` or `vector_count` must be a compile-time constant.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, lower_builtin, type_callable

from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.jit.tile import VECTOR, TileType, emit_broadcast

type Pointer = Any  # for the annotations of kernels

MASK_BITS = 64
INDEX = ir.IntType(64)

# Each intrinsic takes Numba's types of its arguments, and returns a signature and an IR generator.
define_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic(prefer_literal=True)


@type_callable(operator.add)
def _type_pointer_addition(_: Any) -> Any:
    return lambda pointer, offset: pointer if isinstance(pointer, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)  # type: ignore[untyped-decorator]
def _add_to_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


def _get_constant(argument: Any) -> int:
    if not isinstance(argument, types.IntegerLiteral):
        raise errors.RequireLiteralValue(f"expected a compile-time constant, got {argument}")
    return int(argument.literal_value)


def _emit_addresses(builder: Any, tile: TileType, pointer: Any, offsets: Any = None) -> list[Any]:
    """Return the address of each vector of a tile. Without `offsets`, its rows are contiguous."""
    addresses = []
    for row, column in tile.list_positions():
        offset = INDEX(row * tile.vector_count * LANES)
        if offsets is not None:
            offset = builder.extract_value(offsets, row)
        address = builder.gep(builder.gep(pointer, [offset]), [INDEX(column * LANES)])
        addresses.append(builder.bitcast(address, VECTOR.as_pointer()))
    return addresses


def _generate_load(_: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses = _emit_addresses(builder, signature.return_type, *values)
    return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])


def _generate_store(_: Any, builder: Any, signature: Any, values: Any) -> None:
    *location, tile = values
    for index, address in enumerate(_emit_addresses(builder, signature.args[-1], *location)):
        builder.store(builder.extract_value(tile, index), address, align=4)


def _generate_sized_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _generate_load(context, builder, signature, values[:-1])


@define_intrinsic
def create_zeros(_: Any, row_count: Any, vector_count: Any) -> Any:
    tile = TileType(_get_constant(row_count), _get_constant(vector_count))
    return tile(row_count, vector_count), lambda *_: tile.llvm_type(None)


@define_intrinsic
def load(_: Any, pointer: Any) -> Any:
    """Load one vector."""
    return TileType(1, 1)(pointer), _generate_load


@define_intrinsic
def load_row(_: Any, pointer: Any, vector_count: Any) -> Any:
    """Load consecutive vectors as one row."""
    return TileType(1, _get_constant(vector_count))(pointer, vector_count), _generate_sized_load


@define_intrinsic
def load_column(_: Any, pointer: Any, row_count: Any) -> Any:
    """Load consecutive vectors as one column."""
    return TileType(_get_constant(row_count), 1)(pointer, row_count), _generate_sized_load


@define_intrinsic
def load_rows(_: Any, pointer: Any, offsets: Any, vector_count: Any) -> Any:
    """Load consecutive vectors from each of `pointer + offsets`."""
    tile = TileType(len(offsets), _get_constant(vector_count))
    return tile(pointer, offsets, vector_count), _generate_sized_load


@define_intrinsic
def store(_: Any, pointer: Any, tile: Any) -> Any:
    """Store a tile as consecutive vectors."""
    return types.void(pointer, tile), _generate_store


@define_intrinsic
def store_rows(_: Any, pointer: Any, offsets: Any, tile: Any) -> Any:
    """Store the rows of a tile at `pointer + offsets`."""
    return types.void(pointer, offsets, tile), _generate_store


@define_intrinsic
def add_to_rows(_: Any, pointer: Any, offsets: Any, tile: Any) -> Any:
    """Add the rows of a tile to those at `pointer + offsets`, one vector after another."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> None:
        for index, address in enumerate(_emit_addresses(builder, tile, *values[:2])):
            addend = builder.extract_value(values[2], index)
            builder.store(builder.fadd(builder.load(address, align=4), addend), address, align=4)

    return types.void(pointer, offsets, tile), generate


@define_intrinsic
def broadcast_rows(_: Any, pointer: Any, offsets: Any) -> Any:
    """Return a column of vectors, each filled with one scalar of `pointer[offsets]`."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = [builder.gep(values[0], [i]) for i in cgutils.unpack_tuple(builder, values[1])]
        vectors = [emit_broadcast(builder, builder.load(address)) for address in addresses]
        return cgutils.pack_array(builder, vectors)

    return TileType(len(offsets), 1)(pointer, offsets), generate


@define_intrinsic
def load_offsets(_: Any, pointer: Any, row_count: Any) -> Any:
    """Load consecutive integers as a tuple."""
    count = _get_constant(row_count)

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = [builder.gep(values[0], [INDEX(index)]) for index in range(count)]
        return cgutils.pack_array(builder, [builder.load(address) for address in addresses])

    return types.UniTuple(pointer.dtype, count)(pointer, row_count), generate


@define_intrinsic
def load_nonzero_mask(_: Any, pointer: Any) -> Any:
    """Return an integer whose bit `i` says whether the byte `pointer[i]` is nonzero."""
    byte_vector = ir.VectorType(ir.IntType(8), MASK_BITS)

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        content = builder.load(builder.bitcast(values[0], byte_vector.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", content, byte_vector(None)), INDEX)

    return types.int64(pointer), generate


@define_intrinsic
def find_lowest_bit(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero integer."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate
