"""Searching rows in bands of length changes no bit of the largest inner products."""

import numpy as np
import pytest

from fastclf import NearestNeighbors
from fastclf._neighbors.search import costs, longest_first
from tests import naive
from tests.neighbors.tables import EXTREME_SCALES, KINDS, assert_same_bits, rows_and_queries

METRIC = "inner_product"


@pytest.fixture
def always_banded(monkeypatch):
    monkeypatch.setattr(costs, "repays_bands", lambda *job: True)
    monkeypatch.setattr(costs, "banding", lambda X: 0)
    for name, value in {"MIN_SKEW": 0, "MIN_BAND_ROWS": 7}.items():
        monkeypatch.setattr(longest_first, name, value)


def fitted(X, k, **options):
    return NearestNeighbors(n_neighbors=k, metric=METRIC, **options).fit(X)


def skewed(X):
    """By powers of two, which keep ties."""
    return X * 2.0 ** np.random.default_rng(1).integers(-6, 1, (len(X), 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(1, 3), (5, 1), (19, 40), (3, 301)])
def test_bands_give_the_plain_answer(always_banded, kind, d, k):
    X, Q = rows_and_queries(kind, 301, 23, d)
    X, Q = skewed(X), np.concatenate([Q, -Q, np.zeros((1, d))])
    model = fitted(X, k)
    assert_same_bits(model.kneighbors(Q), naive.kneighbors(X, Q, k, METRIC))
    assert len(model._index._bands.built) > 1


@pytest.mark.parametrize(("dtype", "scale"), [(t, s) for t in EXTREME_SCALES for s in EXTREME_SCALES[t]])
def test_extreme_scales(always_banded, dtype, scale):
    X, Q = rows_and_queries("normal", 200, 15, 6, dtype=dtype, scale=scale)
    X = skewed(X).astype(dtype)
    assert_same_bits(fitted(X, 4).kneighbors(Q), naive.kneighbors(X, Q, 4, METRIC))


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int8])
def test_a_short_row_wins_its_tie_at_the_bound(always_banded, dtype):
    # The computed length of the first row, squared, is less than its product with itself.
    X = np.array([[1, 1, 1]] + [[100, -97, 0]] * 7, dtype)
    assert fitted(X, 2).kneighbors([[1, 1, 1]])[1].tolist() == [[0, 1]]


def test_radii_masks_own_rows_and_added_rows(always_banded):
    X, Q = rows_and_queries("tenths", 400, 25, 4)
    X, mask, Q[0] = skewed(X), np.arange(400) % 3 > 0, 0
    model = fitted(X[:350], 9).partial_fit(X[350:])
    assert_same_bits(model.kneighbors(), naive.kneighbors(X, None, 9, METRIC))
    distances, rows = naive.kneighbors(X[mask], Q, 9, METRIC)
    assert_same_bits(model.kneighbors(Q, where=mask), (distances, np.flatnonzero(mask)[rows]))
    for radius in (-0.05, 0.0):
        within = model.radius_neighbors(Q, radius, return_distance=False)
        assert list(map(list, within)) == list(map(list, naive.radius_neighbors(X, Q, radius, METRIC)[1]))


def test_only_the_long_rows_of_a_large_job_are_copied():
    rng = np.random.default_rng(0)
    alike, Q = rng.standard_normal((100_000, 8), np.float32), rng.standard_normal((2000, 8), np.float32)
    X = alike * rng.lognormal(0, 1, (len(alike), 1)).astype(np.float32)
    Q[1] = 0
    model, borrower, even = fitted(X, 5), fitted(X, 5, copy=False), fitted(alike, 5)
    assert_same_bits(model.kneighbors(Q[:3]), naive.kneighbors(X, Q[:3], 5, METRIC))
    assert model._index._bands.built is None
    assert_same_bits(model.kneighbors(Q), borrower.kneighbors(Q))
    copied = sum(len(band.rows) for band in model._index._bands.built if band._index)
    assert 0 < copied < len(X) / 5
    even.kneighbors(Q)
    assert even._index._bands.built == [] and not hasattr(borrower._index, "_bands")
