"""What the planner expects each step to cost, in rough cycles of one core. They affect only speed.

The cost of one exact distance is declared with its metric, in `traits`. Kernels count their own effort on
boxes and candidates, in the same unit.
"""

import math

import numpy as np

from fastclf.kernels._metrics.base import SUMS
from fastclf.kernels._neighbors.scan import amx
from fastclf.kernels._neighbors.scan.direct import QUERY_BLOCKS, Method
from fastclf.kernels._neighbors.scan.shortlist import HIT_CYCLES
from fastclf.kernels._neighbors.sparse.inverted import SPAN_ROWS
from fastclf.kernels._neighbors.sparse.rows import OVERLAP_LANES
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.simd import FLOAT32_LANES, FLOAT64_LANES, REGISTER_BYTES

from .traits import Traits

CALL_CYCLES = 100_000  # of the Python around a search
BLAS_SPIN_CYCLES = 2.5e8
READ_BYTES_PER_CYCLE = 5  # from memory, in order: a floor under any scan of few queries
CACHED_BYTES = 2 << 20  # rows beyond this are mostly fetched from memory to be measured
STEP_CYCLES = 1.15 if REGISTER_BYTES == 64 else 0.6  # for one register of words against one query
TILE_STEPS = 1.2  # to start a tile and test it, counted as steps
AMX_PANEL_CYCLES, AMX_STEP_CYCLES = 750, 120  # for a band of queries against one panel
SEED_ROWS = 6  # the candidates that a first guess saves, at a small k
MIN_STAGED_CYCLES = 4_000_000  # pair by pair; a smaller job is not worth compiling or loading a second kernel
MIN_STAGED_QUERIES = 8  # to repay staging the rows
MIN_STAGED_ROWS = 8  # to repay staging the queries
MAX_LEAF_COLUMNS = 32  # with more, quartets fill a table of all pairs about as quickly
MIN_STAGED_SHARE = 1 / 3  # of the rows that a mask allows: quartets measure the others too
SKIP_CYCLES = 1.5  # for a direct scan to pass over a row that a mask hides
# Each band of rows repeats a query's lists and the Python of a call. A scan must outweigh them so many times.
BANDED_QUERY_FACTOR, BANDED_CALL_FACTOR = 40, 600
BIT_WORD_CYCLES = 9 / REGISTER_BYTES  # to count the common bits of one word, in a vector


def direct_method(traits: Traits, queries: int, rows: int, share: float = 1.0) -> Method:
    is_small = min(queries / MIN_STAGED_QUERIES, rows / MIN_STAGED_ROWS) < 1
    is_small |= queries * rows * traits.cycles < MIN_STAGED_CYCLES
    return "quartets" if traits.can_be_staged and not is_small and share >= MIN_STAGED_SHARE else "pairs"


def table_method(traits: Traits, queries: int, rows: int, columns: int) -> Method:
    """For a table of all pairs."""
    method = direct_method(traits, queries, rows)
    return (
        "leaves"
        if method == "quartets" and traits.has_leaf_kernel and columns <= MAX_LEAF_COLUMNS
        else method
    )


def keeping(n: int, k: int) -> float:
    """For one query to keep the best k of n rows that come in no order."""
    return (30 + 20 * math.log2(k)) * k * (1 + math.log(max(1, n / k)))


def direct(traits: Traits, X: Array, queries: int, k: int, share: float = 1.0) -> float:
    """For each query of a batch, under a mask that allows this share of the rows."""
    n, d = X.shape
    if direct_method(traits, queries, n, share) == "quartets":
        copying = d / min(queries, QUERY_BLOCKS[1])  # each block of queries copies the rows anew
        row = (
            12 + d / (3 if traits.has_leaf_kernel else 5) + copying
        )  # a gap takes three instructions, a product one
    else:  # rows that a mask leaves far apart are each fetched on their own
        fetching = (1 - share) * (measuring(traits, X) - traits.cycles) / min(queries, QUERY_BLOCKS[1])
        row = share * (traits.cycles + fetching) + (1 - share) * SKIP_CYCLES
    return n * row + keeping(n, k)


def hidden_hits(n: int, k: int, share: float) -> float:
    """For one query to pass over the rows that it would have kept for a while, but for a mask."""
    return min(n, k * (1 + math.log(max(1, n * share / k))) * (1 / share - 1)) * HIT_CYCLES / 2


def gathering(X: Array, rows: int) -> float:
    """To list and copy so many of the rows, and to plan a search of the copy."""
    return 4 * CALL_CYCLES + len(X) + rows * (20 + X.shape[1] * X.itemsize / 2)


