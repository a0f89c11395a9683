"""Small inputs on which neighbour searches commonly go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclf import KNeighborsClassifier, NearestNeighbors, pairwise_distances
from tests import naive
from tests.neighbors.tables import assert_same_bits, rows_and_queries

every_algorithm = pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])


@every_algorithm
def test_a_column_of_timestamps(algorithm):
    X, query = np.zeros((4, 16)), np.zeros((1, 16))
    X[:, 3], query[:, 3] = 1.7e9 + np.array([9, 4, 1, 500]), 1.7e9
    distances, rows = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(X).kneighbors(query)
    assert (rows.tolist(), distances.tolist()) == ([[2, 1, 0]], [[1, 4, 9]])


@every_algorithm
@pytest.mark.parametrize("copies", [1, 1100])
def test_float32_far_from_the_origin(algorithm, copies):
    X = np.full((3, 128), 4096, np.float32)
    X[:, 5] += [3, 2, 1]
    model = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(X)
    assert model.kneighbors(np.full((copies, 128), 4096, np.float32))[1].tolist() == [[2, 1, 0]] * copies


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_a_row_is_exactly_zero_from_itself(metric):
    X = np.random.default_rng(0).normal(size=(50, 20)) + 100
    assert not NearestNeighbors(n_neighbors=1, metric=metric).fit(X).kneighbors(X)[0].any()
    assert not pairwise_distances(X, metric=metric).diagonal().any()


@every_algorithm
@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("batch", [1, 77, 300])
def test_ties_do_not_depend_on_threads_batch_or_algorithm(algorithm, n_jobs, batch):
    X, Q = rows_and_queries("binary", 1000, 300, 16)
    model = NearestNeighbors(algorithm=algorithm, n_jobs=n_jobs).fit(np.asfortranarray(X))
    parts = [model.kneighbors(Q[start : start + batch]) for start in range(0, len(Q), batch)]
    assert_same_bits([np.vstack(side) for side in zip(*parts, strict=True)], naive.kneighbors(X, Q, 5))


def test_an_equal_row_takes_the_whole_vote():
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [1], [2]], [0, 1, 0])
    assert model.predict_proba([[1]]).tolist() == [[0, 1]]


@every_algorithm
def test_no_row_lists_itself(algorithm):
    rows = NearestNeighbors(n_neighbors=2, algorithm=algorithm).fit(np.ones((5, 3))).kneighbors()[1]
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize("dtype", [np.int8, ">i2", np.float16, ">f8"])
def test_narrow_and_swapped_types(dtype):
    model = NearestNeighbors(n_neighbors=2).fit(np.array([[127], [0]], dtype))
    assert model.kneighbors(np.array([[-128]], dtype))[0].tolist() == [[128, 255]]


def test_float64_queries_are_not_rounded_to_float32_rows():
    model = NearestNeighbors(n_neighbors=1).fit(np.array([[0], [1]], np.float32))
    assert model.kneighbors([[0.5 + 1e-12]])[1].tolist() == [[1]]


def test_integers_beyond_float64_name_their_column():
    with pytest.raises(ValueError, match="column 1"):
        NearestNeighbors().fit(np.array([[0, 2**60 + 100], [0, 2**60 + 1]]))


def test_huge_values_give_the_right_rows_or_an_error():
    with pytest.raises(ValueError, match="too large to square"):
        NearestNeighbors().fit([[1e200], [2e200]])
    X = np.array([[1e20], [4e20], [2e20]], np.float32)
    assert NearestNeighbors(n_neighbors=3).fit(X).kneighbors(X[1:2])[1].tolist() == [[1, 2, 0]]
    with pytest.raises(ValueError, match="once scaled"):
        NearestNeighbors(n_neighbors=1, standardize=True).fit([[0], [1e-100]]).kneighbors([[1e100]])


def test_too_few_rows_and_nan_raise():
    model = NearestNeighbors(n_neighbors=3).fit([[0], [1]])
    with pytest.raises(ValueError, match="n_neighbors = 3, n_samples_fit = 2"):
        model.kneighbors([[0]])
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.kneighbors(n_neighbors=2)
    with pytest.raises(ValueError, match=r"NaN.*row 1"):
        model.kneighbors([[0], [np.nan]], 1)


@every_algorithm
def test_a_million_copies_of_one_row(algorithm):
    model = NearestNeighbors(algorithm=algorithm).fit(np.ones((10**6, 2)))
    assert model.kneighbors([[1, 1], [3, 0]])[1].tolist() == [[0, 1, 2, 3, 4]] * 2


def test_the_model_owns_its_rows_and_labels():
    X, y = np.array([[0.0], [9.0]]), np.array([0, 1], np.int32)
    model = KNeighborsClassifier(1).fit(X, y)
    X[:], y[:] = X[::-1].copy(), 7
    assert model.predict([[1]]).tolist() == [0]


def test_cosine_stays_in_range_and_is_one_for_zeros():
    X = [[0, 0], [1e-200, 1e-200], [-3e140, -3e140], [0.1, 0.1]]
    assert_array_equal(pairwise_distances(X, X[:2], "cosine"), [[1, 1], [1, 0], [1, 2], [1, 0]])
