import re

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import fastclf
from fastclf import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from fastclf._linear.logistic import streamed as batches
from fastclf._linear.logistic.estimator import fit_in_batches
from fastclf._linear.logistic.training import Batch
from tests.designs import LINEAR, learn, spelled_out

N = 300
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "x": rng.gamma(3, size=N),
        "z": rng.normal(size=N),
        "a": rng.choice(list("pqr"), N),
        "b": rng.choice(list("uv"), N),
        "k": rng.integers(1, 4, N),
        "flag": rng.random(N) < 0.5,
    }
)
y = (X.z + (X.a == "q") + rng.logistic(size=N) > 0).to_numpy() * 1


def matrix_of(formula, rows=X, **options):
    design, encoded = learn(rows, formula=formula, **LINEAR, **options)
    matrix = spelled_out(design.read(encoded))
    return np.column_stack([np.ones((len(rows), int(design.has_intercept))), matrix])


def natural_spline(x, df):
    """By truncated powers, which share no code with the B-splines under test."""
    knots = np.quantile(x, np.linspace(0, 1, df + 1))
    cubes = [
        (np.maximum(x - k, 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3) / (knots[-1] - k) for k in knots[:-1]
    ]
    return np.column_stack([x - knots[0], *(cube - cubes[-1] for cube in cubes[:-1])])


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("z + b * x", "z b[v] x b[v]:x"),
        ("x:b + b + x", "b[v] x x:b[v]"),
        ("~ a:b + a + b", "a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]"),
        ("(x + z + b)^2 - x:z", "x z b[v] x:b[v] z:b[v]"),
        ("b + b:x", "b[v] b[u]:x b[v]:x"),
        ("0 + x + b + a", "x b[u] b[v] a[q] a[r]"),
        ("b + -1", "b[u] b[v]"),
        (". - a - k", "x z b[v] flag"),
        ("flag * z", "flag z flag:z"),
        ("flag:z", "flag[False]:z flag[True]:z"),
        ("C(k) + C(a, ref='r')", "k[2] k[3] a[p] a[q]"),
        ('C(k, ref=2) + C(a, ref="q"):z + z + a', "k[1] k[3] z a[p] a[r] a[p]:z a[r]:z"),
        ("log(x) + I(x^2) + I(z**2/2) + `z`", "log(x) I(x^2) I(z^2/2) z"),
    ],
)
def test_terms_are_ordered_and_coded_as_in_r(formula, terms):
    assert Ridge(formula=formula).fit(X, y).terms_ == terms.split()


def test_arithmetic_has_its_usual_precedence():
    matrix = matrix_of("0 + I(-z^2 + 2^-x * 3 / (x - -1) - 1e-1) + exp(sqrt(log1p(x)))")
    assert_allclose(matrix[:, 0], -(X.z**2) + 2**-X.x * 3 / (X.x + 1) - 0.1)
    assert_allclose(matrix[:, 1], np.exp(np.sqrt(np.log1p(X.x))))


FACTORS = st.sampled_from(["x", "z", "a", "b", "C(k)", "flag", "log(x)", "I(z^2)", "spline(z, 3)"])
SUMS = st.recursive(
    FACTORS,
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from("++*:-"), parts)
        | st.builds("({} + {} + x:z)^2".format, parts, parts)
    ),
    max_leaves=6,
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(SUMS, st.sampled_from(["", " - 1"]))
def test_columns_span_the_space_of_patsys(terms, ending):
    formula = f"{terms} + log1p(x){ending}"
    functions = {"log": np.log, "log1p": np.log1p, "spline": natural_spline}
    theirs = np.asarray(patsy.dmatrix(formula.replace("^", "**"), dict(X) | functions))
    ours = matrix_of(formula)
    for a, b in ((ours, theirs), (theirs, ours)):
        a = a / np.maximum(np.linalg.norm(a, axis=0), 1e-300)
        assert abs(a @ np.linalg.lstsq(a, b, rcond=1e-13)[0] - b).max() < 1e-6 * abs(b).max()


PIECES = [
    *"+-*:^(),.`'\"=~/ 01",
    "x",
    "a",
    "k",
    "log(",
    "I(",
    "C(",
    "spline(",
    "ref=",
    "2",
    "1e999",
    "é",
    "\n",
]


@settings(max_examples=600, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=20) | SUMS)
def test_any_text_gives_a_model_or_a_value_error(text):
    try:
        model = Ridge(formula=text).fit(X[:60], y[:60])
    except ValueError as error:
        assert "formula" in str(error) or "spline" in str(error)
    else:
        assert np.isfinite(model.predict(X[:60])).all()


@pytest.mark.parametrize(
    ("formula", "marked", "message"),
    [
        ("x + flg", "flg", "no column 'flg'. Did you mean 'flag'"),
        ("y ~ x", "~", "right-hand side"),
        ("x + __import__('os')", "__import__", "not one of the functions"),
        ("x + np.log(z)", "np.log", "not one of the functions"),
        ("x z", "z", "expected an operator"),
        ("z + x^2", "^", r"write I\(x\^2\)"),
        ("z + log(a)", "log", "needs numbers, but 'a' is a category"),
        ("z + C(a, ref='w')", "C(", "no level 'w'"),
        ("k + C(k)", "C(", "both as a number and in C"),
        ("spline(x)", ")", "degrees of freedom"),
        ("x + 2", "2", "only 0 and 1"),
        ("x + `z", "`", "backquote is not closed"),
    ],
)
def test_a_mistake_is_pointed_at(formula, marked, message):
    with pytest.raises(ValueError, match=message) as caught:
        Ridge(formula=formula).fit(X, y)
    _, shown, caret = str(caught.value).splitlines()
    assert shown[caret.index("^") :].startswith(marked)


