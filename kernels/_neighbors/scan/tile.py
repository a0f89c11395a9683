"""The register tile: TILE_QUERIES queries against one panel of rows, two vectors wide.

A tile is a tuple of vectors with a lane for each row. `steps` says what a step adds to a lane.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._runtime.simd import (
    I64,
    REGISTER_BYTES,
    REGISTER_COUNT,
    VectorType,
    emit_address,
    emit_compare,
    emit_generic,
    emit_shuffle,
    emit_splat,
)
from .steps import emit_step

PANEL_BYTES = 2 * REGISTER_BYTES
# Two accumulators for each query, beside the panel's two vectors, a broadcast and two products.
TILE_QUERIES = 5 if REGISTER_COUNT == 16 else 8


@intrinsic
def add_squares(_: Any, sums: Any, values: Any) -> Any:
    """Add the squares of a register of int16 to a register of int32, two to a lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_step(builder, None, types.int32, args[0], args[1], args[1])

    return sums(sums, values), emit


def _load_panel(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> list[Any]:
    lanes = REGISTER_BYTES * 8 // array_type.dtype.bitwidth
    positions = (position, builder.add(position, I64(lanes)))
    return [
        builder.load(emit_address(context, builder, array_type, array, at, lanes), align=1)
        for at in positions
    ]


def _broadcast(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    address = emit_address(context, builder, array_type, array, position, 1)
    word = builder.load(builder.bitcast(address, address.type.pointee.element.as_pointer()))
    return emit_splat(builder, word, REGISTER_BYTES * 8 // array_type.dtype.bitwidth)


@intrinsic
def start_tile(_: Any, starts: Any, row: Any, biases: Any, query: Any) -> Any:
    """The tile whose lane for query i and row j is `biases[query + i] + starts[row + j]`."""
    vector = VectorType(starts.dtype, REGISTER_BYTES * 8 // starts.dtype.bitwidth)
    tile = types.UniTuple(vector, 2 * TILE_QUERIES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = _load_panel(context, builder, starts, args[0], args[1])
        add = builder.fadd if vector.is_float else builder.add
        sums = []
        for i in range(TILE_QUERIES):
            bias = _broadcast(context, builder, biases, args[2], builder.add(args[3], I64(i)))
            sums += [add(half, bias) for half in halves]
        return context.make_tuple(builder, tile, sums)

    return tile(starts, types.int64, biases, types.int64), emit


@intrinsic
def lower_by_limits(_: Any, tile: Any, limits: Any, row: Any, own_limits: Any, query: Any) -> Any:
    """Take the larger of `own_limits[query + i]` and `limits[row + j]` off the lane for query i and row j."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = cgutils.unpack_tuple(builder, args[0])
        halves = _load_panel(context, builder, limits, args[1], args[2])
        for i in range(TILE_QUERIES):
            own = _broadcast(context, builder, own_limits, args[3], builder.add(args[4], I64(i)))
            for side, half in enumerate(halves):
                sums[2 * i + side] = builder.sub(sums[2 * i + side], emit_generic(builder, "smax", own, half))
        return context.make_tuple(builder, tile, sums)

    return tile(tile, limits, types.int64, own_limits, types.int64), emit


@intrinsic
def step_tile(
    _: Any, norm: Any, tile: Any, panels: Any, at: Any, queries: Any, first: Any, stride: Any
) -> Any:
    """Add one word of features: the rows' at `panels[at]`, query i's at `queries[first + i * stride]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = cgutils.unpack_tuple(builder, args[1])
        halves = _load_panel(context, builder, panels, args[2], args[3])
        if REGISTER_COUNT == 16 and tile.dtype.is_float and norm != types.none:
            # Two such steps at once would spill registers, and LLVM unrolls no loop that holds assembly.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        for i in range(TILE_QUERIES):
            position = builder.add(args[5], builder.mul(args[6], I64(i)))
            query = _broadcast(context, builder, queries, args[4], position)
            for side, half in enumerate(halves):
                at = 2 * i + side
                sums[at] = emit_step(builder, norm, panels.dtype, sums[at], query, half)
        return context.make_tuple(builder, tile, sums)

    return tile(norm, tile, panels, types.int64, queries, types.int64, types.int64), emit


@intrinsic
def add_sums(_: Any, tile: Any, sums: Any, at: Any) -> Any:
    """Add what the matrix unit has summed: a panel's width of `sums` for each query, from `at` on."""
    lanes = tile.dtype.lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        add, added = builder.fadd if tile.dtype.is_float else builder.add, []
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[0])):
            position = builder.add(args[2], I64(index * lanes))
            address = emit_address(context, builder, sums, args[1], position, lanes)
            added.append(add(vector, builder.load(address, align=1)))
        return context.make_tuple(builder, tile, added)

    return tile(tile, sums, types.int64), emit


def _sign_bits(builder: Any, vector: Any) -> Any:
    negative = builder.icmp_signed("<", vector, ir.Constant(vector.type, None))
    return builder.zext(builder.bitcast(negative, ir.IntType(vector.type.count)), I64)


def _as_integers(builder: Any, vector_type: VectorType, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(vector_type.dtype.bitwidth), vector_type.lanes))


@intrinsic
def any_negative(_: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        union, *others = (
            _as_integers(builder, tile.dtype, v) for v in cgutils.unpack_tuple(builder, args[0])
        )
        for other in others:
            union = builder.or_(union, other)
        return builder.icmp_signed("!=", _sign_bits(builder, union), I64(0))

    return types.boolean(tile), emit


@intrinsic
def store_tile(_: Any, tile: Any, out: Any, at: Any, stride: Any) -> Any:
    """Write query i's lanes to `out` from `at + i * stride` on."""
    lanes = tile.dtype.lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[0])):
            position = builder.add(builder.mul(args[3], I64(index // 2)), I64(index % 2 * lanes))
            address = emit_address(context, builder, out, args[1], builder.add(args[2], position), lanes)
            builder.store(vector, address, align=1)

    return types.void(tile, out, types.int64, types.int64), emit


@intrinsic
def keep_lowest(
    _: Any, tile: Any, lowest: Any, marks: Any, at: Any, stride: Any, mark: Any, allowed: Any
) -> Any:
    """Like `store_tile`, for only the lanes that are below those in `lowest`. `marks` gets `mark` there.

    `allowed` has a bit for each row of the panel, and the lanes of the other rows are left out.
    """
    lanes = tile.dtype.lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        new_marks = emit_splat(builder, args[5], lanes)
        halves = [builder.trunc(builder.lshr(args[6], I64(at)), ir.IntType(lanes)) for at in (0, lanes)]
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[0])):
            position = builder.add(builder.mul(args[4], I64(index // 2)), I64(index % 2 * lanes))
            position = builder.add(args[3], position)
            addresses = [emit_address(context, builder, lowest, out, position, lanes) for out in args[1:3]]
            olds = [builder.load(address, align=1) for address in addresses]
            is_lower = emit_compare(builder, tile.dtype, "<", vector, olds[0])
            is_kept = builder.and_(is_lower, builder.bitcast(halves[index % 2], is_lower.type))
            for address, new, old in zip(addresses, (vector, new_marks), olds, strict=True):
                builder.store(builder.select(is_kept, new, old), address, align=1)

    return types.void(tile, lowest, lowest, types.int64, types.int64, lowest.dtype, types.int64), emit


@intrinsic
def negative_lanes(_: Any, tile: Any, masks: Any) -> Any:
    """Set `masks[i]` to the bits of query i's negative lanes. Returns the bits of the queries with any."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = [_as_integers(builder, tile.dtype, v) for v in cgutils.unpack_tuple(builder, args[0])]
        queries = I64(0)
        for i in range(TILE_QUERIES):
            both = emit_shuffle(builder, sums[2 * i], range(2 * tile.dtype.lanes), sums[2 * i + 1])
            mask = _sign_bits(builder, both)
            address = emit_address(context, builder, masks, args[1], I64(i), 1)
            builder.store(mask, builder.bitcast(address, I64.as_pointer()))
            has_any = builder.zext(builder.icmp_signed("!=", mask, I64(0)), I64)
            queries = builder.or_(queries, builder.shl(has_any, I64(i)))
        return queries

    return types.int64(tile, masks), emit
