"""`bootstrap`: a model fitted again to many resamples of its rows."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_integer, check_number
from fastclf._core.printing import format_number
from fastclf._core.targets import require_aligned
from fastclf._data.input.groups import split_groups
from fastclf._linear.inference.coefficient_table import INTERCEPT
from fastclf.kernels._linear import many as kernels
from fastclf.kernels._linear.resamples import Judged, Resampling, draw_weights, judge_resamples
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import run_tasks, thread_count

from .outcomes import LongResult, Outcomes, absent_levels, chunks, long_columns, new_fits, progress
from .shared import TASK_WORK, Study, complete_study_rows, own_copy

_NO_UNITS = np.empty(0, np.int32)
DRAW_DECREMENT = 1e-5  # the step from there leaves an error of its square, and a draw needs no Hessian


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Bootstrap(LongResult):
    """`draws` is (resamples, terms), or (resamples, classes - 1, terms). `coef` is of all the rows."""

    terms: Array
    coef: Array
    draws: Array
    status: Array
    std_err: Array
    conf_int: Array
    level: float
    roc_auc: float
    brier: float
    _classes: Array | None

    def to_dict(self) -> dict[str, list[Any]]:
        """A row for each term, as any data frame's constructor takes them."""
        labels = {"class": None if self._classes is None else self._classes[:, None], "term": self.terms}
        limits = {"conf_low": self.conf_int[..., 0], "conf_high": self.conf_int[..., 1]}
        return long_columns(self.coef.shape, **labels, coef=self.coef, std_err=self.std_err, **limits)


def _resampling(study: Study, clusters: Any, seeds: Array) -> Resampling:
    """A weight that counts rows gives a row so many tickets. Any other goes with its row."""
    n, weights = len(study.y), np.empty(0) if study.weights is None else study.weights
    per_task = max(1, int(TASK_WORK / (n * study.row_work)))
    if clusters is not None:
        if np.isscalar(clusters):
            raise ValueError(
                f"clusters takes a label for each row, not {clusters!r}. Pass the column itself."
            )
        groups = split_groups(np.empty((n, 0)), clusters, n_jobs=1)[1]
        groups.require_labels("clusters")
        codes = groups.sorted(n_jobs=1).codes
        if (count := int(codes.max()) + 1) < 2:
            raise ValueError("clusters has only one cluster, but resampling needs at least two.")
        return Resampling(seeds, count, count, _NO_UNITS, codes, weights, per_task)
    if study.weights is None:
        return Resampling(seeds, n, n, _NO_UNITS, _NO_UNITS, weights, per_task)
    is_sampled = study.model.covariance == "sampling"
    if not is_sampled and (weights % 1).any():
        raise ValueError(
            "Weights count rows, so to resample them they must be whole. Or use covariance='sampling'."
        )
    counts = weights > 0 if is_sampled else weights
    require_memory(4 * counts.sum(), f"Resampling {counts.sum():,.0f} rows", "Use smaller weights.")
    tickets = np.arange(n, dtype=np.int32).repeat(counts.astype(np.int64))
    return Resampling(seeds, len(tickets), n, tickets, _NO_UNITS, weights[: n * is_sampled], per_task)


def resample_weights(draws: Resampling, at: int, n: int) -> Array:
    weights = np.empty(n)
    draw_weights(draws, at, np.empty(draws.n_units, np.int32), weights)
    return weights


