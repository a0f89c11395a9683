"""Exact k-nearest neighbours, and logistic regression with its statistics, on Numba kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from ._core.config import show_config
from ._core.errors import CollinearityWarning, ConvergenceWarning, NotFittedError, SeparationWarning
from ._io.model_file import load, save
from ._io.streaming import predict_batches
from ._linear.least_squares.regression import LinearRegression
from ._linear.least_squares.ridge import Ridge, RidgeClassifier
from ._linear.least_squares.ridge_cv import RidgeCV
from ._linear.logistic.estimator import LogisticRegression
from ._linear.logistic.estimator_cv import LogisticRegressionCV
from ._linear.logistic.nested import compare_nested
from ._linear.logistic.path import logistic_path
from ._linear.many.groups import GroupedClassifier, GroupedRegressor, fit_groups
from ._neighbors.cross_validation import KNeighborsClassifierCV, KNeighborsRegressorCV
from ._neighbors.pairwise import pairwise_distances
from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from ._neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors
from ._selection.choice import select_model
from ._selection.evaluation import evaluate
from ._selection.features import select_features
from ._selection.validation import cross_validation_error
from ._warmup import warmup

__version__ = "0.2.0"

__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "NearestNeighbors",
    "NotFittedError",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SeparationWarning",
    "bootstrap",
    "check_input",
    "compare_nested",
    "cross_validation_error",
    "evaluate",
    "fit_groups",
    "from_sklearn",
    "load",
    "logistic_path",
    "pairwise_distances",
    "predict_batches",
    "save",
    "screen_features",
    "select_features",
    "select_model",
    "show_config",
    "to_onnx",
    "to_sql",
    "warmup",
    "with_predictions",
]

# Loaded when first used, so that a program that only predicts starts quickly.
_LAZY = {
    "with_predictions": "._engines.frames",
    "check_input": "._engines.input_check",
    "to_sql": "._engines.export.exporters",
    "to_onnx": "._engines.export.exporters",
    "from_sklearn": "._engines.export.from_sklearn",
    "screen_features": "._linear.many.screening",
    "bootstrap": "._linear.many.resampling",
}
if TYPE_CHECKING:
    from ._engines.export.exporters import to_onnx, to_sql
    from ._engines.export.from_sklearn import from_sklearn
    from ._engines.frames import with_predictions
    from ._engines.input_check import check_input
    from ._linear.many.resampling import bootstrap
    from ._linear.many.screening import screen_features

# Pickles then name the public place, and survive a move of the private modules.
for _public in (GroupedClassifier, GroupedRegressor, *map(globals().get, set(__all__) - _LAZY.keys())):
    _public.__module__ = __name__


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name], __name__), name)
    if name in ("backend", "dask", "plot"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
