"""Which routes can serve each metric. `distances.py` reads a metric's parameters, and checks its rows."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastclf.kernels._data.column_checks import MAX_MAGNITUDE
from fastclf.kernels._metrics import angles, gaps, maps, powers, ratios
from fastclf.kernels._metrics.base import EPSILON, Metric
from fastclf.kernels._neighbors.sparse.rows import LENGTH, SQUARES, SUM
from fastclf.kernels._runtime.compile import Array

SMALLEST_NORMAL = 2.0**-1022


class Mapping(NamedTuple):
    """Takes rows to points of `columns` values, between which the filters' norm bounds the metric."""

    rows: maps.Map
    queries: maps.Map
    columns: int


class Traits(NamedTuple):
    """A metric that declares nothing more than its kernel and its cost gets the direct scan alone."""

    metric: Metric
    cycles: float  # roughly, to measure one pair that is in the cache
    has_leaf_kernel: bool = False  # it is one of `gaps`, so leaves and boxes can compute it themselves
    can_be_staged: bool = False  # it is one of `staged`, so several pairs can be summed at once
    norm: int | None = None  # 1 or 2: the p-norm in which the metric has a `reach`. Scans then serve it
    is_tight: bool = False  # it rises with the Euclidean norm alone, so a projection can serve it
    has_tree: bool = False
    in_place: Literal["terms", "products"] | None = None  # what the scan of uncopied rows sums for it
    normalizes: bool = False  # the reach holds between rows scaled to length 1
    mapping: Mapping | None = None  # or between their images under this
    bits: ratios.Sets | None = None  # the metric that gives the same distances between packed rows
    sparse_size: int | None = None  # how the sparse search takes a row's size, if it serves the metric
    disjoint_distance: float = math.nan  # of any two rows that share no column, if it is constant
    may_fail: bool = False  # it is undefined or infinite for some pairs


def _lp(d: int, p: float, w: Array | None = None) -> Traits:
    if w is not None or p < 1:
        return _weighted(d, p, np.ones(d) if w is None else w)
    has_leaf_kernel = p in (1, 2, math.inf)
    return Traits(
        powers.lp_metric(p, d),
        10 + d / 2.5 if has_leaf_kernel else _power_cycles(d, p),
        has_leaf_kernel=has_leaf_kernel,
        can_be_staged=has_leaf_kernel,
        norm=1 if p == 1 else 2,
        is_tight=p == 2,
        has_tree=True,
        in_place="terms" if p in (1, 2) else None,
        sparse_size=SUM if p == 1 else SQUARES,
    )


def _power_cycles(d: int, p: float) -> float:
    is_multiplied = float(p).is_integer() and p <= powers.MAX_MULTIPLIED_POWER
    return (30 if p in (1, 2) else 100) + d * (0.5 + p / 4 if is_multiplied else 40)


def _weighted(d: int, p: float, weights: Array) -> Traits:
    with np.errstate(over="ignore", under="ignore"):
        stretch = maps.Stretch(np.minimum(weights ** (1 / p), MAX_MAGNITUDE))
        floor = float((SMALLEST_NORMAL * (weights.sum() + d)) ** (1 / p))
    metric = powers.Weighted(powers.lp_stretch(p, d) * powers.lp_stretch(p, 1), float(p), weights, floor)
    return Traits(
        metric,
        _power_cycles(d, p),
        norm=1 if p <= 1 else 2,
        is_tight=p == 2,
        has_tree=True,
        mapping=Mapping(stretch, stretch, d),
        may_fail=True,
    )


def _factor_below(form: Array) -> Array | None:
    """L such that no computed `g @ form @ g` is below `|g @ L|**2`, if the form is safely positive."""
    d, diagonal = len(form), form.diagonal()
    if not ((diagonal > 1e-100).all() and (np.abs(form) < 1e100).all()):
        return None
    scales = np.sqrt(diagonal)
    unit = form / np.outer(scales, scales)
    margin = 8 * d * (d + 8) * EPSILON * np.abs(unit).max()
    try:
        return scales[:, None] * np.linalg.cholesky((unit + unit.T) / 2 - margin * np.eye(d))
    except np.linalg.LinAlgError:
        return None


