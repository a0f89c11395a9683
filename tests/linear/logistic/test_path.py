import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from fastclf import ConvergenceWarning, LogisticRegression, LogisticRegressionCV, logistic_path
from fastclf._linear.solver import chosen_columns as columns
from fastclf._linear.solver import screening
from tests.linear.logistic.fits import observations, theta_of


def assert_equals_single_fits(path, X, y, rows=None, **parameters):
    for C, coef, intercept in zip(path.Cs, path.coef, path.intercept, strict=True):
        model = LogisticRegression(C=C, **parameters).fit(X, y, **(rows or {}))
        assert_allclose(np.column_stack([intercept, coef]), theta_of(model), atol=1e-6)
        assert_array_equal(coef == 0, model.coef_ == 0)
        assert path.terms == model.terms_


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize(
    ("n", "d", "classes", "density"),
    [(200, 6, 2, None), (67, 2111, 2, None), (70, 301, 3, None), (300, 1500, 3, 0.03)],
)
def test_a_path_holds_the_fits_of_its_penalties(n, d, classes, density, l1_ratio):
    X, y = observations(n, d, classes, density=density)
    path = logistic_path(X, y, 5, l1_ratio=l1_ratio)
    assert path.coef.shape == (5, 1 if classes == 2 else classes, d)
    assert_allclose(path.Cs[-1] / path.Cs[0], 1e4 if n > d else 1e2)
    assert_equals_single_fits(path, X, y, l1_ratio=l1_ratio)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("d", [5, 700])
def test_a_count_starts_at_the_strongest_penalty_that_keeps_a_term(d, fit_intercept):
    X, y = observations(90, d)
    rng = np.random.default_rng(0)
    rows = {"sample_weight": rng.integers(0, 4, 90), "offset": rng.normal(size=90)}
    options = {"l1_ratio": 0.8, "standardize": True, "fit_intercept": fit_intercept}
    path = logistic_path(X * 10 + 3, y, 3, **rows, **options)
    assert np.count_nonzero(path.coef[0]) == 1
    assert not logistic_path(X * 10 + 3, y, [0.999 * path.Cs[0]], **rows, **options).coef.any()
    assert_equals_single_fits(path, X * 10 + 3, y, rows, **options)


@pytest.mark.parametrize("levels", [3, 400])
def test_a_table_with_categories_and_gaps_in_any_order_of_penalties(levels):
    X, y = observations(900, 2, 3)
    names = np.random.default_rng(0).integers(levels, size=900) // (1 + y)
    table = pd.DataFrame(
        {"a": X[:, 0] + 40, "name": pd.Categorical(names), "b": np.where(X[:, 1] > 2, np.nan, X[:, 1])}
    )
    path = logistic_path(table, y, [1, 0.02, 0.3], l1_ratio=0.9, missing="drop")
    assert path.Cs.tolist() == [1, 0.02, 0.3] and path.classes.tolist() == [0, 1, 2]
    assert_equals_single_fits(path, table, y, l1_ratio=0.9, missing="drop")


@pytest.mark.parametrize("classes", [2, 3])
def test_a_rounded_copy_and_a_full_cache_change_no_answer(classes, monkeypatch):
    X, y = observations(75, 2203, classes)
    X[3, ::7], X[:, 5] = 300, 2
    expected = logistic_path(X, y, 12)
    monkeypatch.setattr(screening, "MIN_ROUNDED_BYTES", 0)
    monkeypatch.setattr(columns, "MAX_COPIED_BYTES", 150 * 8 * 150)
    found = logistic_path(X, y, 12)
    assert_allclose(found.coef, expected.coef, atol=1e-6)
    assert_array_equal(found.coef, logistic_path(X, y, 12, n_jobs=1).coef)


