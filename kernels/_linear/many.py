"""Many small fits at once: by group, by candidate column, and by resample.

Each task takes whole fits, one after another, through the compiled Newton loop. So no sum depends on the
threads. A fit that meets any difficulty is only marked, and left to the estimators' own solver.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.members import Members
from .._runtime.compile import Array, by_type, chosen_by_types, kernel, routine, spliced
from .._runtime.simd import CACHE_LINE, convert, element, fma, item_bytes, load, load_first, prefetch, put, select, splat, store, total
from .factors import cholesky
from .gram import LANES, Centring
from .newton import GAVE_UP, Limits, Workspace, centre_on_medians, fill, minimise, new_workspace, sum_all_rows
from .passes.dense import Dense
from .passes.links import Squares
from .passes.logistic import Targets
from .resamples import Resampling, draw_weights

CENTRE_SAMPLE = 15  # rows; their median is all but sure to lie among the bulk of the rows
PREFETCHED_ROWS = 16
STEERED_REACH = 3.0  # the most that a candidate's first step may change a score
MIN_STEERED_SHARE = 1e-6  # of its curvature, that the other terms must leave unexplained
HELD = 1e100  # a ridge that keeps a coefficient at 0
ROWS, FREQUENCIES, SAMPLING = range(3)  # no sandwich; and what a weight means in one
WALD, SCORE, RATIO = range(3)


class Settings(NamedTuple):
    """What all the fits share. The arrays have an entry for each column of Z."""

    ridge: Array
    is_indicator: Array
    standardizes: bool  # whether the ridge is on columns of deviation 1, within each fit
    has_intercept: bool
    sandwich: int
    limits: Limits


class Fits(NamedTuple):
    """A row for each fit. The last `coef.shape[1]` coefficients are kept, in the units of X."""

    passes: Array  # negative where the loop gave up
    figures: Array  # (fits, 5): the loss, the rows with any weight, their weight, a null loss, the parameters
    coef: Array
    variance: Array  # 0 for an indicator that no row has. There are no columns if it is not wanted
    shift: Array  # how far the ridge moved each


class SharedFit(NamedTuple):
    """The fit that others start from. Its derivatives give their first step for much less than a pass."""

    model: Any
    residuals: Array  # the derivative of each row's loss in its score, without its weight
    curvatures: Array  # the second derivative, with its weight
    inverse: Array  # of the Hessian. A term that is not fitted has zeros


@by_type
def _residual(model: Any, score: float, label: float) -> float:
    return 1 / (1 + math.exp(-score)) if label == 0 else -1 / (1 + math.exp(score))


@_residual.register(Squares)
def _(model: Any, score: float, label: float) -> float:
    return score - label


@chosen_by_types
def with_coef(model: Any, coef: Any) -> Any:
    """A model of the same link."""
    link = model.instance_class
    return lambda model, coef: link(coef)


@by_type
def _link(model: Any, mean: float) -> tuple[float, float]:
    """The score that gives this mean, and the loss's second derivative at a score of 0."""
    return math.log(mean / (1 - mean)), 0.25


@_link.register(Squares)
def _(model: Any, mean: float) -> tuple[float, float]:
    return mean, 1.0


@routine
def _weight(weights: Array, row: int) -> float:
    return element(weights, row) if len(weights) else 1.0


@routine
def _totals(targets: Targets) -> tuple[float, float, float]:
    """The rows that have any weight, their weight, and the weighted sum of their labels."""
    n, (codes, given, _) = len(targets.codes), targets
    rows = mass = labels = splat(0.0, LANES)
    ones = splat(1.0, LANES)
    for i in range(0, n, LANES):
        label = convert(load_first(codes, i, min(LANES, n - i), LANES), np.float64)
        weight = load_first(given, i, min(LANES, n - i), LANES) if len(given) else ones
        rows, mass, labels = rows + select(weight > 0.0, ones, 0.0), mass + weight, fma(weight, label, labels)
    return (total(rows), total(mass), total(labels)) if len(given) else (float(n), float(n), total(labels))


@routine
def _weighted_sum(design: Dense, factors: Array, sums: Array) -> None:
    """sums = Z' factors, where every gain is 1. `sums` has the width of a model."""
    X, centre = design.X, design.centring.centre
    n, d = X.shape
    for j in range(0, len(sums) - 1, LANES):
        even = odd = splat(0.0, LANES)
        shift, count, mass = load(centre, 1 + j, LANES), min(LANES, d - j), 0.0
        for i in range(n):
            at = i * d + j
            x = load(X, at, LANES) if at + LANES <= n * d else load_first(X, at, count, LANES)
            even, odd, mass = odd, fma(x - shift, element(factors, i), even), mass + element(factors, i)
        store(sums, 1 + j, even + odd)
        put(sums, 0, mass)


