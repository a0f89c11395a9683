"""Dot products of float64 rows that lie in memory: one at a time, or a tile that shares its loads."""

from typing import Any

from .._runtime.compile import Array, inlined, routine
from .._runtime.simd import Vector, element, fma, load, load_first, put, splat, store, total
from .gram import LANES, STRIP

TILE_ROWS, TILE_COLUMNS = 4, 3  # twelve sums and four operands fill sixteen registers
TILE_SIZE = TILE_ROWS * TILE_COLUMNS


@inlined
def dot(a: Array, a_start: int, b: Array, b_start: int, length: int) -> float:
    whole = length - length % STRIP
    sums = splat(0.0, STRIP)
    for j in range(0, whole, STRIP):
        sums = fma(load(a, a_start + j, STRIP), load(b, b_start + j, STRIP), sums)
    result = total(sums)
    for j in range(whole, length):
        result += element(a, a_start + j) * element(b, b_start + j)
    return result


@inlined
def add_multiple(source: Array, start: int, factor: float, target: Array, length: int) -> None:
    """target[:length] += factor * source.flat[start : start + length]"""
    whole = length - length % LANES
    for j in range(0, whole, LANES):
        store(target, j, fma(load(source, start + j, LANES), factor, load(target, j, LANES)))
    for j in range(whole, length):
        put(target, j, element(target, j) + factor * element(source, start + j))


@inlined
def add_products(a: Vector, b: Any, sums: Any) -> Any:
    """One row of a tile: `b` and `sums` are three vectors each."""
    return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2])


@inlined
def put_totals(sums: Any, row: int, out: Array) -> None:
    put(out, row * TILE_COLUMNS, total(sums[0]))
    put(out, row * TILE_COLUMNS + 1, total(sums[1]))
    put(out, row * TILE_COLUMNS + 2, total(sums[2]))


@inlined
def four_rows(top: int, last: int, width: int, column: int) -> tuple[int, int, int, int]:
    """Where a tile's rows start. Those past `last` repeat it."""
    start, end = top * width + column, last * width + column
    return start, min(start + width, end), min(start + 2 * width, end), min(start + 3 * width, end)


@routine
def dot_tile(A: Array, a: Any, B: Array, b: Any, length: int, out: Array) -> None:
    """out[r * TILE_COLUMNS + c] = the product of the rows at positions a[r] of A and b[c] of B."""
    zero, whole = splat(0.0, LANES), length - length % LANES
    first = second = third = fourth = (zero, zero, zero)
    for j in range(0, whole, LANES):
        others = (load(B, b[0] + j, LANES), load(B, b[1] + j, LANES), load(B, b[2] + j, LANES))
        first = add_products(load(A, a[0] + j, LANES), others, first)
        second = add_products(load(A, a[1] + j, LANES), others, second)
        third = add_products(load(A, a[2] + j, LANES), others, third)
        fourth = add_products(load(A, a[3] + j, LANES), others, fourth)
    rest = length - whole
    if rest > 0:
        others = (
            load_first(B, b[0] + whole, rest, LANES),
            load_first(B, b[1] + whole, rest, LANES),
            load_first(B, b[2] + whole, rest, LANES),
        )
        first = add_products(load_first(A, a[0] + whole, rest, LANES), others, first)
        second = add_products(load_first(A, a[1] + whole, rest, LANES), others, second)
        third = add_products(load_first(A, a[2] + whole, rest, LANES), others, third)
        fourth = add_products(load_first(A, a[3] + whole, rest, LANES), others, fourth)
    put_totals(first, 0, out)
    put_totals(second, 1, out)
    put_totals(third, 2, out)
    put_totals(fourth, 3, out)
