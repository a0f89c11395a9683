"""The passes of a softmax fit on sparse rows in memory, which has Z both by rows and by columns.

A *table* has a row for each row or each column of Z, with the classes side by side and padded to `WIDTH`.
A product with Z or Z' only gathers rows of a table, so tasks share nothing, however many there are. Task t
takes the rows or columns from bounds[t] to bounds[t + 1]. Tables that only steer a step may be float32.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.simd import element, fma, largest, load, maximum, prefetch, put, select, splat, store, total
from ..elementary import exp
from .logistic import Targets
from .sparse import Sparse

WIDTH = 8
ENTRIES_AHEAD = 12  # far enough to hide the latency of the last cache


class ConjugateTables(NamedTuple):
    """The tables of conjugate gradients, each with a row for each column of Z."""

    step: Array
    residual: Array
    direction: Array
    scratch: Array  # the Hessian times the direction, and then the preconditioned residual
    means: Array  # the preconditioner is diagonal once the columns are centred on these
    inverses: Array  # of that diagonal


@routine
def _gather(matrix: Sparse, line: int, table: Array, sums: Array) -> None:
    """sums = matrix[line] table"""
    width, last = table.shape[1], len(matrix.indices) - 1
    entries = range(np.intp(matrix.indptr[line]), np.intp(matrix.indptr[line + 1]))
    summed = splat(table.dtype.type(0), WIDTH)
    if width == WIDTH:  # in a register, no entry waits for the store of the one before
        for entry in entries:
            prefetch(table, element(matrix.indices, min(entry + ENTRIES_AHEAD, last)) * WIDTH)
            factors = load(table, element(matrix.indices, entry) * WIDTH, WIDTH)
            summed = fma(factors, element(matrix.values, entry), summed)
        store(sums, 0, summed)
        return
    for k in range(0, width, WIDTH):
        store(sums, k, summed)
    for entry in entries:
        start, value = element(matrix.indices, entry) * width, element(matrix.values, entry)
        ahead = element(matrix.indices, min(entry + ENTRIES_AHEAD, last)) * width
        for k in range(0, width, WIDTH):
            prefetch(table, ahead + k)
            store(sums, k, fma(load(table, start + k, WIDTH), value, load(sums, k, WIDTH)))


@inlined
def _weight(targets: Targets, row: int) -> float:
    return element(targets.weights, row) if len(targets.weights) else 1.0


@kernel
def differentiate_rows(
    task: int,
    bounds: Array,
    rows: Sparse,
    targets: Targets,
    classes: int,
    theta: Array,
    chances: Array,
    residuals: Array,
    loss: Array,
) -> None:
    """Fill each row's probabilities and the derivatives of its loss, and each task's loss."""
    width, summed = theta.shape[1], 0.0
    scores = np.empty(width)
    for i in range(bounds[task], bounds[task + 1]):
        _gather(rows, i, theta, scores)
        for k in range(classes if len(targets.offset) else 0):
            scores[k] += targets.offset[i, k]
        for k in range(classes, width):
            put(scores, k, -np.inf)
        tops = load(scores, 0, WIDTH)
        for k in range(WIDTH, width, WIDTH):
            tops = maximum(load(scores, k, WIDTH), tops)
        top, label, weight = largest(tops), targets.codes[i], _weight(targets, i)
        own_score, sums = scores[label] - top, splat(0.0, WIDTH)
        scores[label] = -np.inf  # the others are summed apart, so that 1 - p is never formed
        for k in range(0, width, WIDTH):
            odds = exp(load(scores, k, WIDTH) - top)
            sums += odds
            store(scores, k, odds)
        own, others = np.exp(own_score), total(sums)
        share = 1 / (own + others)
        scores[label] = own
        for k in range(width):
            put(chances, i * width + k, element(scores, k) * share)
            put(residuals, i * width + k, element(scores, k) * share * weight)
        residuals[i, label] = -others * share * weight
        summed += weight * (np.log1p(others + (own - 1)) - own_score)
    loss[task] = summed


@kernel
def multiply_columns(
    task: int,
    bounds: Array,
    columns: Sparse,
    table: Array,
    ridge: Array,
    vector: Array,
    out: Array,
    dots: Array,
) -> None:
    """out = Z' table + ridge * vector. dots[task] = its product with `vector`, and the ridge's share."""
    width, whole, penalised = table.shape[1], 0.0, 0.0
    sums = np.empty(width, table.dtype)
    for j in range(bounds[task], bounds[task + 1]):
        _gather(columns, j, table, sums)
        products = squares = splat(table.dtype.type(0), WIDTH)
        for k in range(0, width, WIDTH):
            v = load(vector, j * width + k, WIDTH)
            result = fma(v, ridge[j], load(sums, k, WIDTH))
            products, squares = fma(result, v, products), fma(v, v, squares)
            store(out, j * width + k, result)
        whole += total(products)
        penalised += ridge[j] * total(squares)
    dots[task, 0], dots[task, 1] = whole, penalised


@kernel
def bend_rows(
    task: int, bounds: Array, rows: Sparse, targets: Targets, chances: Array, vector: Array, out: Array
) -> None:
    """out = Z vector, with each row then multiplied by the Hessian of its loss."""
    width = vector.shape[1]
    scores = np.empty(width, vector.dtype)
    for i in range(bounds[task], bounds[task + 1]):
        _gather(rows, i, vector, scores)
        sums = splat(vector.dtype.type(0), WIDTH)
        for k in range(0, width, WIDTH):
            sums = fma(load(chances, i * width + k, WIDTH), load(scores, k, WIDTH), sums)
        mean, weight = total(sums), _weight(targets, i)
        for k in range(0, width, WIDTH):
            store(
                out,
                i * width + k,
                load(chances, i * width + k, WIDTH) * (load(scores, k, WIDTH) - mean) * weight,
            )


@kernel
def measure_columns(
    task: int,
    bounds: Array,
    columns: Sparse,
    targets: Targets,
    chances: Array,
    ridge: Array,
    mass: Array,
    search: ConjugateTables,
) -> None:
    """Fill the preconditioner. `mass` is the curvature in each intercept, or infinite for none."""
    width, last = chances.shape[1], len(columns.indices) - 1
    sums, squares = np.empty(width, chances.dtype), np.empty(width, chances.dtype)
    for j in range(bounds[task], bounds[task + 1]):
        for k in range(width):
            sums[k] = squares[k] = 0
        for entry in range(np.intp(columns.indptr[j]), np.intp(columns.indptr[j + 1])):
            i, value = element(columns.indices, entry), element(columns.values, entry)
            ahead = element(columns.indices, min(entry + ENTRIES_AHEAD, last)) * width
            weighted = value * _weight(targets, i)
            for k in range(0, width, WIDTH):
                prefetch(chances, ahead + k)
                p = load(chances, i * width + k, WIDTH)
                bend = p * (1.0 - p) * weighted
                store(sums, k, load(sums, k, WIDTH) + bend)
                store(squares, k, fma(bend, value, load(squares, k, WIDTH)))
        for k in range(0, width, WIDTH):
            first, second = load(sums, k, WIDTH), load(squares, k, WIDTH)
            mean = first / load(mass, k, WIDTH)
            diagonal = maximum(second - mean * first, second * 1e-6) + ridge[j]
            store(search.means, j * width + k, mean)
            store(search.inverses, j * width + k, select(diagonal > 0.0, 1.0 / diagonal, 0.0))


@kernel
def advance(
    task: int,
    bounds: Array,
    search: ConjugateTables,
    length: float,
    constant: Array,
    shares: Array,
    sums: Array,
) -> None:
    """Move `length` along the direction, and precondition the new residual, whose first row is `constant`.

    `shares` is 1 / classes for each class, and 0 for the padding. sums[task] gets each class's means times
    the solution, which the first row has yet to lose; and then the solution's product with the residual.
    """
    step, residual, direction, scratch, means, inverses = search
    width, size = step.shape[1], 0.0
    lost = np.zeros(width, step.dtype)
    for row in range(bounds[task] * width, bounds[task + 1] * width, width):
        drift = average = products = splat(step.dtype.type(0), WIDTH)
        for k in range(0, width, WIDTH):
            at = row + k
            store(step, at, fma(load(direction, at, WIDTH), length, load(step, at, WIDTH)))
            left = fma(load(scratch, at, WIDTH), -length, load(residual, at, WIDTH))
            drift += left
            store(residual, at, left)
        excess = total(drift)  # rounding, which no direction could remove
        for k in range(0, width, WIDTH):
            at = row + k
            left = fma(load(shares, k, WIDTH), -excess, load(residual, at, WIDTH))
            centred = left - load(means, at, WIDTH) * load(constant, k, WIDTH)
            solved = centred * load(inverses, at, WIDTH)
            average, products = fma(solved, load(shares, k, WIDTH), average), fma(solved, centred, products)
            store(lost, k, fma(solved, load(means, at, WIDTH), load(lost, k, WIDTH)))
            store(residual, at, left)
            store(scratch, at, solved)
        shift = total(average)
        size += total(products)
        for k in range(0, width, WIDTH):
            store(
                scratch,
                row + k,
                select(load(shares, k, WIDTH) > 0.0, load(scratch, row + k, WIDTH) - shift, 0.0),
            )
    for k in range(width):
        sums[task, k] = lost[k]
    sums[task, width] = size


@kernel
def turn(task: int, bounds: Array, search: ConjugateTables, kept: float) -> None:
    """direction = scratch + kept * direction"""
    direction, width = search.direction, search.direction.shape[1]
    for at in range(bounds[task] * width, bounds[task + 1] * width, WIDTH):
        store(direction, at, fma(load(direction, at, WIDTH), kept, load(search.scratch, at, WIDTH)))


@kernel
def finish(
    task: int, bounds: Array, step: Array, unit: float, limits: Array, classes: int, out: Array
) -> None:
    """out = unit * step, cut off at each column's limit, and made to sum to zero over the classes."""
    for j in range(bounds[task], bounds[task + 1]):
        limit, summed = limits[j], 0.0
        for k in range(classes):
            move = unit * step[j, k]
            out[j, k] = move = min(limit, max(-limit, move))
            summed += move
        for k in range(out.shape[1]):
            out[j, k] = out[j, k] - summed / classes if k < classes else 0.0