@routine
def _own_ridge(design: Dense, weights: Array, settings: Settings, mass: float, ridge: Array) -> None:
    """It holds at 0 an indicator that no row has, and the constant if there is no intercept."""
    X, centre = design.X, design.centring.centre
    n, d = X.shape
    ridge[0] = 0.0 if settings.has_intercept else HELD
    for j in range(d):
        ridge[1 + j] = settings.ridge[1 + j]
        if settings.is_indicator[1 + j]:
            row = 0
            while row < n and element(X, row * d + j) * _weight(weights, row) == 0:
                row += 1
            if row == n:
                ridge[1 + j] = HELD
        elif settings.standardizes:
            mean = squares = 0.0
            for row in range(n):
                mean += _weight(weights, row) * (element(X, row * d + j) - centre[1 + j])
            for row in range(n):
                squares += (
                    _weight(weights, row) * (element(X, row * d + j) - centre[1 + j] - mean / mass) ** 2
                )
            ridge[1 + j] *= squares / mass if squares > 0 else 1.0


@routine
def _squared_scores(design: Dense, targets: Targets, model: Any, sandwich: int, out: Array) -> None:
    """The weights with which a pass at zero coefficients sums the meat of the sandwich."""
    X, centre, theta = design.X, design.centring.centre, model.coef[0]
    for row in range(len(out)):
        score, weight = theta[0], _weight(targets.weights, row)
        for j in range(X.shape[1]):
            score += (X[row, j] - centre[1 + j]) * theta[1 + j]
        residual = _residual(model, score, targets.codes[row])
        out[row] = (
            residual * residual * weight * (weight if sandwich == SAMPLING else 1.0) / _link(model, 0.5)[1]
        )


@routine
def _variance(inverse_row: Array, form: Array) -> float:
    """v' form v, of a lower triangle."""
    variance = 0.0
    for j in range(len(inverse_row)):
        for k in range(j + 1):
            variance += inverse_row[j] * form[j, k] * inverse_row[k] * (2.0 if k < j else 1.0)
    return variance


@kernel
def fit_one(design: Dense, targets: Targets, model: Any, settings: Settings, fits: Fits, at: int) -> None:
    """From `model.coef`, or from the intercept alone if that is NaN. It leaves the result there, too."""
    n, d = design.X.shape
    size, theta, centre = 1 + d, model.coef[0], design.centring.centre
    rows, mass, labels = _totals(targets)
    fits.passes[at], fits.figures[at, 1], fits.figures[at, 2] = GAVE_UP, rows, mass
    null = _link(model, labels / mass)[0]
    if rows <= size or not math.isfinite(null):
        return
    if math.isnan(theta[0]):
        fill(theta, 0.0)
        theta[0] = null if settings.has_intercept else 0.0
    ridge, work = np.empty(size), new_workspace(size, len(theta))
    _own_ridge(design, targets.weights, settings, mass, ridge)
    for j in range(size):
        theta[j] *= ridge[j] != HELD
    fits.passes[at] = minimise(design, targets, model, ridge, settings.limits, work)
    if fits.passes[at] < 0:
        return
    fits.figures[at, 0], fits.figures[at, 4] = work.sums.loss[0], 0.0
    for j in range(size):
        fits.figures[at, 4] += ridge[j] != HELD
        theta[j] = 0.0 if ridge[j] == HELD else theta[j] - work.step[0, j]
    first = size - fits.coef.shape[1]
    for j in range(first, size):
        fits.coef[at, j - first] = theta[j]
    for j in range(1, size if first == 0 else 0):
        fits.coef[at, 0] -= theta[j] * centre[j]
    if fits.variance.shape[1]:
        _measure_errors(design, targets, model, settings.sandwich, ridge, work, fits, at)


