"""The neighbours of all the rows among themselves, from the codes of a filter, with each pair scanned once.

The rows are partitioned into blocks of similar ones. A row's own block then holds most of its neighbours, so
its threshold is tight before it meets the others, and the candidates of two blocks share the cache.
"""

import itertools
import math

import numpy as np

from fastclf.kernels._metrics.narrow import for_kernels
from fastclf.kernels._neighbors.graph.partition import keys_along
from fastclf.kernels._neighbors.graph.symmetric import Blocks, join_blocks
from fastclf.kernels._neighbors.heap import Best, empty_best, finish_into
from fastclf.kernels._neighbors.scan.pack import Quantizer, for_broadcast, pack
from fastclf.kernels._neighbors.scan.screen import NO_SCREEN, ByteScreen
from fastclf.kernels._neighbors.scan.shortlist import Scan
from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import run_tasks, thread_count

from .codes import CodedQueries, CodedRows, Coder
from .filters import Filter
from .formats import BYTE_QUADS, SHORTS
from .space import BLOCK_MULTIPLE

GRAPH_BLOCK_ROWS = 2048  # about: two blocks' codes and bytes then stay near the cores
MIN_BLOCK_ROWS_PER_NEIGHBOR = 24
MIN_SCAN_CYCLES = 16_000  # for each row; a shorter scan is not worth the partition and the second kernel
SPLIT_ROWS, SPLIT_ITERATIONS = 256, 3  # to find the direction across which a node is halved


def block_count(route: Filter, k: int, n_jobs: int | None) -> int | None:
    """A power of two, or None if searching each row on its own would be as quick."""
    n = len(route.X)
    fewest, most = 4 * thread_count(n_jobs), n // max(2 * BLOCK_MULTIPLE, MIN_BLOCK_ROWS_PER_NEIGHBOR * k)
    suits = route.format.rows.rounds and route.format.rows.squares
    if not suits or route.scan_cycles(n) < MIN_SCAN_CYCLES or most < fewest:
        return None
    return 2 ** min(round(math.log2(max(fewest, n / GRAPH_BLOCK_ROWS))), int(math.log2(most)))


def _by_row(codes: CodedRows) -> Array:
    """The integer codes (positions, columns), out of their panels."""
    words, n, columns = codes.panels.words, len(codes.rows), len(codes.coder.grid.origin)
    rows = np.ascontiguousarray(words.transpose(0, 2, 1)).reshape(-1, words.shape[1])
    return np.ascontiguousarray(rows.view(codes.coder.format.rows.dtype.dtype)[:n, :columns])


def _widest_directions(samples: Array) -> Array:
    """For each sample (nodes, rows, columns): towards its leading component, and then as in 2-means."""
    samples = samples - samples.mean(axis=1, keepdims=True)
    directions = samples[:, 0]
    for step in range(2 * SPLIT_ITERATIONS):
        along = np.einsum("nij,nj->ni", samples, directions)
        directions = np.einsum("nij,ni->nj", samples, along if step < SPLIT_ITERATIONS else np.sign(along))
        directions /= np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1)
    return directions.astype(np.float64)


def _partition(table: Array, edges: Array, n_jobs: int | None) -> Array:
    """Positions in an order that halves them again and again. Within a block they stay scattered."""
    order, step = np.arange(len(table)), len(edges) - 1
    while step > 1:
        starts, middles, sizes = edges[:-1:step], edges[step // 2 :: step], np.diff(edges[::step])
        chosen = starts[:, None] + np.arange(SPLIT_ROWS) * sizes[:, None] // SPLIT_ROWS
        directions = _widest_directions(table[order[chosen]].astype(np.float32))
        keys = keys_along(table, order, np.repeat(np.arange(len(sizes)), sizes), directions, n_jobs)
        for start, middle, size in zip(starts, middles, sizes, strict=True):
            node = order[start : start + size]
            is_first = np.zeros(size, bool)
            is_first[np.argpartition(keys[start : start + size], middle - start)[: middle - start]] = True
            node[:] = np.concatenate([node[is_first], node[~is_first]])
        step //= 2
    return order


def _repack(coder: Coder, edges: Array, table: Array, n_jobs: int | None) -> Blocks:
    """The same codes in their new order, as rows and as queries."""
    format, (n, columns) = coder.format, table.shape
    unit = Quantizer(np.zeros(columns), 1.0, float(format.low), float(format.high), False)
    panels, queries = coder.empty_rows(n), coder.empty_queries(n)
    pack(unit, format.rows, table, np.arange(n), panels, n_jobs)
    pack(unit, format.queries, table, np.arange(n), queries, n_jobs)
    return Blocks(edges, panels, for_broadcast(queries))


def _search_own_blocks(
    route: Filter, coder: Coder, search: Scan, scope: Scope, blocks: Blocks, n_jobs: int | None
) -> Array:
    """Returns each row's effort. The neighbours within a block are too far off for a projection's bound."""
    if is_projected := coder.projector is not None:
        route = Filter(route.space, BYTE_QUADS if coder.format is BYTE_QUADS else SHORTS)
        coder = route.coder()
    efforts, bound, budget = np.empty(len(search.rows)), search.bound, search.costs.budget
    for start, stop in itertools.pairwise(blocks.edges):
        part = slice(start, stop)
        rows, best = search.rows[part], Best(search.best.distances[part], search.best.rows[part])
        Q = route.X.take(rows, axis=0).astype(search.Q.dtype, copy=False)
        if is_projected:
            codes = CodedRows.of(coder, route.space, rows, n_jobs)
            efforts[part] = route.search(codes, Q, best, scope.of_queries(rows), budget, n_jobs)
        else:
            own_bound = bound._replace(scales=bound.scales[part], slacks=bound.slacks[part])
            coded = CodedQueries(blocks.queries.part(start, stop), own_bound, NO_SCREEN)
            panels = blocks.panels.part(start, stop)
            efforts[part] = route.scan(rows, panels, Q, coded, best, scope.of_queries(rows), budget, n_jobs)
    return efforts


def search_graph(
    route: Filter, codes: CodedRows, blocks: int, best: Best, scope: Scope, budget: float, n_jobs: int | None
) -> Array:
    """Fill `best` for every row, as the query of that number. Returns the rows that are left unanswered."""
    n, k = best.rows.shape
    edges = np.arange(blocks + 1) * n // (blocks * BLOCK_MULTIPLE) * BLOCK_MULTIPLE
    edges[-1] = n
    table = _by_row(codes)
    order = _partition(table, edges, n_jobs)
    bound, screen = codes.bound(np.ones(n), np.take(codes.slack.as_query, order)), NO_SCREEN
    if (slack := codes.screen_slack) is not None:
        ordered = codes.screen.take(order, axis=0)
        screen = ByteScreen(ordered, ordered, slack.stretch, np.take(slack.as_query, order) + slack.as_row)
    X, no_queries = for_kernels(route.X), np.empty((0, 0), np.promote_types(route.X.dtype, np.float32))
    metric, rows, costs = route.space.traits.metric, codes.rows[order], route.scan_costs(n, k, budget)
    search = Scan(metric, X, rows, no_queries, bound, screen, costs, empty_best(n, k))
    repacked = _repack(codes.coder, edges, table.take(order, axis=0), n_jobs)
    efforts = _search_own_blocks(route, codes.coder, search, scope, repacked, n_jobs)
    join_blocks(search, scope, repacked, efforts, n_jobs)
    run_tasks(finish_into, blocks, (edges, search.best, rows, best), work=10 * n * k, n_jobs=n_jobs)
    return np.sort(rows[efforts == math.inf])
