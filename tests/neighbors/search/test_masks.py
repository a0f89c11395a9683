"""Every kind of index finds only the rows that a mask allows, and never a query's own."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from fastclf import NearestNeighbors
from fastclf._neighbors.search import costs, longest_first
from fastclf._neighbors.search.building import make_index
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.masks import Mask
from fastclf.kernels._neighbors.heap import empty_best
from tests import naive
from tests.neighbors.search.scopes import naive_search
from tests.neighbors.tables import assert_same_bits, rows_and_queries

SHARES = [1.0, 0.7, 0.05, 0.002, 0.0]


def check(index, Q, table, share, k=6):
    """Returns the mask. Own rows are the nearest, or out of range."""
    allowed = np.random.default_rng(0).random(index.n_rows) < share
    own, mask = table.argmin(axis=1), Mask(allowed)
    own[::4], own[1::4] = -3, index.n_rows + 2
    for radius in (math.inf, float(np.quantile(table, 0.01))):
        best = empty_best(len(table), k)
        index.search(Q, best, radius=radius, mask=mask, own=own, n_jobs=2)
        assert_same_bits(best, naive_search(table, k, radius, allowed, own))
    return mask


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_dense_rows(share, algorithm):
    X, Q = rows_and_queries("tenths", 2000, 130, 9, dtype=np.float32)
    check(make_index(X, Distance.parse("euclidean"), algorithm), Q, naive.distances(Q, X), share)


def test_rows_are_gathered_only_for_many_queries_among_few():
    X, Q = rows_and_queries("normal", 20_000, 700, 24, dtype=np.float32)
    index, rng = make_index(X, Distance.parse("euclidean"), "brute"), np.random.default_rng(0)
    for queries, share, is_gathered in [(Q, 0.7, False), (Q[:1], 0.03, False), (Q, 0.03, True)]:
        mask, best = Mask(rng.random(len(X)) < share), empty_best(len(queries), 5)
        index.search(queries, best, mask=mask, n_jobs=None)
        assert (mask.gathered is not None) == is_gathered
        distances, rows = naive.kneighbors(X[mask.allowed], queries[-20:], 5)
        assert_same_bits([each[-20:] for each in best], (distances, np.flatnonzero(mask.allowed)[rows]))


@pytest.mark.parametrize("share", SHARES)
def test_bands_of_length(share, monkeypatch):
    monkeypatch.setattr(costs, "repays_bands", lambda *job: True)
    monkeypatch.setattr(costs, "banding", lambda X: 0)
    monkeypatch.setattr(longest_first, "MIN_BAND_ROWS", 7)
    X, Q = rows_and_queries("heavy tails", 900, 23, 5)
    Q[2] = 0
    index = make_index(X, Distance.parse("inner_product"), "auto")
    check(index, Q, naive.distances(Q, X, "inner_product"), share)
    assert share == 0 or len(index._bands.built) > 1


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("inverts", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows(share, inverts, metric):
    X, Q = (rows.round() for rows in rows_and_queries("mostly zero", 2100, 37, 21))
    index = make_index(sparse.csr_array(X), Distance.parse(metric), "auto")
    index._inverted_for = lambda *_: index._invert() if inverts else None
    check(index, sparse.csr_array(Q), naive.distances(Q, X, metric), share)


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_table_of_distances(share, storage):
    table = 1.0 + np.random.default_rng(0).integers(50, size=(600, 600))
    check(
        make_index(storage(table), Distance.parse("precomputed"), "auto"),
        storage(table[:9]),
        table[:9],
        share,
    )


@pytest.mark.parametrize("share", SHARES)
def test_a_function_is_not_asked_about_hidden_rows(share):
    X, Q = rows_and_queries("pixels", 600, 9, 1)
    table = np.abs(Q - X.T)
    X[np.random.default_rng(0).random(len(X)) >= share] = -1
    metric = Distance.parse(lambda a, b: abs(a[0] - b[0]) if b[0] >= 0 else math.nan)
    check(make_index(X, metric, "auto"), Q, table, share)


@pytest.mark.parametrize("inverts", [False, True])
def test_hashed_columns_take_memory_in_proportion_to_the_entries(inverts):
    """Spreading the columns by a multiple of eight keeps each in its partial sum, and so keeps the bits."""
    table = np.vstack(rows_and_queries("mostly zero", 200, 30, 64))
    table[:200, ::7] = 0  # columns that only the queries use
    narrow = sparse.csr_array(table)
    columns = narrow.indices // 8 * 2**25 + narrow.indices % 8
    wide = sparse.csr_array((narrow.data, columns, narrow.indptr), (len(table), 2**28))

    def search():
        model = NearestNeighbors().fit(wide[:200])
        model._index._inverted_for = lambda *_: model._index._invert() if inverts else None
        return model.kneighbors(wide[200:])

    assert_same_bits(search(), naive.kneighbors(table[:200], table[200:], 5))
    tracemalloc.start()
    search()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
