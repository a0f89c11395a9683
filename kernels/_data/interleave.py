"""Lays separate columns, as a data frame holds them, side by side in a C-ordered matrix."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic

from .._runtime.compile import Array, kernel, shared
from .._runtime.simd import CACHE_LINE, I64, emit_address, emit_shuffle, item_bytes, prefetch
from .._runtime.threads import run_tasks
from .copies import MIN_SHARED_SIZE, TASK_ELEMENTS

TILE_ROWS = 128  # a run of each column that the processor prefetches, while a line for each row stays in L1
WIDE_ROW_BYTES = 4096  # two tiles of longer rows would not stay in L2
SIDE = 8  # of the squares that are transposed in registers


class Columns(NamedTuple):
    """Where a matrix's columns lie. It does not keep them alive."""

    addresses: Array
    positions: Array  # in the matrix; they rise
    like: Array  # empty, of the columns' dtype


def locate(columns: Sequence[Array], positions: Sequence[int], n: int, dtype: Any) -> Columns:
    for column in columns:
        if column.shape != (n,) or column.dtype != dtype or not column.flags.c_contiguous:
            raise ValueError(f"Every column must hold {n} single values of {dtype}, side by side.")
    addresses = np.array([column.ctypes.data for column in columns], np.int64)
    return Columns(addresses, np.array(positions, np.int64), np.empty(0, dtype))


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """An integer address as a pointer to elements of the type of `like`, an array or a number."""
    pointer_type = types.CPointer(getattr(like, "dtype", like))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer_type))

    return pointer_type(address, like), emit


@intrinsic
def _copy_square(_: Any, addresses: Any, first: Any, top: Any, out: Any, at: Any, stride: Any) -> Any:
    """out.flat[at + i * stride + j] = element `top + i` at `addresses[first + j]`, for i, j below SIDE."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_data_type(out.dtype), SIDE)
        lines = []
        for j in range(SIDE):
            slot = emit_address(context, builder, addresses, args[0], builder.add(args[1], I64(j)), 1)
            address = builder.load(builder.bitcast(slot, I64.as_pointer()))
            start = builder.gep(builder.inttoptr(address, vector.element.as_pointer()), [args[2]])
            lines.append(builder.load(builder.bitcast(start, vector.as_pointer()), align=1))
        half = SIDE // 2
        zipped = [[low + lane // 2 + SIDE * (lane % 2) for lane in range(SIDE)] for low in (0, half)]
        for _ in range(half.bit_length()):  # each round rotates the bits of (line, lane) by one
            lines = [emit_shuffle(builder, lines[j], z, lines[j + half]) for j in range(half) for z in zipped]
        for i, line in enumerate(lines):
            position = builder.add(args[4], builder.mul(args[5], I64(i)))
            builder.store(line, emit_address(context, builder, out, args[3], position, SIDE), align=1)

    return types.void(addresses, types.int64, types.int64, out, types.int64, types.int64), emit


@kernel
def _copy_tiles(columns: Columns, first: int, out: Array) -> None:
    """out[i, positions[c]] = element `first + i` of column c"""
    addresses, positions = columns.addresses, columns.positions
    n, width = out.shape
    height = TILE_ROWS if width * item_bytes(out) <= WIDE_ROW_BYTES else TILE_ROWS // 4
    for top in range(0, n, height):
        bottom, c = min(n, top + height), 0
        ahead = bottom * width  # the next tile is fetched in order, since it will be written in none
        while c < len(addresses):
            last = c + SIDE - 1
            if last < len(addresses) and positions[last] - positions[c] == SIDE - 1 and n >= SIDE:
                for row in range(top, bottom, SIDE):
                    start = min(row, n - SIDE)  # the last square may overlap the one before
                    _copy_square(addresses, c, first + start, out, start * width + positions[c], width)
                    for at in range(0, SIDE * SIDE if bottom < n else 0, CACHE_LINE // item_bytes(out)):
                        prefetch(out, ahead + at)
                    ahead += SIDE * SIDE
                c += SIDE
            else:
                column, j = (
                    carray(pointer(addresses[c] + first * out.itemsize, out), n),
                    np.uint64(positions[c]),
                )
                for i in range(np.uint64(top), np.uint64(bottom)):
                    out[i, j] = column[i]
                c += 1


@kernel
def _copy_block(task: int, height: int, columns: Columns, out: Array) -> None:
    _copy_tiles(columns, task * height, out[task * height : (task + 1) * height])


def interleave(columns: Mapping[int, Array], out: Array, n_jobs: int | None = 1) -> None:
    """`out[:, position] = column` for each item. The other columns of `out` are left as they are."""
    positions = sorted(columns)
    ready = [np.require(columns[position], out.dtype, ["C", "A"]) for position in positions]
    _copy_columns(locate(ready, positions, len(out), out.dtype), out, n_jobs)


def in_c_order(X: Array, n_jobs: int | None) -> Array:
    """A copy of a float matrix, each of whose columns lies side by side."""
    positions, out = np.arange(X.shape[1]), np.empty(X.shape, X.dtype)
    _copy_columns(
        Columns(X.ctypes.data + positions * X.strides[1], positions, np.empty(0, X.dtype)), out, n_jobs
    )
    return out


def _copy_columns(columns: Columns, out: Array, n_jobs: int | None) -> None:
    if out.size < MIN_SHARED_SIZE:
        _copy_tiles(columns, 0, out)
    else:
        height = TILE_ROWS * max(1, TASK_ELEMENTS // (TILE_ROWS * out.shape[1]))
        run_tasks(_copy_block, -(-len(out) // height), (height, columns, out), work=out.size, n_jobs=n_jobs)


@shared
def column_from(columns: Columns, c: int, first: int) -> Array:
    """Column c from its row `first` on, for access that does not check its length."""
    return carray(pointer(columns.addresses[c] + first * item_bytes(columns.like), columns.like), 1)


@shared
def copy_rows(columns: Columns, first: int, count: int) -> Array:
    """Of `columns` that fill a matrix."""
    rows = np.empty((count, len(columns.addresses)), columns.like.dtype)
    _copy_tiles(columns, first, rows)
    return rows