@kernel
def _measure_errors(
    design: Dense,
    targets: Targets,
    model: Any,
    sandwich: int,
    ridge: Array,
    work: Workspace,
    fits: Fits,
    at: int,
) -> None:
    size, theta, centre = len(ridge), model.coef[0], design.centring.centre
    if sandwich != ROWS:
        weights, kept = np.empty(len(targets.codes)), theta.copy()
        _squared_scores(design, targets, model, sandwich, weights)
        fill(theta, 0.0)
        sum_all_rows(design, Targets(targets.codes, weights, targets.offset), model, work.sums)
        for j in range(size):
            theta[j] = kept[j]
    row, first = work.step[0], size - fits.coef.shape[1]
    for j in range(first, size):  # the coefficient in the units of X is a weighted sum of those of Z
        for k in range(size):
            row[k] = -centre[k] if j == 0 and k else 1.0 * (j == k)
        cholesky.solve(work.lower, work.step)
        variance, shift = row[j], 0.0
        for k in range(1, size):
            variance -= row[k] * centre[k] if j == 0 else 0.0
            shift += row[k] * ridge[k] * theta[k]
        if sandwich != ROWS:
            variance = _variance(row, work.sums.grams[0, 0])
        fits.variance[at, j - first], fits.shift[at, j - first] = variance * (ridge[j] != HELD), shift


@spliced
def _new_centring(width: int) -> Centring:
    return Centring(np.zeros(width), np.zeros(width), np.zeros(width))


