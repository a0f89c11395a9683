"""Many small fits at once: by group, by candidate column, and by resample.

Each task takes whole fits, one after another, through the compiled Newton loop. So no sum depends on the
threads. A fit that meets any difficulty is only marked, and left to the estimators' own solver.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.members import Members
from .._runtime.compile import Array, by_type, chosen_by_types, kernel, routine
from .._runtime.ranks import select_rank
from .._runtime.simd import (
    CACHE_LINE,
    convert,
    element,
    fma,
    item_bytes,
    largest,
    load,
    load_first,
    maximum,
    prefetch,
    put,
    select,
    splat,
    store,
    total,
)
from .factors import cholesky
from .gram import LANES, PANEL_ROWS
from .newton import GAVE_UP, Limits, Workspace, fill, minimise, new_workspace, sum_all_rows
from .passes.by_column import ByColumn, add_rows, by_column, clear_padding, new_panels, place
from .passes.dense import Panel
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

    Z: Array  # as `ByColumn` holds it
    centre: Array
    model: Any
    weights: Array  # (panels, PANEL_ROWS), as are the next two; 0 past the last row
    residuals: Array  # the derivative of each row's loss in its score
    curvatures: Array  # its second derivative
    inverse: Array  # of the Hessian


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
def _weighted_sum(design: ByColumn, factors: Array, sums: Array) -> None:
    """sums = Z' factors. `factors` is (panels, PANEL_ROWS), and finite past the last row."""
    fill(sums, 0.0)
    for at in range(len(factors)):
        add_rows(design, Panel(at * PANEL_ROWS, PANEL_ROWS, design.weighted), factors[at], sums)


@routine
def _own_ridge(design: ByColumn, weights: Array, settings: Settings, mass: float, ridge: Array) -> None:
    """It holds at 0 an indicator that no row has, and the constant if there is no intercept."""
    Z, n = design.Z, design.n
    ridge[0] = 0.0 if settings.has_intercept else HELD
    for j in range(1, len(ridge)):
        ridge[j] = settings.ridge[j]
        if settings.is_indicator[j]:
            row = 0
            while (
                row < n
                and (element(Z, place(design, row, j)) + design.centre[j]) * _weight(weights, row) == 0
            ):
                row += 1
            if row == n:
                ridge[j] = HELD
        elif settings.standardizes:
            mean = squares = 0.0
            for row in range(n):
                mean += _weight(weights, row) * element(Z, place(design, row, j))
            for row in range(n):
                squares += _weight(weights, row) * (element(Z, place(design, row, j)) - mean / mass) ** 2
            ridge[j] *= squares / mass if squares > 0 else 1.0


@routine
def _squared_scores(design: ByColumn, targets: Targets, model: Any, sandwich: int, out: Array) -> None:
    """The weights with which a pass at zero coefficients sums the meat of the sandwich."""
    for row in range(len(out)):
        score, weight = 0.0, _weight(targets.weights, row)
        for j in range(len(design.centre)):
            score += element(design.Z, place(design, row, j)) * model.coef[0, j]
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
def fit_one(design: ByColumn, targets: Targets, model: Any, settings: Settings, fits: Fits, at: int) -> None:
    """From `model.coef`, or from the intercept alone if that is NaN. It leaves the result there, too."""
    size, theta, centre = len(design.centre), model.coef[0], design.centre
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
    design: ByColumn,
    targets: Targets,
    model: Any,
    sandwich: int,
    ridge: Array,
    work: Workspace,
    fits: Fits,
    at: int,
) -> None:
    size, theta, centre = len(ridge), model.coef[0], design.centre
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


