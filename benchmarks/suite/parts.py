"""Each estimator, and each kernel through the public call that spends its time there."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data import Data, Observations, Points, SparseObservations
from ..jobs import Run
from . import SCALE, Benchmark, compile_apart

ESTIMATORS: dict[str, dict[str, Any]] = {
    "KNeighborsClassifier": {},
    "KNeighborsRegressor": {},
    "KNeighborsTransformer": {},
    "KNeighborsClassifierCV": {},
    "KNeighborsRegressorCV": {},
    "LogisticRegression": {},
    "LogisticRegression standardized": {"standardize": True},
    "LogisticRegression elastic net": {"l1_ratio": 0.5},
    "LogisticRegression Firth": {"firth": True},
    "LogisticRegression robust": {"penalty": None, "covariance": "HC1"},
    "LogisticRegressionCV": {},
    "LinearRegression": {},
    "Ridge": {},
    "RidgeCV": {},
    "RidgeClassifier": {},
}


@functools.cache
def _fitted(name: str) -> tuple[Any, Run, Data]:
    import fastclf

    kind = getattr(fastclf, name.partition(" ")[0])
    model, is_search = kind(**ESTIMATORS[name]), name.startswith("KNeighbors")
    continuous = "Classifier" not in name and "Logistic" not in name
    data = Observations(20_000 if is_search else 200_000, 16, continuous=continuous).load(SCALE)
    model.fit(data.X, data.y)
    apply = functools.partial(model.transform if hasattr(model, "transform") else model.predict, data.X)
    apply()
    return model, apply, data


class Estimators(Benchmark):
    params, param_names = (list(ESTIMATORS),), ("estimator",)

    def setup_cache(self) -> None:
        compile_apart(_fitted, ESTIMATORS)

    def setup(self, name: str) -> None:
        self.model, self.apply, self.data = _fitted(name)

    def time_fit(self, name: str) -> None:
        self.model.fit(self.data.X, self.data.y)

    def time_predict(self, name: str) -> None:
        self.apply()

    def peakmem_fit_and_predict(self, name: str) -> None:
        self.model.fit(self.data.X, self.data.y)
        self.apply()


def _search(fastclf: Any, points: Points, radius: float | None = None, **options: Any) -> Run:
    X, _, queries = points.load(SCALE)
    model = fastclf.NearestNeighbors(**options).fit(X)
    return lambda: model.kneighbors(queries) if radius is None else model.radius_neighbors(queries, radius)


def _tree_build(fastclf: Any) -> Run:
    X, _, query = Points(1_000_000, 3, 1).load(SCALE)
    return lambda: fastclf.NearestNeighbors(algorithm="kd_tree").fit(X).kneighbors(query)


def _sparse_search(fastclf: Any) -> Run:
    X = SparseObservations(20_000, 5000, 20).load(SCALE).X
    model, queries = fastclf.NearestNeighbors().fit(X), X[:200]
    return lambda: model.kneighbors(queries)


def _pairwise(fastclf: Any, metric: str) -> Run:
    X, _, Y = Points(5000, 64, 1000).load(SCALE)
    return lambda: fastclf.pairwise_distances(X, Y, metric=metric)


def _vote(fastclf: Any) -> Run:
    X, _, queries = Points(64, 2, 200_000).load(SCALE)
    model = fastclf.KNeighborsClassifier(32, weights="distance").fit(X, np.arange(len(X)) % 8)
    return lambda: model.predict_proba(queries)


def _linear_fit(fastclf: Any, columns: int, degree: int) -> Run:
    X, y, _ = Observations(100_000, columns, continuous=True).load(SCALE)
    return lambda: fastclf.Ridge(degree=degree).fit(X, y)


def _frame(fastclf: Any, *, has_category: bool) -> Run:
    import pandas as pd

    X, y, _ = Observations(500_000, 16).load(SCALE)
    frame = pd.DataFrame(X).add_prefix("x")
    if has_category:
        frame["level"] = pd.Categorical(np.arange(len(X)) % 8)
    model = fastclf.LogisticRegression().fit(frame, y)
    return lambda: model.decision_function(frame)


_WIDE, _NARROW = Points(50_000, 64, 1000), Points(200_000, 3, 100_000)
KERNELS: dict[str, Callable[[Any], Run]] = {
    **{
        f"scan {metric}": functools.partial(_search, points=_WIDE, algorithm="brute", metric=metric)
        for metric in ("euclidean", "manhattan", "chebyshev", "cosine")
    },
    "scan minkowski": functools.partial(_search, points=Points(5000, 16, 200), algorithm="brute", p=3),
    "scan radius": functools.partial(_search, points=_WIDE, algorithm="brute", radius=8),
    "scan sparse": _sparse_search,
    "tree build": _tree_build,
    "tree search": functools.partial(_search, points=_NARROW, algorithm="kd_tree"),
    "tree radius": functools.partial(_search, points=_NARROW, algorithm="kd_tree", radius=0.05),
    "pairwise euclidean": functools.partial(_pairwise, metric="euclidean"),
    "pairwise manhattan": functools.partial(_pairwise, metric="manhattan"),
    "vote": _vote,
    "gram": functools.partial(_linear_fit, columns=256, degree=1),
    "expansion": functools.partial(_linear_fit, columns=4, degree=4),
    "frame": functools.partial(_frame, has_category=True),
    "numeric frame": functools.partial(_frame, has_category=False),
}


@functools.cache
def _warm(name: str) -> Run:
    import fastclf

    run = KERNELS[name](fastclf)
    run()
    return run


class Kernels(Benchmark):
    """The logistic passes and least squares have workloads of their own in the race."""

    params, param_names = (list(KERNELS),), ("kernel",)

    def setup_cache(self) -> None:
        compile_apart(_warm, KERNELS)

    def setup(self, name: str) -> None:
        self.run = _warm(name)

    def time_call(self, name: str) -> None:
        self.run()

    def peakmem_call(self, name: str) -> None:
        self.run()
