"""The steps that threads share between passes, against NumPy, and with the same bits for any threads."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from fastclf._core.arrays import Place
from fastclf._data.input.cells import PolarsCells
from fastclf._linear.algebra.cholesky import factor, invert
from fastclf._linear.solver.directions import SECANTS, Secants
from fastclf._linear.solver.likelihood import Likelihood, Standardiser
from fastclf._linear.solver.source import Block, InMemory
from fastclf.kernels._data import copies, members, text_views
from fastclf.kernels._data.interleave import in_c_order
from fastclf.kernels._linear.passes.leverages import RidgeFits, fitted_and_leverages
from fastclf.kernels._linear.passes.row_products import products_of_rows
from fastclf.kernels._linear.vectors import add_rows, row_dots, sum_slots, symmetric
from tests import naive


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("n", "d", "outputs"), [(257, 203, 1), (700, 9, 7), (130, 70, 3)])
def test_a_hessian_has_the_same_bits_however_its_tiles_are_shared(rng, n, d, outputs):
    X, theta = rng.normal(size=(n, d)), rng.normal(0, 0.05, (outputs, 1 + d))
    rows = InMemory(Block(X, rng.integers(max(2, outputs), size=n, dtype=np.int32)))
    one, *others = (
        Likelihood(rows, Standardiser(np.zeros(d), np.ones(d), n_jobs)).derivatives(theta, True)
        for n_jobs in (1, 3, 16)
    )
    for other in others:
        np.testing.assert_equal(tuple(other), tuple(one))
    if outputs == 1:
        assert_allclose(one.hessian, naive.information(theta, X), atol=1e-10)


def test_least_squares_has_the_same_bits_however_its_tiles_are_shared(rng):
    X, y = rng.normal(size=(900, 301)), rng.normal(size=900)
    one, many = (fastclf.Ridge(n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 16))
    assert_array_equal(one, many)


@pytest.mark.parametrize("size", [401, 530])
def test_a_shared_factorisation(rng, size):
    rows = rng.normal(size=(2 * size, size))
    matrix = rows.T @ rows
    lower = factor(matrix, n_jobs=5)
    assert_array_equal(lower, factor(matrix, n_jobs=1))
    assert_allclose(lower, np.linalg.cholesky(matrix), atol=1e-10)
    assert_allclose(invert(lower, 5) @ matrix, np.eye(size), atol=1e-10)
    rows[:, 300] = rows[:, 7]
    assert np.flatnonzero(factor(rows.T @ rows, n_jobs=5).diagonal() == 0).tolist() == [300]


def test_products_with_long_vectors(rng):
    rows, vector, factors = rng.normal(size=(7, 40_003)), rng.normal(size=40_003), rng.normal(size=7)
    assert_allclose(row_dots(rows, vector, 3), rows @ vector, atol=1e-10)
    expected = vector + factors @ rows
    add_rows(factors, rows, vector, 3)
    assert_allclose(vector, expected, atol=1e-12)
    assert_array_equal(sum_slots(rows.copy(), 3), rows.sum(axis=0))
    lower = rng.normal(size=(2, 409, 409))
    assert_array_equal(symmetric(lower, 401, 3), (np.tril(lower) + np.tril(lower, -1).mT)[:, :401, :401])


def test_secants_are_those_of_the_bfgs_update(rng):
    root = rng.normal(size=(90, 45))
    steps, secants, inverse = rng.normal(size=(SECANTS + 9, 45)), Secants(), np.eye(45) / 90
    for step in steps:
        secants.add(step, root.T @ root @ step)
    for step in steps[-SECANTS:]:
        change = root.T @ root @ step
        turn = np.eye(45) - np.outer(step, change) / (step @ change)
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)
    side = rng.normal(size=45)
    assert_allclose(secants.solve(side, lambda vector: vector / 90), inverse @ side, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_copies(rng, dtype):
    X = rng.normal(size=(30_011, 29)).astype(dtype)
    for rows in (slice(None, None, 3), rng.integers(len(X), size=10_000), X[:, 0] > 0):
        assert_array_equal(copies.take_rows(X, rows, 3), X[rows])
    assert_array_equal(in_c_order(np.asfortranarray(X)[5:, ::-1], 3), X[5:, ::-1])
    values = rng.integers(-(2**40), 2**40, 300_001)
    np.testing.assert_equal(copies.as_int32(values, 3), (values.astype(np.int32), values.min(), values.max()))
    assert_array_equal(copies.ones(1_100_001, 3), np.ones(1_100_001))


@pytest.mark.parametrize("distinct", [9, 3000, 40_000])
def test_text_is_numbered_where_it_lies(rng, distinct, monkeypatch):
    monkeypatch.setattr(text_views, "MOST_SLOTS", 1 << 17)
    words = ["", None, "é", "twelve bytes", "twelve bytes!", "the same start, A end", "the same start, B end"]
    words += [f"{'long text ' * (k % 3)}{k}" for k in range(distinct)]
    cells = [words[at] for at in rng.integers(len(words), size=70_003)] + ["only in the last block"]
    for series in (pl.Series(cells), pl.concat([pl.Series(cells[:999]), pl.Series(cells[999:])])[5:]):
        values, positions = PolarsCells(series, Place("X", ["text"])).factorize(3)
        assert len(set(values)) == len(values)
        assert np.array([*values, None], object)[positions].tolist() == series.to_list()


@pytest.mark.parametrize(("n", "d"), [(1, 1), (5, 3), (49, 1025), (101, 2300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_rows(rng, n, d, dtype):
    X, centre, gain = rng.normal(3, size=(n, d)).astype(dtype), rng.normal(3, size=d), rng.random(d)
    products, A = products_of_rows(X, centre, gain, 5), (X - centre) * gain
    assert_allclose(products, A @ A.T, atol=1e-10)
    assert_array_equal(products, products_of_rows(X, centre, gain, 1))


@pytest.mark.parametrize("n", [0, 77, copies.MIN_SHARED_SIZE + 13])
@pytest.mark.parametrize("dtype", [*members.SIGNED, np.uint8])
@pytest.mark.parametrize("n_jobs", [1, 5])
def test_codes_are_counted_looked_up_and_sorted(rng, n, dtype, n_jobs):
    lowest = -1 if dtype in members.SIGNED else 0
    codes, table = rng.integers(lowest, 100, n, dtype), rng.integers(-9, 9, 101, np.int32)
    slots = codes.astype(int) - lowest
    counts = np.bincount(slots, minlength=103)
    assert_array_equal(members.counts_of(codes, 103, n_jobs, lowest), counts)
    assert_array_equal(members.look_up(table, codes, n_jobs), table[codes])
    order, starts = members.members_of(slots, 103, n_jobs)
    assert_array_equal(order, np.argsort(slots, kind="stable"))
    assert_array_equal(starts, np.append(0, counts.cumsum()))


@pytest.mark.parametrize(("n", "d", "alphas"), [(1, 1, 1), (49, 7, 2), (1003, 35, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fitted_values_and_leverages(rng, n, d, alphas, dtype):
    X = rng.normal(size=(n, d)).astype(dtype)
    fits = RidgeFits(*(rng.random(shape) for shape in (d, (d, d), (2 * alphas, d), (alphas, d))))
    scores, found = (X - fits.mean) @ fits.axes.T, fitted_and_leverages(X, fits, 5)
    assert_allclose(found[0], scores @ fits.coef.T, atol=1e-10)
    assert_allclose(found[1], scores**2 @ fits.shrink.T, atol=1e-10)
    np.testing.assert_equal(found, fitted_and_leverages(X, fits, 1))
