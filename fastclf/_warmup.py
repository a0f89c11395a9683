"""Compiles the kernels of the common paths, by running the estimators on made-up rows."""

import math

import numpy as np

from ._linear.regression import LinearRegression
from ._linear.ridge_cv import RidgeCV
from ._logistic.estimator import LogisticRegression
from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from ._search.dense_index import routes_for
from ._search.distances import Distance
from ._search.projection import FITTED_ROWS, MIN_COLUMNS
from ._search.space import Space
from .kernels._columns import MAX_MAGNITUDE, all_within
from .kernels._compile import Array
from .kernels._interleave import interleave
from .kernels._neighbors.heap import empty_best

# Threads are launched by kernels of their own, so the work must be worth sharing and is always shared:
# an image may be built on one core and run on many.
ROWS, COLUMNS, THREADS = 1 << 16, 16, 2


def warmup() -> None:
    """Compile the kernels that common calls need, so that no later process waits for the compiler.

    It covers the linear and logistic models and Euclidean neighbours, on dense float32 and float64 input.
    Rarer paths, such as sparse input and other metrics, compile on first use.
    Kernels are cached on disk for this kind of processor, so a second call takes only seconds.

    Examples
    --------
    >>> import fastclf
    >>> fastclf.warmup()
    """
    rng = np.random.default_rng(0)
    for dtype in (np.float64, np.float32):
        X: Array = rng.normal(size=(ROWS, COLUMNS)).astype(dtype)
        y = X[:, 0] + rng.logistic(size=ROWS)
        interleave({0: X[0]}, np.empty((COLUMNS, 1), dtype))  # as for a data frame
        all_within(X, MAX_MAGNITUDE, THREADS)
        _linear_models(X, y)
        _votes(X[:, :4].copy(), y)
        _every_route(X[:, :4].copy())
        # Wide rows near a subspace, as a projection needs.
        _every_route((X[: 4 * FITTED_ROWS, :4] @ rng.normal(size=(4, MIN_COLUMNS))).astype(dtype))


def _linear_models(X: Array, y: Array) -> None:
    by_column = np.asfortranarray(X)  # as a data frame is
    for labels in (y > 0, np.digitize(y, [-1, 1])):
        model = LogisticRegression(standardize=True, n_jobs=THREADS).fit(X, labels)
        for rows in (X, by_column):
            model.predict(rows)
            model.predict_proba(rows)
    LogisticRegression(penalty=None, n_jobs=THREADS).fit(X, y > 0).summary()
    LogisticRegression(penalty="l1", n_jobs=THREADS).fit(X, y > 0)
    regression = LinearRegression(n_jobs=THREADS).fit(X, y)
    regression.predict(X)
    regression.predict(by_column)
    LinearRegression(n_jobs=THREADS).fit(X + 1000 * X[:, :1], y)  # so nearly collinear as to need reflections
    LinearRegression(degree=2, n_jobs=THREADS).fit(X[:, :3], y)
    RidgeCV(n_jobs=THREADS).fit(X, y)


def _votes(X: Array, y: Array) -> None:
    classifier, queries = KNeighborsClassifier(n_jobs=THREADS).fit(X, y > 0), X[: ROWS // 4]
    classifier.predict(queries)
    classifier.predict_proba(queries)
    KNeighborsRegressor(n_jobs=THREADS).fit(X, y).predict(queries)


def _every_route(X: Array) -> None:
    """Past the planner, which would take only the quickest."""
    for route in routes_for(Space(Distance.parse("euclidean").traits(X.shape[1]), X), "auto", math.inf):
        route.foresee_effort(X, 5, len(X))
        built = route.build(THREADS)
        for n_queries in (1, 2048):  # threads share out the rows, and then the queries
            route.search(built, X[:n_queries], empty_best(n_queries, 5), math.inf, math.inf, THREADS)
