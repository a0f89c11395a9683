import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import PolynomialFeatures

from fastclf import Ridge
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.expansion import Expansion, check_size, count_terms
from tests.designs import LINEAR, learn, spelled_out


def monomials(X, degree):
    design, rows = learn(X, **LINEAR)
    return Expansion.of_monomials(design.encoding, degree, None, True), spelled_out(rows.read())


@pytest.mark.parametrize(("d", "degree"), [(1, 7), (3, 2), (4, 4)])
def test_columns_and_names_are_those_of_polynomial_features(d, degree):
    X = np.random.default_rng(0).normal(size=(1001, d))
    expansion, matrix = monomials(X, degree)
    theirs = PolynomialFeatures(degree, include_bias=False).fit(X)
    np.testing.assert_allclose(expansion.apply(matrix), theirs.transform(X), rtol=1e-14)
    assert expansion.terms == [name.replace(" ", "*") for name in theirs.get_feature_names_out()]


def test_indicators_are_not_squared_or_multiplied_within_a_category():
    frame = pd.DataFrame({"g": list("abca"), "x": [1.0, 2, 3, 4], "h": list("uuvv")})
    assert monomials(frame, 2)[0].terms == [
        *["g[b]", "g[c]", "x", "h[v]"],
        *["g[b]*x", "g[b]*h[v]", "g[c]*x", "g[c]*h[v]", "x^2", "x*h[v]"],
    ]
    for columns in (["g", "x", "h"], ["g", "h"]):
        for degree in range(2, 6):
            expansion = monomials(frame[columns], degree)[0]
            assert count_terms(expansion.encoding, degree) == expansion.n_terms


@pytest.mark.parametrize("intercept", [True, False])
def test_coefficients_of_the_basis_convert_to_the_same_polynomial(intercept):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.normal(3, 2, 50), "g": rng.choice(list("pqr"), 50), "b": rng.random(50)})
    raw, matrix = monomials(frame, 4)
    basis = Expansion.well_conditioned(raw.encoding, 4, matrix.min(axis=0), matrix.max(axis=0), intercept)
    theta = rng.normal(size=(2, 1 + raw.n_terms))
    theta[:, 0] *= intercept
    converted = basis.to_monomials(theta)
    assert np.abs(basis.apply(matrix)).max() <= 1 + 1e-12
    assert intercept or not converted[:, 0].any()
    np.testing.assert_allclose(
        converted[:, 0] + raw.apply(matrix) @ converted[:, 1:].T,
        theta[:, 0] + basis.apply(matrix) @ theta[:, 1:].T,
        atol=1e-10,
    )


def test_too_large_an_expansion_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"30,045,014 terms \(240 GB for 1,000 rows\)"):
        check_size(Encoding(10), 20, 1000)
    with pytest.raises(ValueError, match=r"5,150 terms, which for 1,000,000,000 rows would take 41,200.0 GB"):
        check_size(Encoding(100), 2, 10**9)
    with pytest.raises(ValueError, match="limit of 100"):
        Ridge(degree=10**9).fit([[0], [1]], [0, 1])


def test_a_power_that_overflows_is_named():
    expansion, matrix = monomials(np.array([[1.0], [1e60]]), 3)
    with pytest.raises(ValueError, match=r"too large to square, in column 'x0\^3', row 1"):
        expansion.apply(matrix)


def test_a_column_is_not_multiplied_by_the_mark_of_its_own_gaps():
    design = learn(pd.DataFrame({"x": [1.0, None, 3], "z": [1.0, 2, 4]}), missing="impute", **LINEAR)[0]
    expansion = Expansion.of_monomials(design.encoding, 2, None, True)
    assert expansion.terms == ["x", "x[missing]", "z", "x^2", "x*z", "x[missing]*z", "z^2"]
    assert count_terms(design.encoding, 2) == 7
