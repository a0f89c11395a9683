"""From scikit-learn's metric names to the metrics of the kernels."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from .._input.arrays import Matrix
from .._parameters import check_choice, check_number
from .._state import State
from ..kernels._compile import Array
from ..kernels._neighbors.metrics import Metric, cosine_metric, lp_metric
from .formulas import FORMULAS, check_options, minkowski_options

_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_NAMES = (*_POWERS, "minkowski", "cosine", "precomputed", *FORMULAS)
SAFE_SQUARES = 1e120  # cosine multiplies two sums of squares, so each is kept within this of 1


class Distance(NamedTuple):
    name: Any  # or a user's function
    p: float = 2.0
    options: dict[str, Any] | None = None  # a formula's arguments; None for a metric that has a kernel

    @classmethod
    def parse(cls, metric: Any, p: Any = 2, metric_params: Any = None) -> Self:
        name = metric
        if not callable(metric):
            name = _ALIASES.get(check_choice("metric", metric, (*_NAMES, *_ALIASES)), metric)
        if not isinstance(metric_params, dict | None):
            raise ValueError(f"The 'metric_params' parameter must be a dict. Got {metric_params!r} instead.")
        options = {key: value for key, value in (metric_params or {}).items() if value is not None}
        if callable(name) or name in FORMULAS:
            return cls(name, options=check_options(name, options))
        p = options.pop("p", p)
        weights = options.pop("w", None) if name == "minkowski" else None
        if options:
            raise ValueError(f"metric={name!r} does not take the metric_params {sorted(options)}.")
        if name != "minkowski":
            return cls(name, _POWERS.get(name, 2.0))
        p = check_number("p", p, 0, ends="(]")
        if p < 1 or weights is not None:
            return cls(name, p, minkowski_options(p, weights))
        return cls(next((known for known, power in _POWERS.items() if power == p), name), p)

    def metric(self, columns: int) -> Metric:
        return cosine_metric(columns) if self.name == "cosine" else lp_metric(self.p, columns)

    def prepare(self, matrix: Matrix) -> Matrix:
        """`matrix`, or for cosine a copy in which rows of extreme length are rescaled by powers of two."""
        if self.name != "cosine" or matrix.dtype == np.float32 or matrix.shape[0] == 0:
            return matrix
        is_dense = isinstance(matrix, np.ndarray)
        with np.errstate(over="ignore", under="ignore"):
            squares = np.einsum("ij,ij->i", matrix, matrix) if is_dense else matrix.power(2).sum(axis=1)
        extreme = np.flatnonzero((squares < 1 / SAFE_SQUARES) | (squares > SAFE_SQUARES))
        if len(extreme) == 0:
            return matrix
        largest = abs(matrix[extreme]).max(axis=1)
        exponents: Array = np.zeros(matrix.shape[0], np.int32)
        exponents[extreme] = -np.frexp(largest if is_dense else largest.toarray().ravel())[1]
        if not exponents.any():
            return matrix
        if is_dense:
            return np.ldexp(matrix, exponents[:, None])
        values = np.ldexp(matrix.data, np.repeat(exponents, np.diff(matrix.indptr)))
        return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)

    def export(self) -> dict[str, Any]:
        fields = {"name": self.name, "p": self.p if self.name == "minkowski" else None}
        return fields | ({"options": self.options} if self.options else {})

    @classmethod
    def restore(cls, state: State) -> Self:
        name = state.value("name", object)  # only a pickle can hold a function
        state.require(
            callable(name) or (isinstance(name, str) and name in _NAMES), f"names the unknown metric {name!r}"
        )
        p = state.value("p", float, int) if name == "minkowski" else 2
        state.require(p > 0, "has a 'p' that is not positive")
        return cls.parse(name, p, state.value("options", dict) if state.has("options") else None)
