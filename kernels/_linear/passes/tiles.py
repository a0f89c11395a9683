"""The register tiles of a dense logistic pass, over arrays that are laid out in *blocks*.

A block is `LANES` columns of a panel: one vector for each of its `PANEL_ROWS` rows, one after another. So
every tile walks its operands in order, by constant steps, however many columns there are.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._runtime.simd import (
    I32,
    I64,
    VectorType,
    emit_address,
    emit_call,
    emit_generic,
    emit_shuffle,
    emit_splat,
)
from ..gram import LANES, PANEL_ROWS

LINE = 8  # float64 values in a cache line
BLOCK = (PANEL_ROWS + LANES) * LANES  # with a gap, so that one row's blocks fall in different cache sets


def _emit_prefetch(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> None:
    address = builder.gep(context.make_array(array_type)(context, builder, array).data, [position])
    operands = [builder.bitcast(address, cgutils.voidptr_t), I32(0), I32(2), I32(1)]
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), operands)


@intrinsic
def prefetch_far(_: Any, array: Any, position: Any) -> Any:
    """Like `prefetch`, but only into the second level of the cache, so that the panel keeps the first."""
    return types.void(array, types.int64), lambda c, builder, s, args: _emit_prefetch(
        c, builder, array, *args
    )


@intrinsic
def repeat(_: Any, vector: Any) -> Any:
    """`LANES` copies of a vector, end to end: one for each row of a square of a block."""
    result = VectorType(vector.dtype, LANES * LANES)
    return result(vector), lambda c, builder, s, args: emit_shuffle(builder, args[0], [*range(LANES)] * LANES)


@intrinsic
def row_totals(_: Any, square: Any) -> Any:
    """The sum of each row of a square. Rows are folded in pairs, so that each shuffle serves them all."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [emit_shuffle(builder, args[0], range(at, at + LANES)) for at in range(0, LANES**2, LANES)]
        while len(rows) > 1:
            gap = LANES // len(rows)
            own = [i + LANES * bool(i & gap) for i in range(LANES)]
            partner = [i ^ gap for i in own]
            rows = [
                builder.fadd(emit_shuffle(builder, a, own, b), emit_shuffle(builder, a, partner, b))
                for a, b in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return VectorType(square.dtype, LANES)(square), emit


def product_tile(rows: int, blocks: int, row_step: int, step: int) -> Any:
    """`add(c, a, b, ahead)`, which adds a product to `rows` x `blocks` vectors that stay in registers.

    Each argument is an array and a position in it, and `c` and `ahead` have a stride too:

        c[r * stride + j] += the sum over i < PANEL_ROWS of a[r * row_step + i * step] * b[row i, column j]

    `b` is in blocks. Meanwhile `ahead[i * stride]` is prefetched.
    """

    @intrinsic
    def add(_: Any, c: Any, a: Any, b: Any, ahead: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            parts = [cgutils.unpack_tuple(builder, arg) for arg in args]

            def address(operand: int, index: Any, stride: Any, offset: int, lanes: int) -> Any:
                array, start = parts[operand][:2]
                position = builder.add(builder.add(start, builder.mul(index, stride)), I64(offset))
                return emit_address(context, builder, signature.args[operand][0], array, position, lanes)

            zero = ir.Constant(ir.VectorType(ir.DoubleType(), LANES), None)
            sums = {cell: cgutils.alloca_once_value(builder, zero) for cell in np.ndindex(rows, blocks)}
            for r in range(rows):  # a large `c` is far away, and has the whole loop in which to arrive
                row_start = builder.add(parts[0][1], builder.mul(I64(r), parts[0][2]))
                for j in sorted({*range(0, blocks * LANES, LINE), blocks * LANES - 1}):
                    _emit_prefetch(context, builder, c[0], parts[0][0], builder.add(row_start, I64(j)))
            upcoming, start, pace = parts[3]
            with cgutils.for_range(builder, I64(PANEL_ROWS)) as loop:
                i = loop.index
                _emit_prefetch(context, builder, ahead[0], upcoming, builder.add(start, builder.mul(i, pace)))
                row = [
                    builder.load(address(2, i, I64(LANES), j * BLOCK, LANES), align=1) for j in range(blocks)
                ]
                for r in range(rows):
                    single = builder.load(address(1, i, I64(step), r * row_step, 1), align=1)
                    factor = emit_splat(builder, builder.extract_element(single, I32(0)), LANES)
                    for j in range(blocks):
                        added = emit_generic(builder, "fmuladd", factor, row[j], builder.load(sums[r, j]))
                        builder.store(added, sums[r, j])
            for (r, j), slot in sums.items():
                target = address(0, I64(r), parts[0][2], j * LANES, LANES)
                builder.store(
                    builder.fadd(builder.load(target, align=1), builder.load(slot)), target, align=1
                )

        return types.void(c, a, b, ahead), emit

    return add
