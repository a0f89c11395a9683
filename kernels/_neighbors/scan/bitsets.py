"""Search among rows as sets, packed 32 columns to a word. Counting common bits gives the exact distance."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ..._metrics.base import number
from ..._metrics.narrow import as_numbers, for_kernels
from ..._metrics.ratios import Sets, set_distance, set_ratio
from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import (
    FLOAT32_LANES,
    Vector,
    aligned_empty,
    bits,
    convert,
    element,
    emit_generic,
    load,
    put,
    splat,
    store,
    total,
)
from ..._runtime.threads import run_tasks
from ..heap import Best, clear, finish, offer, worst
from ..scope import Scope, admits
from ..split import Split, plan_split, run_search, task_share
from .pack import TASK_ELEMENTS

WORD_BITS = 32
PANEL_SETS = 4 * FLOAT32_LANES if FLOAT32_LANES < 16 else 32  # rows in a panel
MAX_COLUMNS = 1 << 22  # so that counts, and their sums, are exact in float32
WORDS_PER_BYTE_SUM = 31  # a byte holds that many counts of up to 8
SPAN_WORDS = 1 << 12  # the rows that all of a task's queries visit in turn: 16 kB, within L1
SET_QUERY_BLOCKS = (1, 96)
RATIO_MARGIN = 1 + 2.0**-19  # covers the few roundings of a ratio in float32
ABOVE_ALL = 4.0  # no distance between sets is larger


class Bitsets(NamedTuple):
    words: Array  # (panels, words in a row, rows in a panel) int32
    sizes: Array  # float32
    is_binary: Array  # whether each row holds only 0 and 1
    n: int


@intrinsic
def _count_in_bytes(_: Any, words: Any) -> Any:
    """Replace each byte of a vector with the count of its set bits. Bytes are quick on every processor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        as_bytes = builder.bitcast(args[0], ir.VectorType(ir.IntType(8), 4 * words.lanes))
        return builder.bitcast(emit_generic(builder, "ctpop", as_bytes), args[0].type)

    return words(words), emit


@inlined
def _sum_of_bytes(words: Vector) -> Vector:
    pairs = (words & 0x00FF00FF) + ((words >> 8) & 0x00FF00FF)
    return (pairs + (pairs >> 16)) & 0xFFFF


@kernel
def _pack_block(task: int, height: int, X: Array, out: Bitsets) -> None:
    n, d = X.shape
    _, words, width = out.words.shape
    for row in range(task * height, min(n, (task + 1) * height)):
        size, others = 0, 0
        for j in range(words):
            at, left = row * d + j * WORD_BITS, d - j * WORD_BITS
            if left >= WORD_BITS:
                values = as_numbers(load(X, at, WORD_BITS))
                word, ones = bits(values == 0) ^ 0xFFFFFFFF, bits(values == 1)
            else:
                word = ones = 0
                for bit in range(left):
                    word |= np.int64(number(X, at + bit) != 0) << bit
                    ones |= np.int64(number(X, at + bit) == 1) << bit
            put(out.words, (row // width * words + j) * width + row % width, word)
            size += total(_sum_of_bytes(_count_in_bytes(splat(np.int32(word), 1))))
            others |= word ^ ones
        put(out.sizes, row, size)
        out.is_binary[row] = others == 0


def pack_bits(X: Array, width: int, n_jobs: int | None) -> Bitsets:
    """In panels of `width` rows: PANEL_SETS for the rows to search, and 1 for queries."""
    n, d = X.shape
    words = aligned_empty((-(-n // width), -(-d // WORD_BITS), width), np.int32)
    words[-1] = 0
    out = Bitsets(words, np.zeros(len(words) * width, np.float32), np.empty(n, np.bool_), n)
    height = width * max(1, 4 * TASK_ELEMENTS // (d * width))
    run_tasks(_pack_block, -(-n // height), (height, for_kernels(X), out), work=X.size / 4, n_jobs=n_jobs)
    return out


@inlined
def _count_common(X: Bitsets, panel: int, Q: Bitsets, query: int) -> Vector:
    words, counts = X.words.shape[1], splat(np.int32(0), PANEL_SETS)
    for start in range(0, words, WORDS_PER_BYTE_SUM):
        in_bytes = splat(np.int32(0), PANEL_SETS)
        for j in range(start, min(words, start + WORDS_PER_BYTE_SUM)):
            common = load(X.words, (panel * words + j) * PANEL_SETS, PANEL_SETS) & element(
                Q.words, query * words + j
            )
            in_bytes = in_bytes + _count_in_bytes(common)
        counts = counts + _sum_of_bytes(in_bytes)
    return convert(counts, np.float32)


@inlined
def _ratio_limit(best: Best, heap: int) -> float:
    return min(max(worst(best, heap), 0.0), ABOVE_ALL) * RATIO_MARGIN


@kernel
def search_block(task: int, split: Split, metric: Sets, X: Bitsets, Q: Bitsets, best: Best) -> None:
    first, stop, top, bottom, shift = task_share(split, task, Q.n, len(X.words))
    span, spill = max(1, SPAN_WORDS // (PANEL_SETS * X.words.shape[1])), np.empty(PANEL_SETS, np.float32)
    for query in range(first, stop):
        clear(best, query + shift, split.scope.radius)
    for start in range(top, bottom, span):
        for query in range(first, stop):
            size, limit = np.float64(element(Q.sizes, query)), _ratio_limit(best, query + shift)
            for panel in range(start, min(bottom, start + span)):
                both = _count_common(X, panel, Q, query)
                numerators, denominators = set_ratio(
                    metric, both, size, load(X.sizes, panel * PANEL_SETS, PANEL_SETS)
                )
                hits = bits(numerators <= denominators * limit)
                if hits:
                    store(spill, 0, both)
                while hits:
                    lane = np.int64(trailing_zeros(hits))
                    hits &= hits - 1
                    row = panel * PANEL_SETS + lane
                    if row < X.n and admits(split.scope, query, row):
                        common, other = np.float64(element(spill, lane)), np.float64(element(X.sizes, row))
                        offer(best, query + shift, set_distance(metric, common, size, other), row)
                        limit = _ratio_limit(best, query + shift)
    for query in range(first, stop):
        finish(best, query + shift)


def search_bitsets(
    metric: Sets, X: Bitsets, Q: Bitsets, scope: Scope, best: Best, *, cycles: float, n_jobs: int | None
) -> None:
    split = plan_split(best, X.n, scope, cycles, SET_QUERY_BLOCKS, n_jobs)
    run_search(search_block, split, (metric, X, Q), best, cycles, n_jobs)