@pytest.mark.parametrize(
    "formula", ["(" * 5000 + "x", "I(" + "-" * 5000 + "x)", "I(" + "x+" * 5000 + "x)", ".^30"]
)
def test_a_formula_without_end_is_refused_at_once(formula):
    with pytest.raises(ValueError, match="In the formula"):
        Ridge(formula=formula).fit(pd.DataFrame(np.eye(40)).add_prefix("c").assign(x=1), np.arange(40))


def test_a_value_outside_a_functions_range_names_its_row():
    row = int((X.z < 0).argmax())
    with pytest.raises(ValueError, match=re.escape(f"log(z) is nan, in column 'z', row {row}")):
        Ridge(formula="log(z)").fit(X, y)


def test_a_formula_and_a_degree_exclude_each_other():
    with pytest.raises(ValueError, match="cannot be combined with degree"):
        Ridge(formula="x", degree=2).fit(X, y)


def test_columns_outside_the_formula_are_never_read():
    messy = X.assign(when=pd.Timestamp("2020-01-01"), gaps=np.nan, **{"my dose": X.x})
    model = LogisticRegression(formula="`my dose` + a", missing="drop").fit(messy, y)
    assert (model.terms_, model.summary().n) == (["my dose", "a[q]", "a[r]"], N)
    assert model.predict_proba({"my dose": X.x[0], "a": X.a[0]}) == pytest.approx(
        model.predict_proba(messy)[:1]
    )


def test_a_spline_keeps_its_knots_and_is_straight_beyond_them(tmp_path):
    model = LinearRegression(formula="spline(x, 4)").fit(X, np.sin(X.x))
    twin = LinearRegression().fit(natural_spline(X.x.to_numpy(), 4), np.sin(X.x))
    fastclf.save(model, tmp_path / "model")
    loaded = fastclf.load(tmp_path / "model").set_params(formula="never parsed (")
    assert_allclose(loaded.predict(X[:7]), twin.predict(natural_spline(X.x.to_numpy(), 4)[:7]), atol=1e-9)
    beyond = loaded.predict({"x": X.x.max() + np.arange(3.0)})
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-10)
    assert beyond[1] != beyond[0]


def test_whole_weights_place_knots_as_repeated_rows_do():
    weights, model = np.arange(N) % 4, LinearRegression(formula="spline(x, 5)")
    repeated = np.arange(N).repeat(weights)
    expected = model.fit(X.iloc[repeated], y[repeated]).coef_
    assert_allclose(model.fit(X, y, weights).coef_, expected)


def test_gaps_and_new_levels_pass_through_a_formula():
    train = X.assign(x=X.x.mask(X.z > 1), k=X.k.mask(X.z < -1))
    model = LogisticRegression(formula="log(x) + a * b + C(k)", missing="impute", unknown="average").fit(
        train, y
    )
    assert model.terms_[-6:] == ["k[2]", "k[3]", "k[missing]", "a[q]:b[v]", "a[r]:b[v]", "x[missing]"]
    shares = X.a.value_counts(normalize=True)
    averaged = sum(share * model.decision_function(train.assign(a=level)) for level, share in shares.items())
    assert_allclose(model.decision_function(pl.from_pandas(train.assign(a="new"))), averaged, atol=1e-12)


def test_the_intercept_alone_is_a_model():
    for model in (LogisticRegression(penalty=None, formula="1"), LinearRegression(formula="1")):
        model.fit(X, y)
        assert_allclose(getattr(model, "predict_proba", model.predict)(X[:2]).T[-1], y.mean())
        assert model.summary().terms.tolist() == ["intercept"]


@pytest.mark.parametrize("kind", [RidgeCV, LogisticRegressionCV])
def test_cross_validation_takes_a_formula(kind):
    model = kind(formula="z * a + spline(x, 2) + C(k)", cv=3, standardize=True).fit(X.assign(id=pd.NaT), y)
    assert np.ravel(model.coef_)[0] > 0


@pytest.mark.parametrize("sample_rows", [N, 150])
def test_batches_give_the_same_fit_or_say_that_knots_come_from_a_sample(sample_rows, monkeypatch):
    monkeypatch.setattr(batches, "KNOT_SAMPLE_ROWS", sample_rows)
    parts = [Batch(X[top : top + 70], y[top : top + 70], first_row=top) for top in range(0, N, 70)]
    parameters = {"formula": "spline(x, 3) + C(k, ref=3) * z + a:b", "standardize": True}
    streamed = fit_in_batches(LogisticRegression(**parameters), lambda function: map(function, parts))
    whole, is_sample = LogisticRegression(**parameters).fit(X, y), sample_rows < N
    assert ("learned from a sample" in repr(streamed.summary())) == is_sample
    assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=0.02 if is_sample else 1e-8)


@pytest.mark.parametrize("estimator", [fastclf.LogisticRegression, fastclf.LinearRegression, fastclf.Ridge])
def test_sparse_rows_are_refused_at_fit_and_after_it(estimator):
    rng = np.random.default_rng(0)
    X, y, model = rng.normal(size=(60, 3)), rng.integers(0, 2, 60), estimator(formula="x0 + x1:x2")
    with pytest.raises(TypeError, match="needs a frame or a dense array, but X is sparse"):
        model.fit(csr_array(X), y)
    model.fit(X, y)
    for call in (model.predict, lambda rows: model.score(rows, y)):
        with pytest.raises(TypeError, match="needs a frame or a dense array, but X is sparse"):
            call(csr_array(X))
