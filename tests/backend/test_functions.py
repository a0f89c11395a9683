"""Each function against a plain reference, from Python and from compiled code."""

import decimal

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.metrics import log_loss

import fastclf
from fastclf import ConvergenceWarning, LogisticRegression, NearestNeighbors, backend

rng = np.random.default_rng(0)


class Compiled:
    """A user's wrappers. Their fast-math must not reach fastclf's code."""

    jit = staticmethod(lambda function: staticmethod(numba.njit(fastmath=True)(function)))
    euclidean = jit(lambda a, b: backend.euclidean(a, b))
    manhattan = jit(lambda a, b: backend.manhattan(a, b))
    top_k = jit(lambda values, k: backend.top_k(values, k))
    kneighbors = jit(lambda X, queries, k: backend.kneighbors(X, queries, k))
    pairwise_distances = jit(lambda X, Y: backend.pairwise_distances(X, Y))
    majority_vote = jit(lambda labels: backend.majority_vote(labels))
    sigmoid = jit(lambda x: backend.sigmoid(x))
    logit = jit(lambda p: backend.logit(p))
    cross_entropy = jit(lambda y, p: backend.cross_entropy(y, p))
    logistic_fit = jit(lambda X, y, C=np.inf: backend.logistic_fit(X, y, C=C))


@pytest.fixture(params=[backend, Compiled], ids=["python", "compiled"])
def api(request):
    return request.param


@pytest.mark.parametrize("d", [1, 7, 8, 9, 131])
def test_distances_have_the_estimators_bits(api, d):
    A, B = rng.normal(size=(130, d)) + 100, rng.normal(size=(150, d)) + 100
    expected = fastclf.pairwise_distances(A, B)
    assert_allclose(expected, np.linalg.norm(A[:, None] - B, axis=2), 1e-14)
    assert_array_equal(api.pairwise_distances(A, B), expected)
    assert_array_equal([api.euclidean(A[0], b) for b in B], expected[0])
    expected = fastclf.pairwise_distances(A[:1], B, metric="manhattan")
    assert_array_equal([api.manhattan(A[0], b) for b in B], expected[0])


@pytest.mark.parametrize(("n", "d", "queries", "k"), [(1, 1, 1, 1), (50, 3, 0, 2), (900, 17, 97, 40)])
def test_neighbors_have_the_estimators_bits_and_ties(api, n, d, queries, k):
    X, Q = rng.integers(0, 3, (n, d)) * 0.1, rng.integers(0, 3, (queries, d)) * 0.1
    found = api.kneighbors(X, Q, k)
    assert_array_equal((found.distances, found.indices), NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q))


def test_options_and_defaults_in_compiled_code():
    @numba.njit
    def calls(X):
        return backend.pairwise_distances(X), backend.kneighbors(X, X, k=2, metric="manhattan").distances

    X = rng.normal(size=(9, 4))
    own, nearest = calls(X)
    assert_array_equal(own, backend.pairwise_distances(X))
    assert_array_equal(nearest, np.sort(backend.pairwise_distances(X, metric="manhattan"))[:, :2])


def test_integers_strides_and_read_only_float32_are_read_exactly(api):
    a, b = np.array([127, 9, 0, 9], np.int8)[::2], np.array([-128, 0], np.float32)
    b.flags.writeable = False
    assert api.manhattan(a, b) == 255
    X = np.asfortranarray(rng.integers(0, 9, (5, 3)))
    assert_array_equal(api.pairwise_distances(X, X), backend.pairwise_distances(X.astype(float, "C")))
    X[0, 0] = 2**60 + 1
    with pytest.raises(ValueError, match="float64"):
        api.pairwise_distances(X, X)


@pytest.mark.parametrize("k", [1, 2, 24, 25, 200])
def test_top_k_is_a_stable_sort(api, k):
    values = rng.choice([-np.inf, -1, 0, 0.5, 3, np.inf], 200)
    assert_array_equal(api.top_k(values, k), np.argsort(values, kind="stable")[:k])


@pytest.mark.parametrize("k", [1, 4, 31])
def test_a_tied_vote_goes_to_the_lowest_label(api, k):
    labels = rng.choice([-5, 0, 7, 10**12], (40, k))
    expected = stats.mode(labels, axis=1).mode
    assert_array_equal(api.majority_vote(labels), expected, strict=True)
    assert [api.majority_vote(row) for row in labels] == expected.tolist()


def test_python_takes_lists_text_labels_and_either_byte_order():
    assert backend.majority_vote(["b", "a", "b"]) == "b"
    assert backend.euclidean(np.array([3, 0], ">f8"), [0, 4]) == 5
    with pytest.raises(ValueError, match="masked"):
        backend.top_k(np.ma.array([1.0, 2], mask=[1, 0]), 1)


