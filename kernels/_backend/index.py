"""Queries of a built index, by the estimators' tree or filtered scan on the calling thread.

The index's type says which route it holds, so a user's function is compiled with that route alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64, types
from numba.experimental import structref

from .._metrics.base import Metric
from .._neighbors.heap import Best
from .._neighbors.scan.direct import search_rows
from .._neighbors.scan.filtered import scan_block
from .._neighbors.scan.pack import Coding, Packed, Quantizer, pack_panels
from .._neighbors.scan.screen import ByteScreen
from .._neighbors.scan.shortlist import Bound, ScanCosts
from .._neighbors.scan.tile import TILE_QUERIES
from .._neighbors.split import Split
from .._neighbors.tree.build import Tree
from .._neighbors.tree.search import search_block
from .._runtime.compile import Array, Function, chosen_by_types, kernel
from .arguments import as_count, as_matrix, require_usable
from .neighbors import Neighbors, comparable, every_row, require_k

QUERY_BLOCK = 12 * TILE_QUERIES  # that share each read of the rows


class Codes(NamedTuple):
    """A low-precision copy of the rows. A query's slack is `slack_growth * its rounding error + slack`."""

    grid: Quantizer
    coding: Coding  # of queries
    norm: Metric
    rows: Array
    panels: Packed
    bound: Bound  # of no queries
    slack_growth: float
    slack: float
    costs: ScanCosts


class Parts(NamedTuple):
    route: Tree | Codes | None
    metric: Metric
    X: Array


@structref.register
class _IndexType(types.StructRef):
    """A reference to the parts, because a `prange` loop cannot take nested tuples."""


class Index(structref.StructRefProxy):
    """What `backend.build_index` returns. It owns its rows, and never changes."""

    parts: Parts
    recipe: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        """Codes are laid out for one kind of processor, so a copy is built anew."""
        return self.recipe

    def __repr__(self) -> str:
        return f"<fastclf index of shape {self.parts.X.shape}>"


structref.define_boxing(_IndexType, Index)


@chosen_by_types
def _new_index(parts: Any) -> Function:
    index_type = _IndexType([("parts", parts)])
    return lambda parts: structref.new(index_type)


@kernel
def hold(parts: Parts) -> Index:
    index = _new_index(parts)
    index.parts = parts
    return index


@chosen_by_types
def _for_broadcast(words: Any) -> Function:
    if words.dtype == types.int16:
        return lambda words: (words.view(np.uint16) * 0x10001).astype(np.uint32)
    return lambda words: words


@kernel
def _scan(codes: Codes, metric: Metric, X: Array, Q: Array, best: Best) -> None:
    m, tiles, (_, row_words, _) = len(Q), -(-len(Q) // TILE_QUERIES), codes.panels.words.shape
    words = np.empty((tiles, row_words, TILE_QUERIES), codes.panels.words.dtype)
    starts, slacks = np.empty(tiles * TILE_QUERIES, codes.panels.starts.dtype), np.empty(m)
    pack_panels(int64(0), tiles, codes.grid, codes.coding, Q, np.arange(m), Packed(words, starts), slacks)
    for at in range(m):
        slacks[at] = codes.slack_growth * slacks[at] + codes.slack
    _, stretch, _, power, factor, max_threshold, headroom = codes.bound
    bound = Bound(np.ones(m), stretch, slacks, power, factor, max_threshold, headroom)
    screen = ByteScreen(np.empty((0, 0), np.int8), np.empty((0, 0), np.int8), 0.0, np.empty(0))
    split, efforts = Split(tiles * TILE_QUERIES, int64(1), every_row()), np.empty((1, m))
    queries, task, (_, _, norm, rows, panels) = Packed(_for_broadcast(words), starts), int64(0), codes[:5]
    costs = codes.costs
    scan_block(task, split, metric, X, rows, Q, bound, screen, costs, norm, panels, queries, efforts, best)
    for at in range(m):
        if efforts[0, at] == math.inf:
            search_rows(at, Split(int64(1), int64(1), every_row()), metric, X, Q, best)


@chosen_by_types
def _search(route: Any, metric: Any, X: Any, Q: Any, best: Any) -> Function:
    def by_tree(route: Tree, metric: Metric, X: Array, Q: Array, best: Best) -> None:
        m = len(Q)
        search_block(
            int64(0), m, metric, None, route, Q, np.arange(m), every_row(), np.empty(m, np.int64), best
        )

    def by_codes(route: Codes, metric: Metric, X: Array, Q: Array, best: Best) -> None:
        _scan(route, metric, X, Q, best)

    def directly(route: None, metric: Metric, X: Array, Q: Array, best: Best) -> None:
        search_rows(int64(0), Split(len(Q), int64(1), every_row()), metric, X, Q, best)

    searches: dict[Any, Function] = {Tree: by_tree, Codes: by_codes, None: directly}
    return searches[getattr(route, "instance_class", None)]


@chosen_by_types
def _as_wide_as(Q: Any, X: Any) -> Function:
    if Q.dtype.bitwidth < X.dtype.bitwidth:
        return lambda Q, X: Q.astype(np.float64)
    return lambda Q, X: Q


@kernel
def answer_block(task: int, route: Any, metric: Metric, X: Array, Q: Array, best: Best) -> None:
    block = slice(task * QUERY_BLOCK, (task + 1) * QUERY_BLOCK)
    queries = comparable(metric, _as_wide_as(Q[block], X))
    _search(route, metric, X, queries, Best(best.distances[block], best.rows[block]))


@kernel
def require_answerable(X: Array, Q: Array, k: int) -> None:
    if Q.shape[1] != X.shape[1]:
        raise ValueError("The queries must have the same number of columns as the index.")
    require_usable(Q)
    require_k(k, X)


def query(index: Index, queries: Array, k: int) -> Neighbors:
    (route, metric, X), Q, count = index.parts, as_matrix(queries), as_count(k)
    require_answerable(X, Q, count)
    best = Best(np.empty((len(Q), count)), np.empty((len(Q), count), np.int64))
    for task in range(-(-len(Q) // QUERY_BLOCK)):
        answer_block(task, route, metric, X, Q, best)
    return Neighbors(best.distances, best.rows)
