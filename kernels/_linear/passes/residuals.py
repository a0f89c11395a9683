"""Residuals and their products with the columns, in twice the precision of float64.

At the least-squares solution the products cancel to zero, so in plain arithmetic only their rounding would
be left. Here a number is a pair (high, low), where `low` collects what rounding took from `high`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import Vector, element, emit_generic, fma, load, splat, store
from ..._runtime.threads import run_tasks
from ..gram import LANES, PANEL_ROWS, Round, rounds


class Line(NamedTuple):
    """The residual is y - theta[0] - X @ theta[1:]. Products are taken with 1 and with X - `centre[1:]`."""

    theta: Array
    centre: Array


class CodeOffsets(NamedTuple):
    """Indicators as codes. The residual also loses coef[starts[c] + codes[i, c]] for each code from 0 up."""

    codes: Array
    starts: Array
    coef: Array


@intrinsic
def _product_error(_: Any, a: Any, b: Any, product: Any) -> Any:
    """a * b - product, exactly: unlike `fma`, this is fused even where the processor has to emulate it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_generic(builder, "fma", args[0], args[1], builder.fneg(args[2]))

    return a(a, b, product), emit


@inlined
def _exact_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@inlined
def _add_product(high: Vector, low: Vector, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    product = a * b
    high, error = _exact_sum(high, product)
    return high, low + (error + _product_error(a, b, product))


@inlined
def _less_levels(y: float, lookups: CodeOffsets, row: int) -> tuple[float, float]:
    low = 0.0
    for c in range(len(lookups.starts)):
        code = lookups.codes[row, c]
        if code >= 0:
            y, error = _exact_sum(y, -lookups.coef[lookups.starts[c] + code])
            low += error
    return y, low


@inlined
def _add_to_levels(high: float, low: float, lookups: CodeOffsets, row: int, sums: Array) -> None:
    for c in range(len(lookups.starts)):
        code = lookups.codes[row, c]
        if code >= 0:
            level = lookups.starts[c] + code
            sums[level, 0], error = _exact_sum(sums[level, 0], high)
            sums[level, 1] += error + low


@kernel
def _sum_products(
    task: int, split: Round, X: Array, y: Array, weights: Array, line: Line, lookups: CodeOffsets, sums: Any
) -> None:
    """`sums` has pairs (tasks, 2 + columns, 2, LANES), for the constant, each column and the residual itself;
    and pairs (tasks, len(lookups.coef), 2), for the levels.
    """
    d, zero = X.shape[1], splat(0.0, LANES)
    columns, mine = np.zeros((1 + d + 1, PANEL_ROWS)), sums[0][task]  # transposed: 1, X and the weights
    highs, lows = np.zeros(PANEL_ROWS), np.zeros(PANEL_ROWS)  # y, and then the weighted residual
    start = split.first + task * split.height
    for first in range(start, min(len(X), start + split.height), PANEL_ROWS):
        count = min(PANEL_ROWS, len(X) - first)
        for i in range(count):
            for j in range(d):
                columns[1 + j, i] = element(X, (first + i) * d + j)
            columns[0, i] = 1.0
            highs[i], lows[i] = _less_levels(y[first + i], lookups, first + i)
        for i in range(PANEL_ROWS):
            columns[1 + d, i] = 0.0 if i >= count else weights[first + i] if len(weights) else 1.0
        for i in range(0, count, LANES):
            high, low = load(highs, i, LANES), load(lows, i, LANES)
            for j in range(1 + d):
                x = load(columns, j * PANEL_ROWS + i, LANES)
                high, low = _add_product(high, low, x, splat(-element(line.theta, j), LANES))
            residual, low = _exact_sum(high, low)
            weight = load(columns, (1 + d) * PANEL_ROWS + i, LANES)
            weighted, weighted_low = _add_product(zero, weight * low, weight, residual)
            store(highs, i, weighted)
            store(lows, i, weighted_low)
            for j in range(2 + d):
                z, z_low = residual, zero
                if j <= d:
                    x = load(columns, j * PANEL_ROWS + i, LANES)
                    z, z_low = _exact_sum(x, splat(-element(line.centre, j), LANES))
                at = 2 * j * LANES
                low = fma(z, weighted_low, fma(z_low, weighted, load(mine, at + LANES, LANES)))
                high, low = _add_product(load(mine, at, LANES), low, z, weighted)
                store(mine, at, high)
                store(mine, at + LANES, low)
        for i in range(count):
            _add_to_levels(highs[i], lows[i], lookups, first + i, sums[1][task])


def residual_products(
    X: Array, y: Array, weights: Array | None, line: Line, lookups: CodeOffsets, n_jobs: int | None
) -> tuple[Array, Array, float]:
    """Z'Wr for Z = [1 | X] - centre, the same for each level, and r'Wr: each rounded once."""
    shape, levels = (2 + X.shape[1], 2, LANES), len(lookups.coef)
    row_work = 40 * (shape[0] + 4 * len(lookups.starts))
    splits = list(rounds(len(X), row_work, 8 * (math.prod(shape) + 2 * levels)))
    sums = np.zeros((splits[0].slots, *shape)), np.zeros((splits[0].slots, levels, 2))
    for split in splits:
        args = (split, X, y, np.empty(0) if weights is None else weights, line, lookups, sums)
        run_tasks(_sum_products, split.slots, args, work=len(X) * row_work, n_jobs=n_jobs)
    products, by_level = (np.array([math.fsum(pairs.flat) for pairs in part.swapaxes(0, 1)]) for part in sums)
    return products[:-1], by_level, float(products[-1])
