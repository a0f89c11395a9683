"""L2 fits with more columns than rows, which start within the span of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import LogisticRegression, SeparationWarning, logistic_path
from fastclf._linear.solver import likelihood, plan, problem
from tests.linear.logistic.fits import assert_optimal, observations, theta_of

ROWS, COLUMNS = 61, 2503


@pytest.fixture(autouse=True)
def always_in_row_space(monkeypatch):
    """Whatever it costs. The reduced problem is square, so it stays as it is."""
    monkeypatch.setattr(plan, "_suits_row_space", lambda costs: costs.size > 2 * costs.n_rows)


def repeated_rows(X):
    X[30:50] = X[:20]
    return X


KINDS = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "far from zero": lambda X: X + 1000,
    "uneven columns": lambda X: X * np.geomspace(1e-3, 1e2, COLUMNS),
    "repeated rows": repeated_rows,
    "low rank": lambda X: X[:, :5] @ X[:5] / 10,
    "constant": np.ones_like,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("classes", "C"), [(2, 1e-3), (2, 100), (4, 1)])
def test_the_fit_is_optimal(kind, classes, C):
    X, y = observations(ROWS, COLUMNS, classes)
    X = KINDS[kind](X)
    model = LogisticRegression(C=C).fit(X, y)
    assert_optimal(model, X.astype(np.float64), y, C, atol=1e-7 * max(1, abs(X).max()))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}], ids=str)
def test_one_pass_over_x_confirms_the_fit(classes, options, monkeypatch):
    X, y = observations(ROWS, COLUMNS, classes)
    X *= np.geomspace(0.1, 10, COLUMNS)
    weights = np.random.default_rng(0).integers(0, 3, ROWS) * 1.0
    widths, sums = [], likelihood._block_sums
    monkeypatch.setattr(
        likelihood,
        "_block_sums",
        lambda *args, **flags: widths.append(args[1].shape[1]) or sums(*args, **flags),
    )
    model = LogisticRegression(**options).fit(X, y, weights)
    assert widths.count(1 + COLUMNS) == 1 and model.n_iter_ > 0
    monkeypatch.setattr(plan, "_suits_row_space", lambda costs: False)
    expected = LogisticRegression(tol=1e-11, max_iter=1000, **options).fit(X, y, weights)
    assert_allclose(theta_of(model), theta_of(expected), atol=1e-8)


def test_an_offset_a_path_and_threads():
    X, y = observations(ROWS, COLUMNS)
    offset, Cs = np.linspace(-2, 2, ROWS), [10, 0.001, 0.1]
    path = logistic_path(X, y, Cs, l1_ratio=0, offset=offset)
    for C, coef in zip(Cs, path.coef, strict=True):
        alone, threaded = (LogisticRegression(C=C, n_jobs=n).fit(X, y, offset=offset) for n in (1, 3))
        assert_optimal(alone, X, y, C, offset=offset[:, None])
        assert_allclose(coef, alone.coef_, atol=1e-9)
        assert_array_equal(threaded.coef_, alone.coef_)


def test_a_warm_start_at_the_optimum_needs_no_row_space(monkeypatch):
    X, y = observations(ROWS, COLUMNS)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert_optimal(model.set_params(C=0.01).fit(X, y), X, y, 0.01)
    monkeypatch.delattr(problem, "RowSpace")
    assert_optimal(model.fit(X, y), X, y, 0.01)
    assert model.n_iter_ == 0


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e152, "too large")])
def test_a_bad_value_is_named_by_its_place_in_x(value, name):
    X, y = observations(ROWS, COLUMNS)
    X[17, 2400] = value
    with pytest.raises(ValueError, match=f"{name}.*column 2400, row 17"):
        LogisticRegression().fit(X, y)


def unpenalised(X, y, **rows):
    with pytest.warns(SeparationWarning, match="appear to be separated"):
        return LogisticRegression(penalty=None).fit(X, y, **rows)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_wide_unpenalised_fit_separates_the_rows(classes):
    X, y = observations(ROWS, 2 * COLUMNS, classes)
    X[:, 7] = 3
    for columns in X, X * np.geomspace(1e-3, 1e3, 2 * COLUMNS) + 5:
        assert_allclose(unpenalised(columns, y).predict_proba(columns)[np.arange(ROWS), y], 1, atol=1e-7)


def test_twin_rows_of_different_classes_are_left_at_even_odds():
    X, y = observations(ROWS, 2 * COLUMNS)
    X[1], y[:2] = X[0], (0, 1)
    assert_allclose(unpenalised(X, y).predict_proba(X)[:, 1], [0.5, 0.5, *y[2:]], atol=1e-5)
