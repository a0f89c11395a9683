"""The results of many fits, whichever solver made each; and what the user is told as they run."""

import collections
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.errors import CollinearityWarning, ConvergenceWarning, SeparationWarning, warn
from fastclf._core.matrices import transposed_product
from fastclf._core.printing import Table, format_number
from fastclf._linear.inference.coefficient_table import format_count
from fastclf._linear.inference.estimates import deviations, is_shifted
from fastclf._linear.inference.results import FORMATS
from fastclf.kernels._linear.many import Fits
from fastclf.kernels._runtime.compile import Array

from .shared import Study

STATUSES = ("ok", "separated", "collinear", "too small", "one class", "lacks a class", "not converged")
OK, SEPARATED, COLLINEAR, TOO_SMALL, ONE_CLASS, LACKS_A_CLASS, NOT_CONVERGED = range(len(STATUSES))
ROWS_SHOWN = 20
CHUNK_WORK = 5e9  # about a quarter of a second
QUIET_SECONDS = 1.0  # a shorter run shows no progress


def new_fits(count: int, kept: int, *, with_errors: bool = True) -> Fits:
    coef, variance, shift = (
        np.zeros((count, width)) for width in (kept, kept * with_errors, kept * with_errors)
    )
    return Fits(np.zeros(count, np.int64), np.zeros((count, 5)), coef, variance, shift)


class Outcomes(NamedTuple):
    """For each fit. The last three are (fits, equations, kept), of the last coefficients."""

    status: Array
    n: Array
    df: Array  # of the t distribution, or infinite
    coef: Array
    std_err: Array
    withheld: Array  # where the penalty leaves no test

    @classmethod
    def empty(cls, count: int, equations: int, kept: int) -> Self:
        coef, std_err = np.full((2, count, equations, kept), np.nan)
        return cls(np.zeros(count, np.int8), np.zeros(count), np.full(count, np.inf), coef, std_err, coef > 0)

    def take_compiled(self, study: Study, fits: Fits, at: slice) -> None:
        """Where the loop gave up, the figures mean nothing."""
        (loss, rows, mass, _, parameters), kind = fits.figures.T, study.model.covariance
        self.n[at] = n = rows if kind == "sampling" else mass
        self.coef[at, 0] = fits.coef
        if not fits.variance.shape[1]:
            return
        with np.errstate(divide="ignore", invalid="ignore"):
            left = np.where(n > parameters, n - parameters, np.nan)
            factor = {"HC1": n / left, "sampling": n / (n - 1)}.get(kind, np.ones(len(n)))
            if study.classes is None:
                self.df[at], factor = left, 2 * loss / left if kind == "hessian" else factor + 0 * left
            self.std_err[at, 0] = std_err = deviations(fits.variance * factor[:, None])
        self.withheld[at, 0] = is_shifted(fits.shift, std_err)
        is_absent = fits.variance == 0
        self.coef[at, 0][is_absent] = self.std_err[at, 0][is_absent] = np.nan

    def take_fitted(self, study: Study, model: Any, at: int, is_absent: Array) -> None:
        """From `Study.fit_alone`. `is_absent` marks the terms that are levels which its rows lack."""
        kept = self.coef.shape[2]
        self.coef[at] = self.std_err[at] = np.nan
        if model is None:
            self.status[at] = ONE_CLASS if self.n[at] and study.classes is not None else TOO_SMALL
            return
        record, summary, has_intercept = model._record, model.summary(), study.design.has_intercept
        self.n[at], self.status[at] = record.n, _status(study, model, is_absent)
        rows: Any = slice(None)
        if study.classes is None:
            self.df[at] = model._df
        elif model.classes_[0] != study.classes[0]:  # nothing can be set against the first class
            return
        else:
            rows = np.searchsorted(study.classes, model.classes_[1:]) - 1
        for mine, theirs in (self.coef, summary.coef), (self.std_err, summary.std_err):
            whole = np.pad(np.atleast_2d(theirs), ((0, 0), (int(not has_intercept), 0)))
            mine[at, rows] = np.where(_is_unknown(study, model, is_absent), np.nan, whole)[:, -kept:]
        untested = np.atleast_2d(np.isnan(summary.p_value))
        self.withheld[at, rows] = np.pad(untested, ((0, 0), (int(not has_intercept), 0)))[:, -kept:]

    def tests(self) -> tuple[Array, Array]:
        """The statistics and their two-sided p-values."""
        from scipy.special import ndtr, stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.where(self.withheld, np.nan, self.coef / self.std_err)
        return z, 2 * (ndtr(-abs(z)) if np.isinf(self.df).all() else stdtr(self.df[:, None, None], -abs(z)))

    @property
    def status_names(self) -> Array:
        return np.array(STATUSES, object)[self.status]

    def warn(self, what: str) -> None:
        """One warning, of the kind that most of the troubled fits would have given."""
        counts = collections.Counter(self.status[self.status != OK].tolist()).most_common()
        if counts:
            kinds = {
                SEPARATED: SeparationWarning,
                COLLINEAR: CollinearityWarning,
                NOT_CONVERGED: ConvergenceWarning,
            }
            listed = ", ".join(f"{count:,} {STATUSES[status]}" for status, count in counts)
            message = (
                f"Of {len(self.status):,} {what}, some have no complete fit: {listed}. status says which."
            )
            warn(kinds.get(counts[0][0], UserWarning), message)


