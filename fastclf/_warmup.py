"""Compiles the kernels of the common paths, by running the estimators on made-up rows."""

import numpy as np

from ._linear.regression import LinearRegression
from ._linear.ridge_cv import RidgeCV
from ._logistic.estimator import LogisticRegression
from .kernels._compile import Array
from .kernels._interleave import interleave

# Threads are launched by kernels of their own, so the work must be worth sharing and is always shared:
# an image may be built on one core and run on many.
ROWS, COLUMNS, THREADS = 1 << 16, 16, 2


def warmup() -> None:
    """Compile the kernels that common calls need, so that no later process waits for the compiler.

    It covers dense float32 and float64 input. Rarer paths, such as sparse input, compile on first use.
    Kernels are cached on disk for this kind of processor, so a second call takes only seconds.

    Examples
    --------
    >>> import fastclf
    >>> fastclf.warmup()  # doctest: +SKIP
    """
    rng = np.random.default_rng(0)
    for dtype in (np.float64, np.float32):
        X: Array = rng.normal(size=(ROWS, COLUMNS)).astype(dtype)
        y = X[:, 0] + rng.logistic(size=ROWS)
        interleave({0: X[0]}, np.empty((COLUMNS, 1), dtype))  # as for a data frame
        _linear_models(X, y)


def _linear_models(X: Array, y: Array) -> None:
    for labels in (y > 0, np.digitize(y, [-1, 1])):
        model = LogisticRegression(standardize=True, n_jobs=THREADS).fit(X, labels)
        model.predict(X)
        model.predict_proba(X)
    LogisticRegression(penalty=None, n_jobs=THREADS).fit(X, y > 0).summary()
    LogisticRegression(penalty="l1", n_jobs=THREADS).fit(X, y > 0)
    LinearRegression(n_jobs=THREADS).fit(X, y).predict(X)
    LinearRegression(degree=2, n_jobs=THREADS).fit(X[:, :3], y)
    RidgeCV(n_jobs=THREADS).fit(X, y)