def _fit_all(study: Study, draws: Resampling, whole: Any) -> tuple[Outcomes, Array, Array]:
    """Also the coefficients that predict; and the side to which each separated coefficient diverges, or 0."""
    count, n, n_jobs = len(draws.seeds), len(study.y), study.design.n_jobs
    outcomes, fits = (
        Outcomes.empty(count, study.equations, study.size),
        new_fits(count, study.size, with_errors=False),
    )
    theta, sides = np.full((count, study.size), np.nan), np.zeros(outcomes.coef.shape)
    with progress(count, "resamples") as advance:
        if study.is_compiled and not (whole._record.separated.any() or whole._record.aliased.any()):
            settings, work = study.settings(), n * study.row_work
            start = study.shared_fit(whole._theta.ravel())
            settings = settings._replace(limits=settings.limits._replace(decrement=DRAW_DECREMENT))
            for span in chunks(np.full(count, work), thread_count(n_jobs)):
                own = kernels.Fits(*(part[span] for part in fits))
                args = (draws._replace(seeds=draws.seeds[span]), study.targets(), start, settings, own)
                tasks = -(-len(own.passes) // draws.per_task)
                run_tasks(kernels.fit_resamples, tasks, args, work=len(own.passes) * work / 4, n_jobs=n_jobs)
                advance(int((own.passes >= 0).sum()))
            theta[:] = fits.coef
            outcomes.coef[:, 0] = np.where((theta == 0) & np.append(False, study.is_indicator), np.nan, theta)
        else:
            fits.passes[:] = -1
        for at in np.flatnonzero(fits.passes < 0).tolist():
            weights = resample_weights(draws, at, n)
            model, outcomes.n[at], theta[at] = study.fit_alone(weights=weights), weights.sum(), np.nan
            outcomes.take_fitted(study, model, at, absent_levels(study, slice(None), weights))
            if model is not None and len(model._record.separated) == study.equations:
                record, coef = model._record, outcomes.coef[at]
                sides[at] = np.sign(np.nan_to_num(coef)) * record.separated
                coef[record.separated | record.aliased] = np.nan
                theta[at] = np.atleast_2d(model._theta)[0]
            advance(1)
    return outcomes, theta, sides


def _corrected_measures(study: Study, draws: Resampling, whole: Any, theta: Array) -> Array:
    """Harrell's: each measure on all the rows, less the mean of how much a resample flatters its own fit."""
    (Z, centre), n = study.laid_out(), len(study.y)
    is_fitted = ~np.isnan(theta[:, 0])
    theta, seeds = (
        np.vstack([whole._theta, theta[is_fitted]]),
        np.append(draws.seeds[:1], draws.seeds[is_fitted]),
    )
    coef, measures = theta.copy(), np.empty((len(theta), 2, 2))
    coef[:, 0] += np.einsum("ij,j", coef[:, 1:], centre[1:])
    by_class = np.flatnonzero(study.y == 0), np.flatnonzero(study.y)
    labels, weights = study.padded_targets().reshape(2, -1)
    judged = Judged(Z, centre, labels, weights, *by_class)
    args = (draws._replace(seeds=seeds), judged, coef, measures)
    work = len(coef) * n * study.row_work / 8
    run_tasks(judge_resamples, -(-len(coef) // draws.per_task), args, work=work, n_jobs=study.design.n_jobs)
    optimism = (measures[1:, 0] - measures[1:, 1]).mean(axis=0) if is_fitted.any() else math.nan
    return measures[0, 1] - optimism


def _spread(draws: Array, sides: Array, level: float) -> tuple[Array, Array]:
    """The deviations and the percentile intervals. For those, a draw that diverges counts as infinite."""
    far, tails = 1e300, [(1 - level) / 2, (1 + level) / 2]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of a term that no draw has
        std_err, limits = (
            np.nanstd(draws, 0, ddof=1),
            np.nanquantile(np.where(sides, far * sides, draws), tails, 0),
        )
    return std_err, np.moveaxis(np.where(abs(limits) > 1e250, np.copysign(np.inf, limits), limits), 0, -1)


def bootstrap(
    model: Any,
    X: Any,
    y: Any,
    *,
    n: int = 1000,
    clusters: Any = None,
    level: float = 0.95,
    random_state: Any = 0,
    sample_weight: Any = None,
) -> Bootstrap:
    """Fit a model to many resamples of the rows, for standard errors and intervals that assume little.

    Parameters
    ----------
    model : LogisticRegression or LinearRegression
        It is not changed. Levels, knots and imputed values are learned once, from all the rows.
    X, y, sample_weight
        As for the model's `fit`. Least squares takes one output.
    n : int, default=1000
        How many resamples.
    clusters : array of shape (rows,), optional
        Labels of groups of rows that are drawn together.
    level : float, default=0.95
        The confidence level of the intervals.
    random_state : int, NumPy generator or None, default=0

    Returns
    -------
    bootstrap
        `terms`, `coef`, `std_err` and the percentile `conf_int`, intercept first; and for each resample its
        `draws` and `status`. A term that a resample cannot estimate is NaN there. For two classes also
        `roc_auc` and `brier`, corrected for optimism as Harrell does.

    Examples
    --------
    >>> import numpy as np, fastclf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> result = fastclf.bootstrap(fastclf.LinearRegression(), X, 2 * X[:, 0] + rng.normal(size=500))
    >>> result.draws.shape, result.conf_int[1].round(1)
    ((1000, 2), array([1.9, 2.1]))
    """
    model, count, level = (
        own_copy(model, "bootstrap"),
        check_integer("n", n, 2),
        check_number("level", level, 0, 1, ends="()"),
    )
    require_aligned(X, y=y, clusters=clusters, sample_weight=sample_weight)
    with complete_study_rows(model, X, y, clusters=clusters, sample_weight=sample_weight) as given:
        study = Study.read(model, given.X, given.alongside["y"], given.alongside["sample_weight"])[0]
        require_memory(64 * count * study.equations * study.size, f"{count:,} resamples", "Ask for fewer.")
        seeds = np.random.default_rng(random_state).integers(0, 2**64, count, np.uint64)
        draws = _resampling(study, given.alongside["clusters"], seeds)
    if (whole := study.fit_alone()) is None or len(whole._record.separated) < study.equations:
        raise ValueError("A class of y has no weight. Leave its rows out.")
    outcomes, theta, sides = _fit_all(study, draws, whole)
    is_several = study.equations > 1
    shown = (..., slice(None) if is_several else 0, slice(int(not study.design.has_intercept), None))
    std_err, conf_int = _spread(outcomes.coef[shown], sides[shown], level)
    roc_auc, brier, notes = math.nan, math.nan, given.notes
    if study.classes is not None and not is_several:
        roc_auc, brier = _corrected_measures(study, draws, whole, theta).tolist()
        notes.append(
            f"Corrected for optimism: ROC AUC {format_number(roc_auc)}, Brier score {format_number(brier)}."
        )
    if sides.any():
        notes.append("A separated draw counts as infinite in the intervals, and is left out of std_err.")
    outcomes.warn("resamples")
    units = "rows" if clusters is None else "clusters"
    return Bootstrap(
        terms=np.array([INTERCEPT, *study.design.terms], object)[shown[2]],
        coef=whole.summary().coef,
        draws=outcomes.coef[shown],
        status=outcomes.status_names,
        std_err=std_err,
        conf_int=conf_int,
        level=level,
        roc_auc=roc_auc,
        brier=brier,
        _classes=study.classes[1:] if study.classes is not None and is_several else None,
        _heading=f"{count:,} resamples of the {units}, with {100 * level:g}% intervals",
        _notes=notes,
    )
