"""How each library does a draw's job, and whether their answers agree."""

from typing import Any

import numpy as np
from sklearn import linear_model, neighbors
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastclf

from ..data import Data
from ..jobs import Run
from .space import Draw

CHECKED_QUERIES = 20
# scikit-learn stops its solvers early, and finds Euclidean distances from dot products in X's own dtype.
DISTANCE_TOLERANCE, PREDICTION_TOLERANCE = 2e-3, 0.05


def _arguments(job: Draw) -> dict[str, Any]:
    if job.is_search:
        votes = {} if job.estimator == "NearestNeighbors" else {"weights": job.weights}
        return {"n_neighbors": job.k, "metric": job.metric, **votes}
    if job.estimator != "LogisticRegression":
        return {}
    # scikit-learn's default solver has no L1 penalty, so its user must name one. fastclf ignores the name.
    lasso_solver = "liblinear" if job.classes == 2 else "saga"
    return {
        "l2": {"C": job.C},
        "none": {"C": np.inf},
        "l1": {"C": job.C, "l1_ratio": 1, "solver": lasso_solver},
        "elasticnet": {"C": job.C, "l1_ratio": 0.5, "solver": "saga"},
    }[job.penalty]


def _answer(job: Draw, model: Any, queries: Any) -> Any:
    if job.estimator == "NearestNeighbors":
        return model.kneighbors(queries)
    return model.predict_proba(queries) if job.is_logistic else model.predict(queries)


def ours(job: Draw, data: Data) -> Run:
    """A run returns the fitted model, and the queries as it was given them."""
    kind, arguments = getattr(fastclf, job.estimator), _arguments(job)

    def run() -> tuple[Any, Any]:
        model = kind(**arguments).fit(data.X, data.y)
        _answer(job, model, data.queries)
        return model, data.queries

    return run


def theirs(job: Draw, data: Data) -> Run:
    """Categories go through a OneHotEncoder that makes the same terms as fastclf."""
    kind, arguments = getattr(neighbors if job.is_search else linear_model, job.estimator), _arguments(job)
    categories = [f"c{c}" for c in range(len(job.levels))]

    def run() -> tuple[Any, Any]:
        X, queries = data.X, data.queries
        if categories:
            one_hot = OneHotEncoder(drop=None if job.is_search else "first")
            encoder = make_pipeline(make_column_transformer((one_hot, categories), remainder="passthrough"))
            X, queries = encoder.fit_transform(X), encoder.transform(queries)
        model = kind(**arguments).fit(X, data.y)
        _answer(job, model, queries)
        return model, queries

    return run


def _checked(job: Draw, model: Any, queries: Any) -> np.ndarray:
    """Figures that do not depend on how ties are broken."""
    queries = queries[:CHECKED_QUERIES]
    if job.is_search:
        return np.nan_to_num(model.kneighbors(queries)[0], nan=1)  # the correlation of a constant row
    return (
        model.decision_function(queries)
        if job.estimator == "RidgeClassifier"
        else _answer(job, model, queries)
    )


def agree(job: Draw, our_run: tuple[Any, Any], their_run: tuple[Any, Any]) -> bool:
    mine, peer = _checked(job, *our_run), _checked(job, *their_run)
    tolerance = DISTANCE_TOLERANCE if job.is_search else PREDICTION_TOLERANCE
    return bool(np.abs(mine - peer).mean() <= tolerance * max(1, np.abs(peer).mean()))