@routine
def _gather(X: Array, members: Array, out: Array) -> None:
    d = X.shape[1]
    for i in range(len(members)):
        if i + PREFETCHED_ROWS < len(members):
            ahead = element(members, i + PREFETCHED_ROWS) * d
            for j in range(0, d, CACHE_LINE // item_bytes(X)):
                prefetch(X, ahead + j)
            prefetch(X, ahead + d - 1)
        source = element(members, i) * d
        for j in range(d):
            put(out, i * d + j, element(X, source + j))


@kernel
def fit_groups(
    task: int,
    edges: Array,
    groups: Members,
    X: Array,
    all_rows: Targets,
    link: Any,
    settings: Settings,
    fits: Fits,
) -> None:
    """Task t fits the groups from `edges[t]` to `edges[t + 1]`. One whose `passes` is negative is skipped."""
    width, sample = link.coef.shape[1], np.empty(CENTRE_SAMPLE)
    model, centring = with_coef(link, np.empty((1, width))), _new_centring(width)
    for group in range(edges[task], edges[task + 1]):
        if fits.passes[group] < 0:
            continue
        members = groups.order[groups.starts[group] : groups.starts[group + 1]]
        n = len(members)
        rows, labels = np.empty((n, X.shape[1])), np.empty(n, all_rows.codes.dtype)
        weights = np.empty(n if len(all_rows.weights) else 0)
        for i in range(n):
            put(labels, i, element(all_rows.codes, element(members, i)))
        for i in range(len(weights)):
            put(weights, i, element(all_rows.weights, element(members, i)))
        _gather(X, members, rows)
        centre_on_medians(rows, centring, sample)
        if not settings.has_intercept:
            fill(centring.centre, 0.0)
        model.coef[0, 0] = math.nan
        fit_one(
            Dense(rows, centring), Targets(labels, weights, all_rows.offset), model, settings, fits, group
        )


class Candidates(NamedTuple):
    """Row i of candidate c is `values[i * row_step + c * column_step]`. NaN is a missing value."""

    values: Array
    row_step: int
    column_step: int
    total: int
    per_task: int
    test: int


@routine
def _copy_candidates(candidates: Candidates, first: int, columns: Array) -> None:
    """A few neighbouring columns together, since they may share each line of the cache."""
    count, n = columns.shape
    for i in range(n):
        at = i * candidates.row_step + first * candidates.column_step
        prefetch(candidates.values, at + PREFETCHED_ROWS * candidates.row_step)
        for c in range(count):
            put(columns, c * n + i, element(candidates.values, at + c * candidates.column_step))


@routine
def _place_candidate(column: Array, given: Array, X: Array, weights: Array) -> bool:
    """In the last column of X. Returns whether any value is missing: such a row has no weight."""
    d, has_missing = X.shape[1], False
    for i in range(len(X)):
        value = element(column, i)
        has_missing |= value != value
        put(X, i * d + d - 1, value if value == value else 0.0)
    for i in range(len(X) if has_missing else 0):
        put(weights, i, _weight(given, i) * (element(column, i) == element(column, i)))
    return has_missing


@routine
def _step_in_candidate(
    design: Dense, column: Array, given: Array, shared: SharedFit, ridge: float, factors: Array, sums: Array, theta: Array
) -> None:
    """Newton's first step from the shared fit, unless it is so long that it needs a line search."""
    d, slope, extent = design.X.shape[1], 0.0, 0.0
    for i in range(len(column)):
        z = element(column, i) - element(design.centring.centre, d)
        put(factors, i, z * element(shared.curvatures, i))
        slope, extent = slope + z * element(shared.residuals, i) * _weight(given, i), max(extent, abs(z))
    _weighted_sum(design, factors, sums)
    curvature = sums[d] + ridge
    for j in range(d):
        factors[j] = 0.0
        for k in range(d):
            factors[j] += shared.inverse[j, k] * sums[k]
        curvature -= factors[j] * sums[j]
    if abs(slope) * extent < STEERED_REACH * curvature and curvature > MIN_STEERED_SHARE * sums[d]:
        theta[d] = -slope / curvature
        for j in range(d):
            theta[j] -= theta[d] * factors[j]


@kernel
def fit_candidates(
    task: int,
    candidates: Candidates,
    base: Dense,
    all_rows: Targets,
    shared: SharedFit,
    settings: Settings,
    fits: Fits,
) -> None:
    """The last column of `base` is spare. `shared` is the fit without it, and `figures` holds its loss."""
    X, start, width = base.X.copy(), shared.model, shared.model.coef.shape[1]
    (n, d), first = X.shape, task * candidates.per_task
    weights, sums = np.empty(n + width), np.empty(width)
    columns = np.empty((min(candidates.per_task, candidates.total - first), n), candidates.values.dtype)
    _copy_candidates(candidates, first, columns)
    centring = Centring(base.centring.centre.copy(), base.centring.gain.copy(), base.centring.fill)
    model, design = with_coef(start, np.empty((1, width))), Dense(X, centring)
    one_step = Limits(1, math.inf, math.inf, settings.limits.pivot)
    by_score = Settings(settings.ridge, settings.is_indicator, False, settings.has_intercept, ROWS, one_step)
    without = Settings(
        settings.ridge.copy(), settings.is_indicator, False, settings.has_intercept, ROWS, settings.limits
    )
    without.ridge[d] = HELD
    for c in range(first, first + len(columns)):
        column, given = columns[c - first], all_rows.weights
        has_missing = _place_candidate(column, given, X, weights)
        targets = Targets(all_rows.codes, weights[:n] if has_missing else given, all_rows.offset)
        centring.centre[d] = _typical(X, targets.weights) if settings.has_intercept else 0.0
        for j in range(width):
            model.coef[0, j] = start.coef[0, j]
        if has_missing and candidates.test != WALD:  # the smaller model must be of the same rows
            fit_one(design, targets, model, without, fits, c)
            if fits.passes[c] < 0:
                continue
            fits.figures[c, 3] = fits.figures[c, 0]
        if not has_missing and candidates.test != SCORE:
            _step_in_candidate(design, column, given, shared, settings.ridge[d], weights, sums, model.coef[0])
        fit_one(design, targets, model, by_score if candidates.test == SCORE else settings, fits, c)


@routine
def _typical(X: Array, weights: Array) -> float:
    """The median of the first three values of the last column that have any weight."""
    a = b = c = 0.0
    count = row = 0
    while count < 3 and row < len(X):
        if _weight(weights, row) > 0:
            a, b, c, count = b, c, X[row, X.shape[1] - 1], count + 1
        row += 1
    return max(min(a, b), min(max(a, b), c))


@kernel
def fit_resamples(
    task: int, draws: Resampling, design: Dense, all_rows: Targets, shared: SharedFit, settings: Settings, fits: Fits
) -> None:
    """`shared` is the fit of all the rows."""
    n, start = len(design.X), shared.model.coef[0]
    weights, factors, counts = np.empty(n), np.empty(n), np.empty(draws.n_units, np.int32)
    model, gradient = with_coef(shared.model, np.empty((1, len(start)))), np.empty(len(start))
    for at in range(task * draws.per_task, min(len(fits.passes), (task + 1) * draws.per_task)):
        draw_weights(draws, at, counts, weights)
        for i in range(n):  # with their own weights, the rows' gradient is balanced
            put(factors, i, (element(weights, i) - _weight(all_rows.weights, i)) * element(shared.residuals, i))
        _weighted_sum(design, factors, gradient)
        for j in range(len(start)):
            model.coef[0, j] = start[j]
            for k in range(len(shared.inverse) if j < len(shared.inverse) else 0):
                model.coef[0, j] -= shared.inverse[j, k] * gradient[k]
        fit_one(design, Targets(all_rows.codes, weights, all_rows.offset), model, settings, fits, at)
