"""The common calls, on made-up rows. Whatever they compile is what `warmup` and the wheel provide.

Each step runs in one worker, so steps are cut where they share few kernels. The rows need only be many enough
to reach each method: a worker compiles for threads whether or not it uses them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._linear.least_squares.regression import LinearRegression
from fastclf._linear.least_squares.ridge import Ridge
from fastclf._linear.least_squares.ridge_cv import RidgeCV
from fastclf._linear.logistic.estimator import LogisticRegression
from fastclf._linear.logistic.estimator_cv import LogisticRegressionCV
from fastclf._linear.many.groups import fit_groups
from fastclf._linear.many.resampling import bootstrap
from fastclf._linear.many.screening import screen_features
from fastclf._neighbors.cross_validation import KNeighborsClassifierCV
from fastclf._neighbors.pairwise import pairwise_distances
from fastclf._neighbors.search.costs import MAX_LEAF_COLUMNS
from fastclf._neighbors.search.dense_index import routes_for
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.filters import Filter
from fastclf._neighbors.search.graph import search_graph
from fastclf._neighbors.search.projection import FITTED_ROWS, MIN_COLUMNS
from fastclf._neighbors.search.space import Space
from fastclf._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from fastclf._neighbors.unsupervised import NearestNeighbors
from fastclf.kernels._data.column_checks import MAX_MAGNITUDE, all_within
from fastclf.kernels._data.copies import MIN_SHARED_SIZE, as_int32, ones, take_rows
from fastclf.kernels._data.interleave import interleave
from fastclf.kernels._data.members import SIGNED, counts_of, look_up
from fastclf.kernels._data.text_views import Views, number_cells
from fastclf.kernels._neighbors.heap import empty_best, merge_parts
from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._runtime.compile import Array

ROWS, COLUMNS, K = 1 << 16, 16, 5
THREADS = 2  # some work is cut up differently for threads, and an image built on one core may run on many
FLOATS = (np.float64, np.float32)
# These get every route. Others get the tree, the quickest scan and the direct search, in one type.
MAIN_METRICS = ("euclidean", "cosine", "manhattan")
OTHER_METRICS: list[tuple[str, Any, dict[str, Any]]] = [
    ("inner_product", np.float32, {}),
    ("sqeuclidean", np.float64, {}),
    ("correlation", np.float64, {}),
    ("chebyshev", np.float64, {}),
    ("minkowski", np.float64, {"p": 3}),
    ("seuclidean", np.float64, {"V": np.arange(1.0, 5)}),
    ("mahalanobis", np.float64, {"VI": np.eye(4) + 0.5}),
    ("haversine", np.float64, {}),
    ("hamming", np.float64, {}),
    ("jaccard", np.float64, {}),
]


def _rows(dtype: Any, n: int = ROWS, d: int = COLUMNS) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)).astype(dtype)
    return X, X[:, 0] + rng.logistic(size=n)


def _labels(y: Array) -> list[Array]:
    return [y > 0, np.digitize(y, [-1, 1])]


def _logistic(rows: Any, labels: Array, **options: Any) -> LogisticRegression:
    model = LogisticRegression(n_jobs=THREADS, **options).fit(rows, labels)
    model.predict(rows), model.predict_proba(rows), model.decision_function(rows)
    return model


def dense_logistic(dtype: Any) -> None:
    X, y = _rows(dtype)
    interleave({0: X[0]}, np.empty((COLUMNS, 1), dtype))  # as for a data frame
    all_within(X, MAX_MAGNITUDE, THREADS)
    for labels in _labels(y):
        for n in (200, ROWS):
            _logistic(X[:n], labels[:n], standardize=True)
            _logistic(np.asfortranarray(X[:n]), labels[:n], penalty=None).summary()
    _logistic(X, y > 0, penalty=None).marginal_effects(X)
    _logistic(X, y > 0, penalty=None, positive=True).summary()
    LogisticRegression(penalty=None, n_jobs=THREADS).fit(X, y > 0, clusters=np.arange(len(X)) % 50).summary()
    take_rows(X, np.arange(len(X)), THREADS), as_int32(np.arange(X.size), THREADS), ones(X.size, THREADS)


def wide_logistic(dtype: Any) -> None:
    for shape in ((4000, 8), (400, 2500), (4000, 400)):
        X, y = _rows(dtype, *shape)
        for labels in _labels(y):
            _logistic(X, labels, C=0.01)
            _logistic(X, labels, penalty="l1", C=0.05)
    _logistic(X.repeat(2, axis=1), y > 0, l1_ratio=0.999, C=0.05)  # twin columns need a Hessian in float64
    LogisticRegressionCV(Cs=2, cv=2, n_jobs=THREADS).fit(X[:, :8], y > 0)
    _logistic(X.repeat(2, axis=1), y > 0).summary()  # enough terms for threads to share the factorisation


def least_squares(dtype: Any) -> None:
    X, y = _rows(dtype)
    for model in (LinearRegression(), Ridge(standardize=True), RidgeCV()):
        model.set_params(n_jobs=THREADS).fit(X, y).predict(X)
        model.predict(np.asfortranarray(X))
    LinearRegression(n_jobs=THREADS).fit(X + 1000 * X[:, :1], y).summary()  # so collinear as to be reflected
    LinearRegression(degree=2, n_jobs=THREADS).fit(X[:, :3], y).predict(X[:, :3])
    Ridge(n_jobs=THREADS).fit(*_rows(dtype, 100, 400))


def tables(dtype: Any) -> None:
    """A dict of columns is read as a data frame is."""
    X, y = _rows(dtype, ROWS // 4, 3)
    numbers = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
    for levels in (0, 4, 200):
        table = numbers | (
            {"kind": np.char.add("k", (np.arange(len(X)) % levels).astype(str))} if levels else {}
        )
        record = {name: column[0].item() for name, column in table.items()}
        for labels in _labels(y):
            _logistic(table, labels, standardize=True).predict_proba(record)
        _logistic(table, y > 0, penalty=None).summary()
        _logistic(table, y > 0, positive=True).average_predictions(table, {"x0": [0, 1]})
        for model in (LinearRegression(n_jobs=THREADS), Ridge(n_jobs=THREADS)):
            model.fit(table, y).predict(table), model.predict(record)
    short = {name: column[:200] for name, column in table.items()}  # is copied, rather than read in place
    _logistic(short, y[:200] > 0)
    table["x0"][0] = np.nan
    _logistic(table, y > 0, missing="impute")


def many_fits(estimator: type[LogisticRegression | LinearRegression]) -> None:
    X, y = _rows(np.float64, 400, 3)
    model = estimator(n_jobs=THREADS)
    y = y > 0 if estimator is LogisticRegression else y
    for rows in (X, X.astype(np.float32)):
        groups = np.arange(len(X)) % 2
        fit_groups(model, rows, y, by=groups).predict(rows, by=groups)
    for candidates in (X[::-1], (X[::-1] > 0).view(np.int8)):
        screen_features(model, X, y, candidates)
    bootstrap(model, X, y, n=2)


def long_columns() -> None:
    """As for Polars's text, and for the codes of any library's categories."""
    for dtype in SIGNED:
        codes = np.zeros(MIN_SHARED_SIZE, dtype)
        counts_of(codes, 1, THREADS), look_up(np.zeros(1, np.int32), codes, THREADS)
    number_cells(Views(np.zeros((1, 2), np.uint64), np.empty(0, np.uint8), 0, np.empty(0, np.int64)), THREADS)


def serving(metric: str, dtype: Any) -> None:
    X, _ = _rows(dtype, 300, 4)
    groups = np.arange(len(X)) % 3
    model = NearestNeighbors(metric=metric, n_jobs=THREADS).fit(X, by=groups).remove([0])
    model.kneighbors(X, by=groups), model.kneighbors(X[:1], by=groups[:1]), model.radius_neighbors()


def _sparse_rows(dtype: Any, n: int, d: int) -> tuple[Any, Array]:
    from scipy.sparse import csr_array

    X, y = _rows(dtype, n, d)
    return csr_array(X * (X > 2)), y


def sparse_models(dtype: Any) -> None:
    for shape in ((4000, 40), (1000, 4000)):
        X, y = _sparse_rows(dtype, *shape)
        for labels in _labels(y):
            _logistic(X, labels)
            _logistic(X, labels, penalty="l1")
        Ridge(n_jobs=THREADS).fit(X, y).predict(X)


def sparse_neighbors() -> None:
    X, _ = _sparse_rows(np.float64, 1000, 200)
    for metric in MAIN_METRICS:
        model = NearestNeighbors(metric=metric, n_jobs=THREADS).fit(X)
        model.kneighbors(X[:1]), model.kneighbors(X)


def boolean_neighbors() -> None:
    X = _rows(np.float32, ROWS // 4)[0] > 0
    for metric in ("hamming", "jaccard"):
        model = NearestNeighbors(metric=metric, n_jobs=THREADS).fit(X)
        model.kneighbors(X[:1]), model.kneighbors(X[:1000])
        NearestNeighbors(metric=metric, n_jobs=THREADS).fit(X[:K]).kneighbors(X[:1])


def votes(dtype: Any) -> None:
    X, y = _rows(dtype, 300, 4)
    for weights in ("uniform", "distance"):
        classifier = KNeighborsClassifier(weights=weights, standardize=True, n_jobs=THREADS).fit(X, y > 0)
        classifier.predict(X), classifier.predict_proba(X)
        KNeighborsRegressor(weights=weights, n_jobs=THREADS).fit(X, y).predict(X)
    KNeighborsClassifierCV(n_jobs=THREADS).fit(X, y > 0)
    pairwise_distances(X, n_jobs=THREADS), pairwise_distances(X[:1], X, n_jobs=THREADS)


def searches(metric: str, dtype: Any, options: dict[str, Any]) -> None:
    """Past the planner, which would take only the quickest route."""
    distance, (X, _) = Distance.parse(metric, 2, options), _rows(dtype, 4 * FITTED_ROWS, 4)
    tables = [np.tanh(X[:, :2]) if metric == "haversine" else distance.prepare(X)]
    if metric in ("hamming", "jaccard"):
        tables = [(X > 0).astype(dtype)]
    elif metric in ("euclidean", "cosine", "inner_product"):  # wide rows near a subspace, for a projection
        tables.append(X @ _rows(dtype, 4, MIN_COLUMNS)[0])
    if metric in MAIN_METRICS:  # a table of long rows has a kernel of its own
        pairwise_distances(_rows(dtype, 1000, 2 * MAX_LEAF_COLUMNS)[0], metric=metric, n_jobs=THREADS)
    merge_parts(empty_best(1, 1), math.inf, empty_best(1, 1))
    for rows in tables:
        routes = routes_for(Space(distance.traits(rows.shape[1]), rows), "auto", math.inf)
        fallbacks = [route for route in routes if type(route) is Filter][1:]
        for route in routes:
            if metric in MAIN_METRICS or route not in fallbacks:
                _search(route, rows, with_graph=metric in MAIN_METRICS and route not in fallbacks)


def _search(route: Any, X: Array, *, with_graph: bool) -> None:
    route.estimate_effort(X, K, len(X))
    if (built := route.build(THREADS)) is None:
        return
    route.rehearse(built, X[:1], THREADS)
    if with_graph and type(route) is Filter and route.format.rows.rounds:
        search_graph(route, built, 4, empty_best(len(X), K), Scope(), math.inf, THREADS)


def steps() -> list[Callable[[], None]]:
    """The longest come first, and neighbours in the list compile different kernels."""
    listed: list[tuple[Any, ...]] = []
    for dtype in FLOATS:
        listed += [(searches, "euclidean", dtype, {}), (dense_logistic, dtype)]
        listed += [(searches, "cosine", dtype, {}), (least_squares, dtype), (wide_logistic, dtype)]
        listed += [(searches, "manhattan", dtype, {}), (tables, dtype), (votes, dtype)]
    listed += [(sparse_models, np.float64), (sparse_neighbors,), (boolean_neighbors,)]
    listed += [(many_fits, LogisticRegression), (many_fits, LinearRegression), (long_columns,)]
    listed += [(serving, metric, dtype) for metric in MAIN_METRICS for dtype in FLOATS]
    listed += [(searches, *metric) for metric in OTHER_METRICS]
    return [functools.partial(function, *args) for function, *args in listed]