@kernel
def lay_out(X: Array, members: Array, has_intercept: bool, Z: Array, centre: Array) -> None:
    """These rows of X, about the medians of a few."""
    (n, d), sample = (len(members), X.shape[1]), np.empty(CENTRE_SAMPLE)
    design, count = ByColumn(Z, centre, n, Z, Z), min(n, CENTRE_SAMPLE)
    fill(centre, 0.0)
    for j in range(d if has_intercept and n else 0):
        for i in range(count):
            sample[i] = X[members[i * n // count], j]
        centre[1 + j] = select_rank(sample, count, count // 2)
    for i in range(n):
        if i + PREFETCHED_ROWS < n:
            ahead = element(members, i + PREFETCHED_ROWS) * d
            for j in range(0, d, CACHE_LINE // item_bytes(X)):
                prefetch(X, ahead + j)
            prefetch(X, ahead + d - 1)
        source, target = element(members, i) * d, place(design, i, 0)
        put(Z, target, 1.0)
        for j in range(d):
            put(Z, target + (1 + j) * PANEL_ROWS, element(X, source + j) - element(centre, 1 + j))
    clear_padding(design)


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
    size = link.coef.shape[1]
    model, centre = with_coef(link, np.empty((1, size))), np.empty(size)
    for group in range(edges[task], edges[task + 1]):
        if fits.passes[group] < 0:
            continue
        members = groups.order[groups.starts[group] : groups.starts[group + 1]]
        n = len(members)
        Z, labels = new_panels(n, size), np.empty(n, all_rows.codes.dtype)
        weights = np.empty(n if len(all_rows.weights) else 0)
        for i in range(n):
            put(labels, i, element(all_rows.codes, element(members, i)))
        for i in range(len(weights)):
            put(weights, i, element(all_rows.weights, element(members, i)))
        lay_out(X, members, settings.has_intercept, Z, centre)
        model.coef[0, 0] = math.nan
        fit_one(
            by_column(Z, centre, n), Targets(labels, weights, all_rows.offset), model, settings, fits, group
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
def _typical(column: Array, given: Array) -> float:
    """The median of the first three values that are present and have any weight."""
    a = b = c = 0.0
    count = row = 0
    while count < 3 and row < len(column):
        if _weight(given, row) > 0 and column[row] == column[row]:
            a, b, c, count = b, c, np.float64(column[row]), count + 1
        row += 1
    return max(min(a, b), min(max(a, b), c))


@routine
def _place_candidate(column: Array, given: Array, design: ByColumn, weights: Array) -> bool:
    """In the last column of Z. Returns whether any value is missing: such a row has no weight."""
    n, last, missing = design.n, len(design.centre) - 1, 0
    for first in range(0, n, PANEL_ROWS):
        target, centre = place(design, first, last), element(design.centre, last)
        for i in range(min(PANEL_ROWS, n - first)):
            value = element(column, first + i)
            missing += value != value
            put(design.Z, target + i, value - centre if value == value else 0.0)
    for i in range(n if missing else 0):
        put(weights, i, _weight(given, i) * (element(column, i) == element(column, i)))
    return missing > 0


@routine
def _step_in_candidate(
    design: ByColumn, shared: SharedFit, ridge: float, factors: Array, sums: Array, theta: Array
) -> None:
    """Newton's first step from the shared fit, unless it is so long that it needs a line search."""
    last = len(design.centre) - 1
    slopes = extents = splat(0.0, LANES)
    for i in range(0, factors.size, LANES):
        z = load(design.Z, place(design, i, last), LANES)
        store(factors, i, z * load(shared.curvatures, i, LANES) * load(shared.weights, i, LANES))
        slopes = fma(z * load(shared.residuals, i, LANES), load(shared.weights, i, LANES), slopes)
        extents = maximum(abs(z), extents)
    _weighted_sum(design, factors, sums)
    curvature, solved = sums[last] + ridge, design.weighted
    for j in range(last):
        value = 0.0
        for k in range(last):
            value += shared.inverse[j, k] * sums[k]
        put(solved, j, value)
        curvature -= value * sums[j]
    is_short = abs(total(slopes)) * largest(extents) < STEERED_REACH * curvature
    if is_short and curvature > MIN_STEERED_SHARE * sums[last]:
        theta[last] = -total(slopes) / curvature
        for j in range(last):
            theta[j] -= theta[last] * element(solved, j)


@kernel
def fit_candidates(
    task: int, candidates: Candidates, all_rows: Targets, shared: SharedFit, settings: Settings, fits: Fits
) -> None:
    """The last column of `shared` is spare. It is the fit without that, and `figures` holds its loss."""
    n, size, first = len(all_rows.codes), len(shared.centre), task * candidates.per_task
    design, given = by_column(new_panels(n, size), shared.centre.copy(), n), all_rows.weights
    for at in range(0, shared.Z.size, LANES):
        store(design.Z, at, load(shared.Z, at, LANES))
    weights, factors, sums = np.empty(n), np.empty(shared.weights.shape), np.empty(size)
    columns = np.empty((min(candidates.per_task, candidates.total - first), n), candidates.values.dtype)
    _copy_candidates(candidates, first, columns)
    model, one_step = (
        with_coef(shared.model, np.empty((1, size))),
        Limits(1, math.inf, math.inf, settings.limits.pivot),
    )
    by_score = Settings(settings.ridge, settings.is_indicator, False, settings.has_intercept, ROWS, one_step)
    without = Settings(
        settings.ridge.copy(), settings.is_indicator, False, settings.has_intercept, ROWS, settings.limits
    )
    without.ridge[-1] = HELD
    for c in range(first, first + len(columns)):
        design.centre[-1] = _typical(columns[c - first], given) if settings.has_intercept else 0.0
        has_missing = _place_candidate(columns[c - first], given, design, weights)
        targets = Targets(all_rows.codes, weights if has_missing else given, all_rows.offset)
        for j in range(size):
            model.coef[0, j] = shared.model.coef[0, j]
        if has_missing and candidates.test != WALD:  # the smaller model must be of the same rows
            fit_one(design, targets, model, without, fits, c)
            if fits.passes[c] < 0:
                continue
            fits.figures[c, 3] = fits.figures[c, 0]
        if not has_missing and candidates.test != SCORE:
            _step_in_candidate(design, shared, settings.ridge[-1], factors, sums, model.coef[0])
        fit_one(design, targets, model, by_score if candidates.test == SCORE else settings, fits, c)


@kernel
def fit_resamples(
    task: int, draws: Resampling, all_rows: Targets, shared: SharedFit, settings: Settings, fits: Fits
) -> None:
    """`shared` is the fit of all the rows."""
    n, size = len(all_rows.codes), len(shared.centre)
    design, model = by_column(shared.Z, shared.centre, n), with_coef(shared.model, np.empty((1, size)))
    weights, factors = np.zeros(shared.weights.size), np.empty(shared.weights.shape)
    counts, gradient = np.empty(draws.n_units, np.int32), np.empty(size)
    for at in range(task * draws.per_task, min(len(fits.passes), (task + 1) * draws.per_task)):
        draw_weights(draws, at, counts, weights[:n])
        for i in range(0, len(weights), LANES):  # with their own weights, the rows' gradient is balanced
            extra = load(weights, i, LANES) - load(shared.weights, i, LANES)
            store(factors, i, extra * load(shared.residuals, i, LANES))
        _weighted_sum(design, factors, gradient)
        for j in range(size):
            model.coef[0, j] = shared.model.coef[0, j]
            for k in range(size):
                model.coef[0, j] -= shared.inverse[j, k] * gradient[k]
        fit_one(design, Targets(all_rows.codes, weights[:n], all_rows.offset), model, settings, fits, at)
