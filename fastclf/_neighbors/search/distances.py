"""From scikit-learn's metric names and parameters to a checked `Distance`."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf._core.parameters import check_choice, check_number
from fastclf._core.state import State
from fastclf.kernels._metrics.angles import SAFE_LENGTH
from fastclf.kernels._metrics.maps import row_lengths
from fastclf.kernels._neighbors.sparse.rows import LENGTH, sparse_rows
from fastclf.kernels._runtime.compile import Array

from .traits import DECLARATIONS, Traits, declare

_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_NAMES = (*DECLARATIONS, "precomputed")
_NEEDED = {"mahalanobis": "VI", "seuclidean": "V"}  # in `metric_params`
_NOT_PLACES = "metric='haversine' needs two columns: latitude, then longitude, in radians."


def _checked_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """V and VI are never estimated, as SciPy would from each block of queries: batches would differ."""
    needed = _NEEDED.get(name)
    if needed is None and options:
        raise ValueError(f"metric={name!r} does not take {sorted(options)}: it takes no metric_params.")
    if needed is not None and list(options) != [needed]:
        raise ValueError(f"metric={name!r} needs metric_params={{{needed!r}: ...}}. Got {sorted(options)}.")
    return {key: np.array(value, np.float64) for key, value in options.items()}


def _minkowski_options(p: float, w: Any) -> dict[str, Any]:
    if w is None:
        return {"p": p}
    weights = np.array(w, np.float64)
    if p == np.inf or not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("metric_params['w'] needs a finite p, and weights that are finite and not negative.")
    return {"p": p, "w": weights}


class Distance(NamedTuple):
    name: Any  # or a user's function
    options: dict[str, Any]
    by_scipy: bool = False  # whether `cdist` computes it, and not a kernel

    @classmethod
    def parse(cls, metric: Any, p: Any = 2, metric_params: Any = None) -> Self:
        name = metric
        if not callable(metric):
            name = _ALIASES.get(check_choice("metric", metric, (*_NAMES, *_ALIASES)), metric)
        if not isinstance(metric_params, dict | None):
            raise ValueError(f"The 'metric_params' parameter must be a dict. Got {metric_params!r} instead.")
        options = {key: value for key, value in (metric_params or {}).items() if value is not None}
        if callable(name):
            return cls(name, options, by_scipy=True)
        p = options.pop("p", p)
        if name != "minkowski":
            options = _checked_options(name, options)
            # A variance that is zero or negative makes no weight, but need not spoil every pair.
            return cls(name, options, by_scipy=not np.all(options.get("V", 1.0) > 1e-300))
        weights = options.pop("w", None)
        if options:
            raise ValueError(f"metric={name!r} does not take the metric_params {sorted(options)}.")
        p = check_number("p", p, 0, ends="(]")
        known = next((known for known, power in _POWERS.items() if power == p), None)
        return cls(known, {}) if known and weights is None else cls(name, _minkowski_options(p, weights))

    def traits(self, columns: int) -> Traits:
        return declare(self.name, columns, self.options)

    def check_columns(self, d: int) -> None:
        if self.name == "haversine" and d != 2:
            raise ValueError(_NOT_PLACES)
        for key, value in () if callable(self.name) else self.options.items():
            if np.shape(value) != (shape := {"VI": (d, d), "p": ()}.get(key, (d,))):
                raise ValueError(f"metric_params[{key!r}] must have shape {shape}, not {np.shape(value)}.")

    def check_rows(self, matrix: Array) -> None:
        if (
            self.name == "haversine"
            and np.abs(matrix[:, 0], dtype=np.float64).max(initial=0) > np.pi / 2 + 1e-6
        ):
            raise ValueError(_NOT_PLACES)

    def undefined(self, distance: float, query: int, row: int) -> ValueError:
        """For a pair whose distance a kernel gave as UNDEFINED or as infinite."""
        return ValueError(
            f"metric={self.name!r} gives the distance {math.nan if distance < 0 else distance} from query "
            f"{query} to row {row}. Drop the rows on which it is undefined, or use another metric."
        )

    def prepare(self, matrix: Matrix) -> Matrix:
        """`matrix`, or for the cosine and correlation a copy with extreme rows rescaled by powers of two."""
        if self.name not in ("cosine", "correlation") or matrix.dtype != np.float64 or matrix.shape[0] == 0:
            return matrix
        is_dense = isinstance(matrix, np.ndarray)
        lengths = (
            row_lengths(matrix, 1) if is_dense else sparse_rows(matrix, LENGTH, 1).sizes[: matrix.shape[0]]
        )
        extreme = np.flatnonzero((lengths < 1 / SAFE_LENGTH) | (lengths > SAFE_LENGTH))
        if not is_dense:  # empty rows are common, and SciPy's indexing is slow
            extreme = extreme[matrix.indptr[extreme] < matrix.indptr[extreme + 1]]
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
        options = dict(self.options)
        p = options.pop("p") if self.name == "minkowski" else None
        return {"name": self.name, "p": p, "options": options or None}

    @classmethod
    def restore(cls, state: State) -> Self:
        name = state.value("name", object)  # only a pickle can hold a function
        state.require(
            callable(name) or (isinstance(name, str) and name in _NAMES), f"names the unknown metric {name!r}"
        )
        p = state.value("p", float, int) if name == "minkowski" else 2
        state.require(p > 0, "has a 'p' that is not positive")
        return cls.parse(name, p, state.value("options", dict) if state.has("options") else None)