def _mahalanobis(d: int, VI: Array) -> Traits:
    form, factor = np.ascontiguousarray(VI), _factor_below(VI)
    floor = math.sqrt(SMALLEST_NORMAL) * d + 1e-100  # a product that underflows is multiplied by a gap
    direct = Traits(powers.Mahalanobis(powers.lp_stretch(2, d), form, floor), d * (10 + d / 2), may_fail=True)
    if factor is None:
        return direct
    linear = maps.Linear(np.ascontiguousarray(factor))
    return direct._replace(norm=2, is_tight=True, has_tree=True, mapping=Mapping(linear, linear, d))


def _squared(d: int) -> Traits:
    return _lp(d, 2)._replace(metric=gaps.SquaredEuclidean(powers.lp_stretch(2, d)))


def _of_angles(metric: Metric, cycles: float) -> Traits:
    return Traits(metric, cycles, can_be_staged=True, norm=2, is_tight=True)


def _cosine(d: int) -> Traits:
    metric = angles.Cosine(angles.cosine_error(d))
    return _of_angles(metric, 30 + d / 1.5)._replace(
        in_place="products", normalizes=True, sparse_size=LENGTH, disjoint_distance=1.0
    )


def _correlation(d: int) -> Traits:
    metric, mapping = angles.Correlation(angles.cosine_error(d)), Mapping(maps.Unit(True), maps.Unit(True), d)
    return _of_angles(metric, 70 + 1.2 * d)._replace(has_tree=True, mapping=mapping, may_fail=True)


def _inner_product(d: int) -> Traits:
    """The scale of the lift is set from the rows, by `Space`."""
    metric, mapping = (
        angles.InnerProduct(angles.cosine_error(d)),
        Mapping(maps.Lift(1.0), maps.Unit(False), d + 1),
    )
    return _of_angles(metric, 15 + d / 2.5)._replace(
        in_place="products", mapping=mapping, sparse_size=LENGTH, disjoint_distance=0.0
    )


def _haversine(d: int) -> Traits:
    mapping = Mapping(maps.Sphere(), maps.Sphere(), 3)
    return Traits(angles.Haversine(64 * EPSILON), 250, norm=2, is_tight=True, has_tree=True, mapping=mapping)


def _hamming(d: int) -> Traits:
    bits = ratios.Sets(ratios.HAMMING, float(d))
    return Traits(gaps.Hamming(float(d)), 20 + d / 2, has_leaf_kernel=True, can_be_staged=True, bits=bits)


def _of_sets(name: str) -> Callable[[int], Traits]:
    def declare(d: int) -> Traits:
        metric = ratios.Sets(ratios.SET_METRICS.index(name), float(d))
        return Traits(metric, 40 + d, bits=metric, may_fail=name in ("dice", "sokalsneath"))

    return declare


# Each takes the number of columns, and the metric's options.
DECLARATIONS: dict[str, Callable[..., Traits]] = {
    "euclidean": lambda d: _lp(d, 2),
    "manhattan": lambda d: _lp(d, 1),
    "chebyshev": lambda d: _lp(d, math.inf),
    "minkowski": _lp,
    "sqeuclidean": _squared,
    "seuclidean": lambda d, V: _weighted(d, 2, 1 / V),
    "mahalanobis": _mahalanobis,
    "cosine": _cosine,
    "correlation": _correlation,
    "inner_product": _inner_product,
    "haversine": _haversine,
    "braycurtis": lambda d: Traits(ratios.BrayCurtis(), 30 + d / 1.5, may_fail=True),
    "canberra": lambda d: Traits(ratios.Canberra(), 25 + 1.3 * d),
    **{name: _of_sets(name) for name in ratios.SET_METRICS},
    "hamming": _hamming,
}


def declare(name: str, columns: int, options: dict[str, Any]) -> Traits:
    return DECLARATIONS[name](columns, **options)
