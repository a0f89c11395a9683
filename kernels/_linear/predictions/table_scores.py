"""Scores of a table with categories, read from its own columns and codes in one pass.

A row's score is that of its numbers, plus the effect of each of its levels in turn. So its bits do not depend
on the batch, nor on which of these kernels gives it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from ..._data.interleave import locate, pointer
from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import element, put
from ..._runtime.threads import run_tasks
from .probabilities import normalise
from .scores import COLUMN_ROWS, score_block, score_rows

BLOCK_VALUES = 1 << 13  # of a task's copy of the numbers, with their scores: they stay in L2 at least
LOOKUP_WORK = 4  # multiply-adds that take as long as one look-up


class Lookups(NamedTuple):
    """Category c has a signed code of `sizes[c]` bytes every `strides[c]` codes from `addresses[c]`.

    A code's effect is in row `zeros[c] + code` of `effects` (levels, outputs). It does not keep codes alive.
    """

    addresses: Array
    sizes: Array
    strides: Array
    zeros: Array
    effects: Array


def make_lookups(codes: Sequence[Array], effects: Sequence[Array], lowest_code: int) -> Lookups:
    """`effects[c]` has a row for each code from `lowest_code`. Codes are int8, int16 or int32."""
    lengths = np.array([len(table) for table in effects])
    places = [(column.ctypes.data, column.itemsize, column.strides[0] // column.itemsize) for column in codes]
    addresses, sizes, strides = np.array(places, np.int64).T.copy()
    return Lookups(
        addresses, sizes, strides, lengths.cumsum() - lengths - lowest_code, np.concatenate(effects)
    )


@inlined
def _add_effects(codes: Array, stride: int, zero: int, effects: Array, scores: Array) -> None:
    count, outputs = scores.shape
    if outputs == 1:
        for i in range(count):
            put(scores, i, element(scores, i) + element(effects, zero + element(codes, i * stride)))
        return
    for i in range(count):
        level = (zero + element(codes, i * stride)) * outputs
        for k in range(outputs):
            put(scores, i * outputs + k, element(scores, i * outputs + k) + element(effects, level + k))


@kernel
def _finish(scores: Array, as_probabilities: bool, out: Array) -> None:
    if as_probabilities:
        normalise(scores, out)
    else:
        for at in range(scores.size):
            put(out, at, element(scores, at))


@kernel
def _score_block(
    block: int,
    X: Any,
    coef: Array,
    intercept: Array,
    lookups: Lookups,
    height: int,
    as_probabilities: bool,
    out: Array,
    sizes: Array,
) -> None:
    first = block * height
    count = min(height, len(out) - first)
    scores, effects = np.empty((count, len(coef))), lookups.effects
    sizes[block] = score_block(X, first, coef, intercept, scores)
    for c in range(len(lookups.addresses)):
        size, stride, zero = lookups.sizes[c], lookups.strides[c], lookups.zeros[c]
        address, span = lookups.addresses[c] + first * stride * size, count * stride
        if size == 1:
            _add_effects(carray(pointer(address, np.int8(0)), span), stride, zero, effects, scores)
        elif size == 2:
            _add_effects(carray(pointer(address, np.int16(0)), span), stride, zero, effects, scores)
        else:
            _add_effects(carray(pointer(address, np.int32(0)), span), stride, zero, effects, scores)
    is_refused = False
    for i in range(count):
        is_refused |= np.isnan(element(scores, i * len(coef)))
    if is_refused:
        sizes[block] = np.nan
    _finish(scores, as_probabilities, out[first : first + count])


def score_table(
    numbers: Array | list[Array],
    coef: Array,
    intercept: Array,
    lookups: Lookups,
    as_probabilities: bool,
    out: Array,
    n_jobs: int | None,
) -> float:
    """Fill `out`. Returns a bound on the magnitudes of the numbers, or NaN if one of them or a score is NaN.

    `numbers` is a C-ordered float64 matrix, or a list of its columns. `coef` is (outputs, numbers).
    """
    (outputs, d), n = coef.shape, len(out)
    source = locate(numbers, range(d), n, np.float64) if isinstance(numbers, list) else numbers
    height = max(16, BLOCK_VALUES // (d + outputs) // 8 * 8)
    if isinstance(numbers, list) and outputs == 1:
        height = COLUMN_ROWS
    sizes = np.empty(-(-n // height))
    args = (source, coef, intercept, lookups, height, as_probabilities, out, sizes)
    work = n * outputs * (d + LOOKUP_WORK * len(lookups.addresses))
    run_tasks(_score_block, len(sizes), args, work=work, n_jobs=n_jobs)
    return sizes.max(initial=0)


@kernel
def score_record(
    numbers: Array,
    numeric: Array,
    levels: Array,
    coef: Array,
    intercept: Array,
    as_probabilities: bool,
    out: Array,
) -> float:
    """The same for one row, which has `numbers` in the terms `numeric`, and 1 in the terms `levels`."""
    of_numbers, scores = np.empty((len(coef), len(numeric))), np.empty((1, len(coef)))
    for k in range(len(coef)):
        for j in range(len(numeric)):
            of_numbers[k, j] = coef[k, numeric[j]]
    size = score_rows(numbers, of_numbers, intercept, scores)
    for term in levels:
        for k in range(len(coef)):
            scores[0, k] += coef[k, term]
    _finish(scores, as_probabilities, out)
    return size