def exact_logit(p):
    """SciPy 1.13 loses digits near a half. Without traps, 0 and 1 give infinities and the outside NaN."""
    with decimal.localcontext(prec=50, traps=[]):
        return float((decimal.Decimal(p) / (1 - decimal.Decimal(p))).ln())


def test_sigmoid_and_logit_keep_their_digits(api):
    x = np.array([*rng.normal(size=36) * 20, -np.inf, -700, 0, 1e300, np.inf, np.nan]).reshape(6, 7)
    p = np.array([*rng.random(34), 0, 1e-300, 0.5 - 1e-12, 0.5, 1 - 1e-16, 1, -0.1, 1.1]).reshape(6, 7)
    for ours, theirs, values in [(api.sigmoid, special.expit, x), (api.logit, np.vectorize(exact_logit), p)]:
        assert_allclose(ours(values), theirs(values), 1e-15, strict=True)
        assert_array_equal([ours(value) for value in values.flat], ours(values).ravel())


def test_cross_entropy_is_scikit_learns(api):
    p, y = rng.dirichlet([1, 1, 1], 30), np.arange(30.0) % 3
    p[0] = 0, 0, 1
    assert api.cross_entropy(y, p) == pytest.approx(log_loss(y, p), 1e-14)
    assert api.cross_entropy(y % 2, p[:, 2].copy()) == pytest.approx(log_loss(y % 2, p[:, 2]), 1e-14)


def labelled(n, d):
    X = rng.normal(size=(n, d))
    return X, (rng.random(n) < special.expit(X.sum(axis=1) / d**0.5)).astype(float)


@pytest.mark.parametrize("C", [np.inf, 0.3])
@pytest.mark.parametrize(("n", "d"), [(30, 1), (65, 3), (300, 8), (1000, 19)])
def test_the_logistic_fit_is_the_estimators(api, n, d, C):
    X, y = labelled(n, d)
    X = X * rng.uniform(0.1, 10, d) + 3
    model, (coef, hessian) = LogisticRegression(C=C).fit(X, y), api.logistic_fit(X, y, C)
    assert_allclose(coef, [*model.intercept_, *model.coef_[0]], 1e-9)
    Z, p = np.column_stack([np.ones(n), X]), model.predict_proba(X)[:, 1]
    assert_array_equal(api.sigmoid(model.decision_function(X)[None])[0], p)
    assert_allclose(hessian, (Z.T * p * (1 - p)) @ Z + np.diag([0] + [1 / C] * d), 1e-9)


@pytest.mark.parametrize(
    ("x", "y", "slope"),
    [
        ([0, 1, 2, 3, 4, 5, 5000], [1, 1, 0, 1, 0, 0, 0], -1.2140),
        ([0, 1, 2, 3, 4, 5, 1e15], [1, 1, 0, 1, 0, 0, 0], -1.2140),
        ([0] * 40 + [1, 2, 90], [0] * 40 + [1, 0, 1], 2.1425),
        (1.7e9 + np.arange(6), [1, 1, 0, 1, 0, 0], -1.2140),
        (1e-7 * np.arange(6), [1, 1, 0, 1, 0, 0], -1.2140e7),
    ],
)
def test_the_logistic_fit_converges_on_hard_columns(x, y, slope):
    assert backend.logistic_fit(np.array(x, float)[:, None], y).coef[1] == pytest.approx(slope, 1e-4)


@pytest.mark.parametrize("fault", ["separated", "flag", "collinear", "constant", "one class"])
def test_a_fit_without_a_unique_minimum_is_nan(fault):
    X, y = labelled(200, 2)
    flag = (y == 1) & (y.cumsum() <= 3)
    X[:, 1] = {"separated": y + X[:, 1] / 99, "flag": flag, "collinear": 3 * X[:, 0] + 1}.get(fault, 0.1)
    if fault == "one class":
        X, y = X[:, :1].copy(), 0 * y
    with pytest.warns(ConvergenceWarning, match="no finite, unique minimum"):
        fit = backend.logistic_fit(X, y)
    assert all(np.isnan(part).all() for part in (*fit, *Compiled.logistic_fit(X, y, np.inf)))
    if fault != "one class":
        assert np.isfinite(backend.logistic_fit(X, y, C=1).coef).all()


