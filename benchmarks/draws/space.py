"""What users vary, and a seeded draw from it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import count_text

# Each choice with its weight: the commoner it is in users' code, the oftener it is drawn.
ESTIMATORS = {
    "KNeighborsClassifier": 5,
    "KNeighborsRegressor": 2,
    "NearestNeighbors": 3,
    "LogisticRegression": 7,
    "LogisticRegressionCV": 0.5,
    "LinearRegression": 2,
    "Ridge": 2,
    "RidgeCV": 0.5,
    "RidgeClassifier": 0.5,
}
CONTAINERS = {"array": 9, "frame": 4, "categories": 3, "sparse": 4}
KINDS = {"normal": 3, "clustered": 3, "correlated": 3, "skewed": 2, "mixed scales": 2, "binary": 2}
DTYPES = {"float64": 6, "float32": 3, "int64": 1}
ORDERS = {"C": 3, "F": 1}
SPARSE_METRICS = {"euclidean": 10, "cosine": 5, "manhattan": 3}
METRICS = SPARSE_METRICS | {"chebyshev": 1, "correlation": 1, "canberra": 0.5, "braycurtis": 0.5}
BINARY_METRICS = SPARSE_METRICS | {"hamming": 8, "jaccard": 8}
PENALTIES = {"l2": 6, "none": 2, "l1": 1.5, "elasticnet": 0.5}
CLASSES = {2: 10, 3: 3, 5: 2, 10: 2, 26: 1}
NEIGHBOURS = {1: 2, 3: 1, 5: 5, 10: 3, 15: 1, 30: 1, 100: 0.5}
DENSE_ONLY = ("LinearRegression", "RidgeCV")

# A draw past these is drawn again. They keep scikit-learn's side to a few seconds.
MAX_CELLS = 1e7
MAX_SEARCH_WORK = {"product": 2e10, "other": 5e8}  # rows x queries x entries, by how it finds distances
MAX_FIT_WORK = {"l2": 2e7, "none": 2e7, "l1": 1e6, "elasticnet": 1e6}  # rows x entries x outputs
CV_FITS = 10  # what LogisticRegressionCV's 50 warm-started fits cost, in cold ones


@dataclass(frozen=True)
class Draw:
    """One job: a fit, then one call on the queries."""

    seed: int
    index: int
    estimator: str
    container: str
    kind: str
    dtype: str
    order: str
    rows: int
    columns: int
    entries: int  # that a row stores
    levels: tuple[int, ...]  # of each category, beside the numeric columns
    queries: int
    classes: int
    k: int
    metric: str
    weights: str
    penalty: str
    C: float

    @property
    def is_search(self) -> bool:
        return "Neighbors" in self.estimator

    @property
    def is_logistic(self) -> bool:
        return "Logistic" in self.estimator

    @property
    def has_classes(self) -> bool:
        return self.is_logistic or "Classifier" in self.estimator

    @property
    def family(self) -> str:
        return "neighbours" if self.is_search else "logistic" if self.is_logistic else "least squares"

    @property
    def is_affordable(self) -> bool:
        cells = self.rows * (self.entries + len(self.levels))
        if self.is_search:
            by_product = self.metric in ("euclidean", "cosine") and self.container in ("array", "frame")
            limit = MAX_SEARCH_WORK["product" if by_product else "other"]
            return cells <= MAX_CELLS and cells * self.queries <= limit
        outputs = self.classes if self.has_classes and self.classes > 2 else 1
        fits = CV_FITS if self.estimator.endswith("CV") else 1
        return cells <= MAX_CELLS and cells * outputs * fits <= MAX_FIT_WORK[self.penalty]

    def __str__(self) -> str:
        form = {
            "array": f"{self.order}-ordered array",
            "frame": "frame",
            "categories": f"frame with categories of {', '.join(map(str, self.levels))} levels",
            "sparse": f"sparse with {self.entries} a row",
        }[self.container]
        parts = [f"{count_text(self.rows)} x {self.columns:,} {self.kind} {self.dtype}", form]
        parts += [f"{self.queries:,} queries"]
        parts += [f"{self.classes} classes"] * self.has_classes
        parts += [f"{self.metric}, k={self.k}"] * self.is_search
        if self.estimator == "LogisticRegression":
            parts.append("no penalty" if self.penalty == "none" else f"{self.penalty}, C={self.C:g}")
        return f"{self.estimator}: {'; '.join(parts)}"


def _pick(rng: np.random.Generator, weights: dict[Any, float]) -> Any:
    shares = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=shares / shares.sum())]


def _log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def draw(seed: int, index: int) -> Draw:
    """The kind of job is drawn once, and its sizes until it is affordable, so that no kind becomes rare."""
    rng = np.random.default_rng([seed, index])
    estimator, container, kind = (_pick(rng, choices) for choices in (ESTIMATORS, CONTAINERS, KINDS))
    if container == "sparse" and estimator in DENSE_ONLY:
        container = "array"
    is_dense = container in ("array", "frame")
    metrics = SPARSE_METRICS if not is_dense else BINARY_METRICS if kind == "binary" else METRICS
    choices = {
        "dtype": _pick(rng, DTYPES),
        "order": _pick(rng, ORDERS),
        "classes": _pick(rng, CLASSES),
        "k": _pick(rng, NEIGHBOURS),
        "metric": _pick(rng, metrics),
        "weights": _pick(rng, {"uniform": 3, "distance": 1}),
        "penalty": _pick(rng, PENALTIES) if estimator == "LogisticRegression" else "l2",
        "C": _pick(rng, {0.1: 1, 1.0: 4, 10.0: 1}),
    }
    while True:
        columns = _log_uniform(rng, *{"sparse": (10, 50_000), "categories": (2, 30)}.get(container, (3, 500)))
        categories = rng.integers(1, 5) if container == "categories" else 0
        job = Draw(
            *(seed, index, estimator, container, kind),
            rows=_log_uniform(rng, 1000, 200_000),
            columns=columns,
            entries=min(columns // 3, _log_uniform(rng, 3, 100)) if container == "sparse" else columns,
            levels=tuple(_log_uniform(rng, 2, 200) for _ in range(categories)),
            queries=_log_uniform(rng, 1, 20_000),
            **choices,
        )
        # With about as many coefficients as rows, an unpenalised fit has no optimum to agree on.
        has_optimum = job.penalty != "none" or job.rows > 20 * job.classes * (columns + sum(job.levels))
        if job.is_affordable and has_optimum:
            return job
