import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import linprog

from fastclf import LogisticRegression, SeparationWarning
from tests.linear.logistic.fits import observations
from tests.naive import with_constant


def separated_fit(X, y, **parameters):
    with pytest.warns(SeparationWarning) as caught:
        model = LogisticRegression(penalty=None, **parameters).fit(X, y)
    assert len(caught) == 1 and np.isfinite(model.coef_).all()
    return model, caught[0].message.terms


def unbounded_by_linear_programme(X, y):
    """A mask (classes - 1, terms) of the coefficients that some separating direction moves."""
    classes = np.eye(y.max() + 1)[:, 1:]
    rows = zip(with_constant(X), y, strict=True)
    A = np.array(
        [np.kron(classes[c] - classes[k], z) for z, c in rows for k in range(len(classes)) if k != c]
    )
    m, size = A.shape
    bounds = [(None, None)] * size + [(0, 1)] * m
    raised = linprog(np.r_[np.zeros(size), -np.ones(m)], np.c_[-A, np.eye(m)], np.zeros(m), bounds=bounds).x
    flat = null_space(np.r_[A[raised[size:] < 0.5], np.zeros((1, size))], 1e-10)
    return (abs(flat) > 1e-8).any(axis=1).reshape(len(classes) - 1, -1)


@pytest.mark.parametrize("seed", range(8))
def test_verdicts_match_a_linear_programme(seed):
    rng, verdicts = np.random.default_rng(seed), set()
    for _ in range(25):
        n, d, classes = rng.integers(6, 40), rng.integers(1, 5), rng.choice([2, 2, 3])
        kinds = [
            rng.normal(size=n),
            rng.integers(-2, 3, n),
            rng.random(n) < 0.15,
            rng.standard_cauchy(n).round(1),
        ]
        X = np.column_stack([rng.permutation(kinds[k]) for k in rng.integers(0, 4, d)]).astype(float)
        y = (X @ rng.normal(size=(d, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)
        if len(set(y)) < classes or np.linalg.matrix_rank(with_constant(X)) <= d:
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = LogisticRegression(penalty=None).fit(X, y)
        expected = unbounded_by_linear_programme(X, y)
        assert np.isnan(np.atleast_2d(model.summary().std_err)).tolist() == expected.tolist()
        assert [issubclass(w.category, SeparationWarning) for w in caught] == [True] * int(expected.any())
        own = model.predict_log_proba(X)[np.arange(n), y]
        assert_allclose(own.sum(), model.summary().log_likelihood, atol=1e-6)
        verdicts.add(expected.any())
    assert verdicts == {False, True}


@pytest.mark.parametrize("n", [6, 100_000])
def test_complete_separation(n):
    x = np.arange(1.0, n + 1)[:, None]
    y = x[:, 0] > n / 2
    model, terms = separated_fit(x, y)
    assert terms == ["intercept", "x0"] and model.score(x, y) == 1 and model.summary().deviance == 0


@pytest.mark.parametrize("n", [200, 100_000])
@pytest.mark.parametrize("covariance", ["hessian", "HC0"])
def test_a_flag_whose_rows_are_all_of_one_class(n, covariance):
    X, y = observations(n, 1)
    flag = np.isin(np.arange(n), np.flatnonzero(y)[3:6])
    model, terms = separated_fit(pd.DataFrame({"x": X[:, 0], "flag": flag}), y, covariance=covariance)
    limit = LogisticRegression(penalty=None, covariance=covariance).fit(X[~flag], y[~flag]).summary()
    summary = model.summary()
    assert terms == ["flag"] and np.isnan(summary.std_err[2]) and "no finite estimate: flag" in str(summary)
    assert_allclose([summary.coef[:2], summary.std_err[:2]], [limit.coef, limit.std_err], rtol=1e-7)


def test_a_separated_baseline_level_moves_the_intercept_and_every_level():
    X, y = observations(300, 1)
    level = np.array(list("abc"))[np.arange(300) % 3]
    y[level == "a"] = 0
    assert separated_fit(pd.DataFrame({"x": X[:, 0], "g": level}), y)[1] == ["intercept", "g[b]", "g[c]"]


def test_a_tie_at_zero_leaves_the_intercept_finite():
    model, terms = separated_fit(np.c_[[-1, 0, 0, 0, 1, 2, 3, 4, 5]], [0, 0, 1, 1, 1, 1, 1, 1, 1])
    assert terms == ["x0"]
    assert_allclose(model.intercept_, np.log(2))


def test_a_narrow_overlap_is_no_alarm():
    x = np.r_[np.linspace(-1, -0.01, 500), 1e-5, -1e-5, np.linspace(0.01, 1, 500)]
    summary = LogisticRegression(penalty=None).fit(x[:, None], np.arange(1002) > 500).summary()
    assert np.isfinite(summary.std_err).all()


def test_separation_by_a_square():
    x = np.linspace(-2, 2, 41)
    assert "x0^2" in separated_fit(x[:, None], abs(x) > 1.05, degree=2)[1]


def test_a_problem_too_wide_for_a_hessian_still_warns():
    X, y = observations(60, 6000, density=0.02)
    assert separated_fit(X, y)[0].score(X, y) == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "classes", "is_dense"), [(60, 2, False), (200, 3, False), (700, 6, True)])
def test_wide_rows_of_mostly_zeros_end_separated(n, classes, is_dense, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6000)) * (rng.random((n, 6000)) < 0.01) * 10 ** rng.uniform(-1, 1, 6000)
    X, y = X if is_dense else sparse.csr_array(X), rng.integers(0, classes, n)
    assert separated_fit(X, y)[0].score(X, y) == 1


def test_profile_intervals_are_open_on_the_separated_side():
    X, y = observations(100, 1)
    X = np.c_[X, np.isin(np.arange(100), np.flatnonzero(y)[:4])]
    intervals = separated_fit(X, y)[0].profile_intervals(X, y)
    assert np.isfinite(intervals).tolist() == [[True, True], [True, True], [True, False]]
    assert np.isfinite(LogisticRegression(firth=True).fit(X, y).profile_intervals(X, y)).all()


def test_firth_adds_a_half_to_each_cell_of_a_table():
    model = LogisticRegression(firth=True).fit([[0], [0], [1]], [0, 1, 1], [7, 2, 5])
    assert_allclose([model.intercept_[0], model.coef_[0, 0]], np.log([2.5 / 7.5, 11 * 7.5 / 2.5]), rtol=1e-10)


@pytest.mark.parametrize(("n", "d"), [(6, 1), (30, 8), (2000, 20)])
def test_firth_solves_its_score_equations_on_separated_data(n, d):
    X = observations(n, d)[0]
    y = X.sum(axis=1) > np.median(X.sum(axis=1))
    p, Z = LogisticRegression(firth=True).fit(X, y).predict_proba(X)[:, 1], with_constant(X)
    leverage = (np.linalg.qr(Z * np.sqrt(p * (1 - p))[:, None])[0] ** 2).sum(axis=1)
    assert_allclose(Z.T @ (y - p + leverage * (0.5 - p)), 0, atol=1e-7)