V, M = np.zeros(3), np.zeros((3, 2))
BAD_CALLS = [
    ("euclidean", (V, V[:2]), "same length"),
    ("manhattan", (V[:2], V), "same length"),
    ("pairwise_distances", (M, np.zeros((3, 3))), "columns|features"),
    ("pairwise_distances", (M, M + np.inf), "infinity"),
    ("kneighbors", (M, np.zeros((1, 1)), 1), "columns|features"),
    ("kneighbors", (M[:, :0], M[:, :0], 1), "at least one|0 feature"),
    ("kneighbors", (M, M, 4), "k must|n_neighbors"),
    ("kneighbors", (M, M, 0), "k must|'k'"),
    ("kneighbors", (M, M + np.nan, 1), "NaN"),
    ("kneighbors", (M + 1e200, M, 1), "too large"),
    ("top_k", (V, 4), "k must"),
    ("top_k", (V, -1), "k must|'k'"),
    ("top_k", (V + np.nan, 1), "NaN"),
    ("majority_vote", (np.zeros((2, 0), int),), "at least one label"),
    ("cross_entropy", (V[:2], V), "same number of rows"),
    ("cross_entropy", (V + 2, M), "class numbers"),
    ("cross_entropy", (V + 0.5, V), "class numbers"),
    ("cross_entropy", (V, V + 2), "probabilities"),
    ("logistic_fit", (M, V[:2], 1.0), "one label for each row"),
    ("logistic_fit", (M[:0], V[:0], 1.0), "at least one row"),
    ("logistic_fit", (M, V + 2, 1.0), "only 0 and 1"),
    ("logistic_fit", (M + np.nan, V, 1.0), "NaN"),
    ("logistic_fit", (M, V, 0.0), "C"),
]


@pytest.mark.parametrize(("name", "args", "complaint"), BAD_CALLS)
def test_a_wrong_shape_or_value_raises(api, name, args, complaint):
    with pytest.raises(ValueError, match=complaint):
        getattr(api, name)(*args)


@pytest.mark.parametrize(
    ("name", "args", "complaint"),
    [
        ("euclidean", (M, M), "1-D array"),
        ("kneighbors", (M, V[:2], 1), "2-D array"),
        ("top_k", (V, 1.5), "integer"),
        ("sigmoid", (V + 1j,), "real numbers"),
        ("majority_vote", (M[None],), "1-D or 2-D array"),
    ],
)
def test_a_wrong_type_is_refused_while_the_caller_compiles(api, name, args, complaint):
    with pytest.raises(ValueError if api is backend else TypingError, match=complaint):
        getattr(api, name)(*args)


def test_an_unknown_metric_is_refused():
    def call(X):
        return backend.pairwise_distances(X, X, "chebyshev")

    for caller, error in [(call, ValueError), (numba.njit(call), TypingError)]:
        with pytest.raises(error, match="'euclidean', 'manhattan'"):
            caller(M)


def test_calls_inside_prange_give_what_python_gives():
    """`logistic_fit` is slow to compile into a loop, and examples/backend.py does so already."""

    def summarise(X, y, out):
        for i in numba.prange(len(out)):
            distances, rows = backend.kneighbors(X, X[i : i + 1], 60, "manhattan")
            near, labels = X[rows[0]], y[rows[0]]
            out[i, 0] = backend.euclidean(X[i], near[1]) + backend.manhattan(X[i], near[2]) + distances[0, 3]
            out[i, 1] = backend.top_k(backend.pairwise_distances(near[:1], X)[0], 2)[1]
            out[i, 2] = backend.majority_vote(labels)
            out[i, 3] = backend.logit(backend.sigmoid(X[i, 0]))
            out[i, 4] = backend.cross_entropy(labels, backend.sigmoid(distances[0]))
        return out

    X, y = labelled(150, 2)
    compiled = numba.njit(parallel=True)(summarise)(X, y, np.empty((40, 5)))
    assert_array_equal(compiled, summarise(X, y, np.empty((40, 5))))
    assert np.isfinite(compiled).all()


def test_the_logistic_fits_weights_are_repeated_rows():
    X, y, counts = rng.normal(size=(80, 3)), rng.integers(0, 2, 80), rng.integers(0, 4, 80)
    expected = backend.logistic_fit(X.repeat(counts, axis=0), y.repeat(counts), 2.0)
    compiled = numba.njit(lambda X, y, w: backend.logistic_fit(X, y, 2.0, sample_weight=w))
    for fit in (backend.logistic_fit(X, y, 2.0, counts), compiled(X, y, counts)):
        assert_allclose(fit.coef, expected.coef, 1e-9)
        assert_allclose(fit.hessian, expected.hessian, 1e-9)
    with pytest.raises(ValueError, match="one weight for each row"):
        backend.logistic_fit(X, y, sample_weight=counts[1:])
