"""`build_index` and `query`, on each route, from Python and from compiled code."""

import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclf import backend
from tests import naive


@numba.njit(parallel=True, fastmath=True)
def one_by_one(index, queries, k):
    distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    for i in numba.prange(len(queries)):
        found = backend.query(index, queries[i : i + 1], k)
        for j in range(k):
            distances[i, j], indices[i, j] = found.distances[0, j], found.indices[0, j]
    return distances, indices


@pytest.mark.parametrize(
    ("n", "d", "metric", "route"),
    [(20_001, 3, "euclidean", "Tree"), (9_001, 67, "cosine", "Codes"), (13, 5, "manhattan", "NoneType")],
)
def test_a_query_has_the_bits_of_the_plain_scan(n, d, metric, route):
    rng = np.random.default_rng(n)
    X, Q = rng.normal(size=(n, d)).round(1), rng.normal(size=(131, d)).round(1)
    Q[:3], Q[3], Q[4], Q[5] = X[:3], 0, 1e3 * Q[4], 1e-90 * Q[5]
    index = backend.build_index(X, metric)
    assert type(index.parts.route).__name__ == route
    expected = backend.kneighbors(X, Q, 7, metric)
    assert_array_equal([each[6:] for each in expected], naive.kneighbors(X, Q[6:], 7, metric))
    X[:] = 0
    assert_array_equal(backend.query(index, Q, 7), expected)
    assert_array_equal(one_by_one(index, Q, 7), expected)
    assert_array_equal(backend.query(pickle.loads(pickle.dumps(index)), Q, 7), expected)
    assert backend.query(index, Q[:0], 2).indices.shape == (0, 2)


def test_rows_and_queries_may_differ_in_type():
    X = np.random.default_rng(0).integers(0, 9, (30, 4))
    for rows, queries in [(X.astype(np.float32), X / 3), (X / 3, X.astype(np.float32))]:
        found = backend.query(backend.build_index(rows, "manhattan"), queries, 30)
        assert_array_equal(found, naive.kneighbors(rows, queries, 30, "manhattan"))


def test_compiled_cosines_of_extreme_rows_are_the_estimators():
    X = np.random.default_rng(0).normal(size=(6, 5)) * [[1e-170], [1e140], [1], [0], [1e-60], [1e60]]
    compiled = numba.njit(lambda X: backend.pairwise_distances(X, metric="cosine"))
    assert_array_equal(compiled(X), backend.pairwise_distances(X, metric="cosine"))


@pytest.mark.parametrize(
    ("queries", "k", "complaint"),
    [([[1.0]], 1, "columns"), ([[1, np.nan]], 1, "NaN"), ([[1, 2]], 4, "k must")],
)
def test_a_bad_query_raises(queries, k, complaint):
    with pytest.raises(ValueError, match=complaint):
        backend.query(backend.build_index(np.eye(3, 2), "manhattan"), queries, k)


def test_bad_rows_are_refused():
    with pytest.raises(ValueError, match="NaN"):
        backend.build_index([[1, np.nan]])
    with pytest.raises(ValueError, match="at least one row"):
        backend.build_index(np.empty((0, 2)))
    with pytest.raises(TypeError, match="build_index"):
        backend.query(np.eye(3), np.eye(3), 1)
