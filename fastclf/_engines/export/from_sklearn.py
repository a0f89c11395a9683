"""`from_sklearn`: a fitted scikit-learn model, with its preprocessing, as one of fastclf's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastclf._core.arrays import is_sparse
from fastclf._data.design.design import Design
from fastclf._data.design.given import GivenCategory, GivenNumber, given_design
from fastclf._data.design.options import DesignOptions
from fastclf._linear.inference.record import FitRecord
from fastclf._linear.least_squares.regression import LinearRegression
from fastclf._linear.least_squares.ridge import Ridge, RidgeClassifier
from fastclf._linear.logistic.estimator import LogisticRegression
from fastclf._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from fastclf._neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors
from fastclf.kernels._runtime.compile import Array

from .sklearn_steps import Flow, followed, kind_of, refuse

# A model that chose its penalty becomes the plain one with that penalty.
LINEAR: dict[str | None, type] = {
    "LogisticRegression": LogisticRegression,
    "LogisticRegressionCV": LogisticRegression,
    "LinearRegression": LinearRegression,
    "Ridge": Ridge,
    "RidgeCV": Ridge,
    "RidgeClassifier": RidgeClassifier,
}
NEIGHBORS: dict[str | None, type] = {
    kind.__name__: kind
    for kind in (KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer, NearestNeighbors)
}
NEIGHBOR_PARAMETERS = ("n_neighbors", "radius", "mode", "weights", "metric", "p", "metric_params")


def _design(first: Any, flows: Sequence[Flow], options: DesignOptions) -> tuple[Design, Array]:
    """Also the design's term for each flow. A linear model keeps its scaling in its coefficients."""
    names = getattr(first, "feature_names_in_", None)
    columns: list[GivenNumber | GivenCategory | None] = [None] * first.n_features_in_
    for flow in flows:
        earlier, label = columns[flow.source], flow.source if names is None else names[flow.source]
        if earlier is not None and earlier is not flow.category:
            raise ValueError(f"from_sklearn cannot convert a pipeline that uses the column {label!r} twice.")
        scaling = () if options.is_linear else (flow.shift, flow.scale)
        if flow.category is not None and scaling and flow.is_scaled:
            raise ValueError(
                f"from_sklearn cannot convert a neighbours model that scales the levels of {label!r}."
            )
        columns[flow.source] = flow.category or GivenNumber(flow.fill, *scaling)
    design, terms = given_design(columns, names, options)
    return design, np.array([terms[flow.source][flow.indicator] for flow in flows])


def _linear(theirs: Any, first: Any, flows: Sequence[Flow]) -> Any:
    is_logistic = LINEAR[kind_of(theirs)] is LogisticRegression
    if is_logistic and len(theirs.classes_) > 2 and getattr(theirs, "multi_class", None) == "ovr":
        raise refuse(theirs, " with multi_class='ovr'")
    model = LINEAR[kind_of(theirs)](fit_intercept=theirs.fit_intercept)
    for name in {"C", "alpha", "l1_ratio"} & model.get_params().keys():
        setting: Any = getattr(theirs, f"{name}_", getattr(theirs, name, None))
        value, *others = set(np.ravel(setting).tolist())
        if value is not None and not others:
            model.set_params(**{name: value})
    design, terms = _design(first, flows, DesignOptions.of(model))
    coef = np.array(theirs.coef_.toarray() if is_sparse(theirs.coef_) else theirs.coef_, np.float64)
    coef /= [flow.scale for flow in flows]
    theta = np.zeros((*coef.shape[:-1], 1 + design.n_terms))
    intercept = np.broadcast_to(np.ravel(theirs.intercept_), max(1, coef[..., 0].size)).reshape(
        coef.shape[:-1]
    )
    theta[..., 0], theta[..., 1 + terms] = intercept - coef @ [flow.shift for flow in flows], coef
    model._adopt_design(design)
    if hasattr(theirs, "classes_"):
        model.classes_ = theirs.classes_.copy()
    if isinstance(model, RidgeClassifier):
        model._is_multilabel = theirs._label_binarizer.y_type_.startswith("multilabel")
        theta = theta[0] if theta.shape[:-1] == (1,) else theta
    model._set_coefficients(theta)
    masks = np.zeros((len(model.classes_) - 1 if is_logistic else 1, theta.shape[-1]), bool)
    record = FitRecord(n=1.0, weights="unknown", aliased=masks[0], at_limit=masks[0], separated=masks)
    if is_logistic:
        model._record, model._uncertainty, model.n_iter_ = (
            record,
            None,
            np.array([np.max(theirs.n_iter_)], np.int32),
        )
    elif isinstance(model, LinearRegression):
        model._set_figures(record, None)
    return model