def _status(study: Study, model: Any, is_absent: Array) -> int:
    record, needed = model._record, study.design.has_intercept + np.count_nonzero(~is_absent)
    if not study.penalty.shrinks and record.n < needed + (study.classes is None):
        return TOO_SMALL
    if record.separated.any():
        return SEPARATED
    if (record.aliased[1:] & ~is_absent).any():
        return COLLINEAR
    if study.classes is not None and len(model.classes_) < len(study.classes):
        return LACKS_A_CLASS
    return OK if record.converged else NOT_CONVERGED


def _is_unknown(study: Study, model: Any, is_absent: Array) -> Array:
    """Levels that the rows lack. And without a reference, the rest would be set against another level."""
    is_unknown = np.append(False, is_absent)
    if (model._record.aliased[1:] & study.is_indicator & ~is_absent).any():
        with contextlib.suppress(ValueError):  # it has no statistics
            direction = model._estimates("").null_direction
            is_unknown |= False if direction is None else direction != 0
    return is_unknown


def absent_levels(study: Study, rows: Array | slice, weights: Array | None = None) -> Array:

    matrix = study.matrix[rows]
    if not study.is_indicator.any():
        return study.is_indicator
    weights = study.weights[rows] if weights is None and study.weights is not None else weights
    totals = transposed_product(matrix, (np.ones(matrix.shape[0]) if weights is None else weights)[:, None])
    return study.is_indicator & (totals[:, 0] == 0)


@contextlib.contextmanager
def progress(total: int, what: str) -> Iterator[Callable[[int], None]]:
    """A function to call with each count of finished fits. On a terminal, a long run shows them."""
    done, shown_at, is_shown = 0, time.monotonic() + QUIET_SECONDS, False

    def advance(count: int) -> None:
        nonlocal done, shown_at, is_shown
        done += count
        if time.monotonic() > shown_at and sys.stderr is not None and sys.stderr.isatty():
            print(f"\rfastclf: {done:,} of {total:,} {what}", end="", file=sys.stderr, flush=True)
            shown_at, is_shown = time.monotonic() + QUIET_SECONDS / 5, True

    try:
        yield advance
    finally:
        if is_shown:
            print(f"\rfastclf: {done:,} of {total:,} {what}", file=sys.stderr)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LongResult:
    """It prints the head of its table."""

    _heading: str
    _notes: list[str]

    def to_dict(self) -> dict[str, list[Any]]:
        raise NotImplementedError

    def _table(self) -> Table:
        columns = self.to_dict()
        numeric = {name for name, values in columns.items() if values and isinstance(values[0], float)}
        formats = {name: FORMATS.get(name, format_number) for name in numeric - {"group", "class", "n"}}
        formats |= {"q_value": FORMATS["p_value"], "n": format_count}
        return Table(
            columns, formats=formats, heading=[self._heading], notes=self._notes, max_rows=ROWS_SHOWN
        )

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def long_columns(shape: tuple[int, ...], **arrays: Any) -> dict[str, list[Any]]:
    """Each array broadcast to the shape, as a column. None is left out."""
    return {name: np.broadcast_to(a, shape).ravel().tolist() for name, a in arrays.items() if a is not None}


def chunks(work: Array, threads: int) -> Iterator[slice]:
    """Runs of fits, between which Python can show progress. Each keeps all threads busy for a while."""
    marks = np.cumsum(work) // (CHUNK_WORK * threads)
    edges = [0, *(1 + np.flatnonzero(np.diff(marks))).tolist(), len(work)]
    return map(slice, edges, edges[1:])
