"""The metrics that have no kernel: those of SciPy's `cdist`, the haversine, and a user's function."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._input.arrays import Matrix
from ..kernels._compile import Array

TABLE_CELLS = 1 << 20  # 8 MB of distances, and a few times that to sort them where all tie
OF_SETS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# Each name, with the one entry that it needs in `metric_params`.
FORMULAS = {
    **dict.fromkeys(("braycurtis", "canberra", "correlation", "hamming", "haversine", "sqeuclidean")),
    **dict.fromkeys(OF_SETS),
    "mahalanobis": "VI",
    "seuclidean": "V",
}


def check_options(formula: Any, options: dict[str, Any]) -> dict[str, Any]:
    """SciPy would estimate a missing V or VI from each block of queries, so that batches changed answers."""
    if callable(formula):
        return options
    needed = FORMULAS[formula]
    if list(options) != ([needed] if needed else []):
        wanted = f"needs metric_params={{{needed!r}: ...}}" if needed else "takes no metric_params"
        raise ValueError(f"metric={formula!r} {wanted}. Got {sorted(options)}.")
    return {key: np.array(value, np.float64) for key, value in options.items()}


def minkowski_options(p: float, w: Any) -> dict[str, Any]:
    """For the forms that no kernel has: with weights, or with `p` below 1, which is not a norm."""
    if w is None:
        return {"p": p}
    weights = np.array(w, np.float64)
    if p == np.inf or not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("metric_params['w'] needs a finite p, and weights that are finite and not negative.")
    return {"p": p, "w": weights}


def check_rows(formula: Any, options: dict[str, Any], matrix: Matrix) -> None:
    if not isinstance(matrix, np.ndarray):
        raise TypeError(f"metric={formula!r} needs dense data. Convert it with .toarray().")
    d = matrix.shape[1]
    if formula == "haversine" and (d != 2 or np.abs(matrix[:, 0]).max(initial=0) > np.pi / 2 + 1e-6):
        raise ValueError("metric='haversine' needs two columns: latitude, then longitude, in radians.")
    for key, value in () if callable(formula) else options.items():
        if np.shape(value) != (shape := {"VI": (d, d), "p": ()}.get(key, (d,))):
            raise ValueError(f"metric_params[{key!r}] must have shape {shape}, not {np.shape(value)}.")


def _haversine(A: Array, B: Array) -> Array:
    latitudes, longitudes = (np.sin(np.subtract.outer(A[:, j], B[:, j]) / 2) ** 2 for j in range(2))
    half_chords = latitudes + np.outer(np.cos(A[:, 0]), np.cos(B[:, 0])) * longitudes
    return 2 * np.arcsin(np.sqrt(half_chords.clip(0, 1)))


def distance_tables(
    formula: Any, options: dict[str, Any], A: Array, B: Array
) -> Iterator[tuple[slice, Array]]:
    """The distances from each block of A's rows to all of B's, for rows that `check_rows` has passed."""
    A, B = (rows.astype(bool if formula in OF_SETS else np.float64, copy=False) for rows in (A, B))
    height = max(1, TABLE_CELLS // max(1, len(B)))
    for top in range(0, len(A), height):
        yield slice(top, top + height), _table(formula, options, A[top : top + height], B)


def _table(formula: Any, options: dict[str, Any], A: Array, B: Array) -> Array:
    from scipy.spatial.distance import cdist

    table = _haversine(A, B) if formula == "haversine" else cdist(A, B, formula, **options)
    is_usable = (table >= 0) & (table < np.inf)
    if not is_usable.all():
        i, j = np.unravel_index(is_usable.argmin(), table.shape)
        raise ValueError(
            f"metric={formula!r} gives the distance {table[i, j]} from {A[i]} to row {j}, {B[j]}. "
            "Drop the rows on which it is undefined, or use another metric."
        )
    return table