def in_place(traits: Traits, X: Array, queries: int) -> float:
    """For each query of a batch, whose last panel takes as long as a full one."""
    n, d = X.shape
    panels, is_product = -(-queries * X.itemsize // (2 * REGISTER_BYTES)), traits.in_place == "products"
    steps = panels * (d * (1 if is_product else 1.4) + 4) * 2 * STEP_CYCLES
    return n * (steps + is_product * (20 + X.itemsize * d / REGISTER_BYTES)) / queries


def measuring(traits: Traits, X: Array) -> float:
    """One candidate, which may lie anywhere among the rows."""
    fetch = (40 + X.shape[1] * X.itemsize / 6) if X.nbytes > CACHED_BYTES else 0
    return 40 + traits.cycles + fetch


def screening(columns: int) -> float:
    """One candidate, by its bytes."""
    return 100 + columns / 2


def mapping(traits: Traits) -> float:
    """One row: about as much as one distance, and the writing of its image."""
    return traits.cycles + 2 * traits.mapping.columns if traits.mapping else 0.0


def projecting(columns: int, components: int) -> float:
    """One row, at one vector of products a cycle."""
    return columns * (2 + components / FLOAT32_LANES)


def finding_directions(rows: int, columns: int, components: int) -> float:
    """A projection's trial on so many rows. BLAS's threads then spin, and take cores from the build."""
    return 12 * rows * projecting(columns, components) + BLAS_SPIN_CYCLES


def coding(X: Array, columns: int, words: float) -> float:
    """A sample's spread, and then each row's codes and their words. Rows are fetched in no order."""
    fetching = X.nbytes / 3 if X.nbytes > CACHED_BYTES else 0
    return 10 * CALL_CYCLES + 20_000 * columns + fetching + len(X) * (70 + 1.5 * columns + words)


def scanning(words: float, word_bytes: int, pace: float) -> float:
    """One row against one query. `pace` is the time of the format's step over that of the usual one."""
    return (math.ceil(words) * pace + TILE_STEPS) * STEP_CYCLES * word_bytes / REGISTER_BYTES


def scanning_by_amx(words: float) -> float:
    """The same on the matrix unit. Each panel's sums are stored and read again, whatever the columns."""
    return (AMX_PANEL_CYCLES + AMX_STEP_CYCLES * math.ceil(words / amx.SIDE)) / amx.BAND**2


def seeding(k: int, measure_cycles: float) -> float:
    """To spend on a first guess: about what the hits and measurements that it saves would cost."""
    return SEED_ROWS * (1 + k / 20) * (measure_cycles + 3 * HIT_CYCLES)


def scan_query(columns: int, k: int) -> float:
    """To code one query, and to keep its lists and its heap."""
    return 1000 + 2 * columns + 20 * k * math.log2(2 + k)


def prior_candidates(n: int, k: int, measure_cycles: float) -> float:
    """One query's, where codes are as good as distances: k, and a few more in each phase."""
    return (1.5 * k + 3 * math.log(2 + n / 64)) * (measure_cycles + 2.5 * HIT_CYCLES)


def repays_bands(X: Array, queries: int, k: int) -> bool:
    """Against one scan of bytes, which leaves many candidates among rows of unequal length."""
    scan = byte_scan(X)
    call = max(X.size / READ_BYTES_PER_CYCLE, queries * scan)
    return scan > BANDED_QUERY_FACTOR * scan_query(X.shape[1], k) and call > BANDED_CALL_FACTOR * CALL_CYCLES


def byte_scan(X: Array) -> float:
    """For each query of a batch."""
    return len(X) * scanning(X.shape[1] / 4 + 8, 4, 1.0)


def banding(X: Array) -> float:
    """To measure and sort the rows' lengths, and to copy the longest."""
    return 100 * len(X) + X.nbytes / 3


def tree_build(n: int, columns: int) -> float:
    """A pass over the rows for each level, and a last one into the leaves."""
    levels = math.log2(max(2, n / 16))
    return 5 * CALL_CYCLES + n * (levels * (9 + 3 * math.ceil(columns / SUMS)) + 3 * columns + 20)


def tree_query(k: int) -> float:
    """To find one query's leaf, and to keep its heap."""
    return 600 + 80 * k * math.log2(2 + k / 4)


def prior_tree_effort(columns: int, k: int) -> float:
    """One query's boxes and leaves, where the rows lie near two or three dimensions."""
    return (200 + 6 * k) * (2 + columns)


def tree_visit(columns: int) -> float:
    """A row's share of a leaf and of the boxes above it."""
    return 6 + 0.8 * columns


def bit_packing(X: Array) -> float:
    return 2 * CALL_CYCLES + len(X) * 30 + X.nbytes / 4


def bit_scan(X: Array, k: int) -> float:
    """For each query."""
    n, columns = X.shape
    return n * BIT_WORD_CYCLES * (math.ceil(columns / 32) + 3) + keeping(n, k)


def sparse_scan(n: int, entries: int, columns: int, queries: int) -> float:
    """For each query. A group clears its slots, waits on each entry's sum, and mispredicts a row's end."""
    return -(-queries // OVERLAP_LANES) * (columns / 8 + 4 * entries + 20 * n) / queries


def sparse_candidates(n: int, entries: int, k: int) -> float:
    """For one query to measure each row that is among the best k so far."""
    return k * (1 + math.log(max(1, n / k))) * (100 + 20 * entries / n) + keeping(n, k)


def inverting(entries: int, columns: int) -> float:
    return 5 * CALL_CYCLES + 30 * entries + 10 * columns


def inverted_search(n: int, counts: Array, common_share: float) -> float:
    """For one query, which uses each column as often as the rows do. `counts` is their entries in each."""
    visits = np.where(counts > common_share * n, n / FLOAT64_LANES, 4 * counts + 20 * n / SPAN_ROWS)
    return 2 * n / FLOAT64_LANES + float((counts * visits).sum()) / n
