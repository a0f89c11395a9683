"""After `prepare` a call builds and compiles nothing. Without it, no call waits for another thread's."""

import threading

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from scipy import sparse

from fastclf._neighbors.search.amortised import AmortisedBuild
from fastclf._neighbors.search.building import make_index
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.masks import Mask
from fastclf._neighbors.search.planner import Planner
from fastclf._neighbors.search.routes import KdTree
from fastclf.kernels._neighbors.heap import empty_best
from fastclf.kernels._neighbors.tree.search import search_block
from fastclf.kernels._runtime.compile import KERNELS, Kernel
from tests import naive
from tests.neighbors.tables import assert_same_bits, rows_and_queries

PATIENCE = 120  # seconds, after which a thread counts as stuck


def search(index, Q, k=5, **options):
    best = empty_best(Q.shape[0], k)
    index.search(Q, best, n_jobs=2, **options)
    return best


@pytest.mark.parametrize(
    ("kind", "d", "storage", "n_queries"),
    [
        ("normal", 3, np.asarray, 200),
        ("normal", 24, np.asarray, 1),
        ("mostly zero", 24, sparse.csr_array, 1),
    ],
)
def test_a_prepared_index_builds_and_compiles_nothing(kind, d, storage, n_queries, monkeypatch):
    X, Q = rows_and_queries(kind, 30_000, 3 * n_queries + 60, d, dtype=np.float32)
    Q[-1] *= 1e6  # too far for any codes
    for kernel in KERNELS.values():  # as in a new process
        monkeypatch.setattr(kernel, "by_signature", {})
        monkeypatch.setattr(kernel, "_by_fingerprint", {})
    dtype = np.float32 if storage is np.asarray else np.float64
    index = make_index(storage(X.astype(dtype)), Distance.parse("euclidean"), "auto")
    index.prepare(n_queries, 5, 2)
    for owner, name in ((Kernel, "_load_or_compile"), (Planner, "_build"), (AmortisedBuild, "build")):
        monkeypatch.setattr(owner, name, None)
    for start in range(60):
        queries = Q[-1 - start :][: n_queries * (1 + start % 3)].astype([dtype, np.float64][start % 2])
        found = search(index, storage(queries))
        search(index, storage(queries), 40, mask=Mask(np.arange(len(X)) % (2 + start) == 0))
        search(index, storage(queries), radius=0.5, own=np.zeros(len(queries), int))
        if start < 4:
            assert_same_bits([side[:2] for side in found], naive.kneighbors(X, queries[:2], 5))


def in_another_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()), daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return results[0]


@pytest.fixture
def one_query_from_a_tree():
    """An index whose next query builds its tree, and the queries."""
    X, Q = rows_and_queries("normal", 50_000, 2, 3, dtype=np.float32)
    index = make_index(X, Distance.parse("euclidean"), "auto")
    index._planner._options[-1].route.rehearse((), Q[:1], 2)
    search(index, Q[:1])
    tree = next(option for option in index._planner._options if isinstance(option.route, KdTree))
    tree.missed_savings = np.inf
    return index, tree, Q, naive.kneighbors(X, Q[1:], 5)


def test_a_query_goes_on_while_another_thread_builds(one_query_from_a_tree, monkeypatch):
    index, tree, Q, expected = one_query_from_a_tree
    build = tree.route.build

    def build_after_a_query(n_jobs):
        assert_same_bits(in_another_thread(lambda: search(index, Q[1:])), expected)
        return build(n_jobs)

    monkeypatch.setattr(tree.route, "build", build_after_a_query)
    search(index, Q[:1])
    assert tree.built is not None


@pytest.mark.parametrize("is_built", [False, True])
def test_a_query_goes_on_while_another_thread_compiles(one_query_from_a_tree, is_built, monkeypatch):
    index, tree, Q, expected = one_query_from_a_tree
    if is_built:
        search(index, Q[:1])
    monkeypatch.setattr(search_block, "by_signature", {})
    monkeypatch.setattr(search_block, "_by_fingerprint", {})
    with global_compiler_lock:
        assert_same_bits(in_another_thread(lambda: search(index, Q[1:])), expected)
    assert (tree.built is not None) == is_built