def test_cross_validation_follows_the_same_path():
    X, y = observations(90, 800)
    Cs, train = [0.1, 0.3, 1.0], np.arange(60)
    search = LogisticRegressionCV(
        Cs=Cs, penalty="l1", cv=[(train, np.arange(60, 90))], scoring="neg_log_loss"
    ).fit(X, y)
    assert_array_equal(search.coefs_paths_[1][0, :, :-1], logistic_path(X[train], y[train], Cs).coef[:, 0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"C": 1}, TypeError, "leave out C"),
        ({"Cs": 0}, ValueError, "'Cs'"),
        ({"Cs": []}, ValueError, "'Cs'"),
        ({"Cs": [1, np.inf]}, ValueError, "'Cs'"),
        ({"l1_ratio": 2}, ValueError, "'l1_ratio'"),
        ({"penalty": "l2"}, ValueError, "contradicts"),
        ({"penalty": None, "l1_ratio": 0}, ValueError, "needs a penalty"),
    ],
)
def test_arguments_that_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        logistic_path(*observations(30, 2), **arguments)


def test_faults_of_a_wide_fit_are_reported():
    X, y = observations(40, 900)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        logistic_path(X, y, [100], max_iter=1)
    X[17, 801] = np.nan
    with pytest.raises(ValueError, match="row 17"):
        logistic_path(X, y, [1])


def test_the_picture_names_terms_in_the_order_of_their_entry():
    figure = pytest.importorskip("matplotlib.figure")
    X, y = observations(200, 8, 3)
    path = logistic_path(X, y, 30)
    ax = fastclf.plot.path(path, label=1, named=3, ax=figure.Figure().subplots())
    named = [path.terms.index(text.get_text()) for text in ax.get_legend().get_texts()]
    entries = np.where(path.coef[:, 1].any(axis=0), (path.coef[:, 1] != 0).argmax(axis=0), 30)
    assert entries[named].tolist() == sorted(entries)[:3]
    assert_array_equal(ax.lines[0].get_ydata(), path.coef[:, 1, named[0]])
    assert len(ax.collections[0].get_segments()) == (entries < 30).sum() - 3
    with pytest.raises(ValueError, match="Choose among"):
        fastclf.plot.path(path, label=7)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_path_prints_and_gives_columns(classes):
    X = np.random.default_rng(0).normal(size=(200, 3))
    path = logistic_path(X, np.digitize(X[:, 1], [0, 1][: classes - 1]), 4)
    columns = path.to_dict()
    outputs = 1 if classes == 2 else classes
    assert columns["term"] == ["intercept", "x0", "x1", "x2"] * 4 * outputs
    assert (columns["C"][-2], columns["class"][-2]) == (path.Cs[-1], classes - 1)
    assert (columns["coef"][-2], columns["coef"][-4]) == (path.coef[-1, -1, 1], path.intercept[-1, -1])
    assert repr(path).splitlines()[4].split()[1:] == ["1", "x1"]
    assert "<table>" in path._repr_html_()


@pytest.mark.parametrize(("classes", "dtype"), [(2, np.float64), (3, np.float32)])
def test_a_first_pass_by_columns_finds_what_one_by_rows_does(classes, dtype, monkeypatch):
    X, y = observations(75, 2203, classes)
    X[3, ::7], X[:, 5] = 300, 2
    rng = np.random.default_rng(0)
    rows = {"sample_weight": rng.integers(0, 3, len(y)), "offset": rng.normal(size=len(y))}
    rows = rows if classes == 2 else {"sample_weight": rows["sample_weight"]}
    seen = []
    for columns_by_rows in (10_000, 0):
        monkeypatch.setattr(screening, "MAX_PANEL_COLUMNS", columns_by_rows)
        monkeypatch.setattr("fastclf._linear.solver.problem.null_gradient", recording(seen))
        logistic_path(X.astype(dtype), y, 1, **rows)
    for by_rows, by_columns in zip(*seen, strict=True):
        assert_allclose(by_columns, by_rows, rtol=1e-12, atol=1e-11)


def recording(seen):
    def null_gradient(likelihood, theta):
        gradient = screening.null_gradient(likelihood, theta)
        seen.append((gradient, likelihood.extent, likelihood.totals))
        return gradient

    return null_gradient


@pytest.mark.parametrize("column", [17, 2202])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_first_pass_by_columns_names_a_bad_cell(value, column):
    X, y = observations(75, 2203)
    X[41, column] = value
    with pytest.raises(ValueError, match=f"row 41.*{column}|{column}.*row 41"):
        LogisticRegression(l1_ratio=1).fit(X, y)