def _neighbors(theirs: Any, first: Any, flows: Sequence[Flow]) -> Any:
    kind, given = NEIGHBORS[kind_of(theirs)], theirs.get_params()
    parameters = {
        name: given[name] for name in NEIGHBOR_PARAMETERS if name in given and name in kind().get_params()
    }
    for name in (name for name, value in parameters.items() if callable(value)):
        raise refuse(theirs, f" with a function as its {name}")
    model = kind(**parameters)
    design, terms = _design(first, flows, DesignOptions.of(model))
    rows, order = theirs._fit_X, np.argsort(terms)
    if (terms != np.arange(len(terms))).any():
        if any(np.ndim(value) for value in (theirs.metric_params or {}).values()):
            raise refuse(theirs, " with metric_params for each column, after steps that reorder the columns")
        rows = rows[:, order]
    if not hasattr(theirs, "predict"):
        model.fit(rows)
    elif not hasattr(theirs, "classes_"):
        model.fit(rows, theirs._y)
    elif theirs.outputs_2d_:
        model.fit(rows, np.column_stack(list(map(np.take, theirs.classes_, theirs._y.T))))
    else:
        model.fit(rows, theirs.classes_[theirs._y])
    model._adopt_design(design)
    return model


def from_sklearn(fitted: Any) -> Any:
    """A fastclf model that predicts as a fitted scikit-learn model does, without fitting it again.

    It can be saved, exported and scored like any other. It has no standard errors, which need the rows.

    Parameters
    ----------
    fitted : estimator or Pipeline
        The namesake of one of fastclf's estimators. It may follow a `Pipeline` or `ColumnTransformer` of
        `SimpleImputer`, `StandardScaler`, `MinMaxScaler`, `OneHotEncoder`, "passthrough" and "drop".

    Raises
    ------
    ValueError
        That names any other step or setting.

    Examples
    --------
    >>> import fastclf
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit([[1], [2], [4]], [0, 0, 1])
    >>> fastclf.from_sklearn(theirs).predict([[1.5], [5]])
    array([0, 1])
    """
    last, steps = fitted, []
    while kind_of(last) == "Pipeline":
        *earlier, last = (step for _, step in last.steps)
        steps += earlier
    if kind_of(last) not in LINEAR | NEIGHBORS:
        raise refuse(last, f". It takes scikit-learn's {', '.join(map(str, LINEAR | NEIGHBORS))}")
    if not hasattr(last, "n_features_in_"):
        raise ValueError(f"from_sklearn takes a fitted model, but this {type(last).__name__} is not fitted.")
    first = next(step for step in (*steps, last) if hasattr(step, "n_features_in_"))
    flows = [Flow(j) for j in range(first.n_features_in_)]
    for step in steps:
        flows = followed(step, flows)
    model = (_linear if kind_of(last) in LINEAR else _neighbors)(last, first, flows)
    if model._design.encoding.fills is not None:
        model.missing = "impute"
    model._learned = frozenset(vars(model).keys() - model.get_params().keys() | {"_learned"})
    return model
