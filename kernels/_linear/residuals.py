"""Residuals and their products with the columns, in twice the precision of float64.

At the least-squares solution the products cancel to zero, so in plain arithmetic only their rounding would
be left. Here a number is a pair (high, low), where `low` collects what rounding took from `high`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from .._compile import Array, inlined, kernel
from .._simd import Vector, element, emit_generic, fma, load, splat, store
from .._threads import run_tasks
from .gram import LANES, PANEL_ROWS, Round, rounds


class Line(NamedTuple):
    """The residual is y - theta[0] - X @ theta[1:]. Products are taken with 1 and with X - `centre`."""

    theta: Array
    centre: Array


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


@kernel
def _sum_products(
    task: int, split: Round, X: Array, y: Array, weights: Array, line: Line, sums: Array
) -> None:
    """sums[task] is (2 + columns, 2, LANES): pairs for the constant, each column, and the residual itself."""
    d, zero = X.shape[1], splat(0.0, LANES)
    columns, mine = np.zeros((1 + d + 2, PANEL_ROWS)), sums[task]  # transposed: 1, X, y and the weights
    start = split.first + task * split.height
    for first in range(start, min(len(X), start + split.height), PANEL_ROWS):
        count = min(PANEL_ROWS, len(X) - first)
        for i in range(count):
            for j in range(d):
                columns[1 + j, i] = element(X, (first + i) * d + j)
            columns[0, i], columns[1 + d, i] = 1.0, y[first + i]
        for i in range(PANEL_ROWS):
            columns[2 + d, i] = 0.0 if i >= count else weights[first + i] if len(weights) else 1.0
        for i in range(0, count, LANES):
            high, low = load(columns, (1 + d) * PANEL_ROWS + i, LANES), zero
            for j in range(1 + d):
                x = load(columns, j * PANEL_ROWS + i, LANES)
                high, low = _add_product(high, low, x, splat(-element(line.theta, j), LANES))
            residual, low = _exact_sum(high, low)
            weight = load(columns, (2 + d) * PANEL_ROWS + i, LANES)
            weighted, weighted_low = _add_product(zero, weight * low, weight, residual)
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


def residual_products(
    X: Array, y: Array, weights: Array | None, line: Line, n_jobs: int | None
) -> tuple[Array, float]:
    """Z'Wr and r'Wr, each rounded once, for Z = [1 | X] - centre. `centre[0]` is 0."""
    shape = (2 + X.shape[1], 2, LANES)
    row_work = 40 * shape[0]
    splits = list(rounds(len(X), row_work, 8 * math.prod(shape)))
    sums = np.zeros((splits[0].tasks, *shape))
    for split in splits:
        args = (split, X, y, np.empty(0) if weights is None else weights, line, sums)
        run_tasks(_sum_products, split.tasks, args, work=len(X) * row_work, n_jobs=n_jobs)
    *products, squares = map(math.fsum, sums.swapaxes(0, 1).reshape(shape[0], -1).tolist())
    return np.array(products), squares
