"""`screen_features`: each of many candidate columns, added alone to one model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, Place, as_floats, check_finite, is_sparse
from fastclf._core.matrices import dense
from fastclf._core.parameters import check_choice
from fastclf._core.targets import require_aligned
from fastclf._data.design.design import Design
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.scaling import Scaling
from fastclf._data.input.cells import Kind
from fastclf._data.input.frames import Frame
from fastclf._data.input.tables import open_table
from fastclf._linear.logistic.statistics import uncertainty_of
from fastclf._linear.term_options import TERM_PARAMETERS
from fastclf.kernels._linear import many as kernels
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import run_tasks, thread_count

from .outcomes import (
    CHUNK_WORK,
    COLLINEAR,
    LongResult,
    Outcomes,
    absent_levels,
    long_columns,
    new_fits,
    progress,
)
from .shared import TASK_WORK, Study, complete_study_rows, own_copy

TESTS = {"wald": kernels.WALD, "score": kernels.SCORE, "lr": kernels.RATIO}
BLOCK_BYTES = 32 << 20  # of the candidates that are copied at once
MIN_PER_TASK = 16  # candidates, that share one copy of the covariates


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Screening(LongResult):
    """An entry for each candidate. Several classes have a column for each after the first."""

    terms: Array
    n: Array
    status: Array
    coef: Array
    std_err: Array
    z: Array
    p_value: Array
    q_value: Array
    _classes: Array | None

    def to_dict(self) -> dict[str, list[Any]]:
        """A row for each candidate, as any data frame's constructor takes them."""
        shape = (len(self.terms), 1 if self._classes is None else len(self._classes))
        names = ("coef", "std_err", "z", "p_value", "q_value")
        figures = {name: getattr(self, name).reshape(shape) for name in names}
        labels = {"term": self.terms[:, None], "class": self._classes}
        return long_columns(shape, **labels, **figures, n=self.n[:, None], status=self.status[:, None])


def _q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's, over the tests that were made."""
    q, made = np.full(p_values.shape, np.nan), np.flatnonzero(~np.isnan(p_values))
    order = made[np.argsort(-p_values.flat[made], kind="stable")]
    q.flat[order] = np.minimum.accumulate(p_values.flat[order] * len(order) / np.arange(len(order), 0, -1))
    return q


class _CandidateTable:
    """Read a few columns at a time, so that the whole is never copied."""

    def __init__(self, candidates: Any) -> None:
        is_kept_as_given = isinstance(candidates, np.ndarray) or is_sparse(candidates)
        self._table = table = candidates if is_kept_as_given else open_table(candidates)
        if len(table.shape) != 2 or not table.shape[1]:
            raise ValueError(
                f"candidates must have a column for each candidate, but its shape is {table.shape}."
            )
        self.n_rows, self.count = table.shape
        self.names = (
            list(map(str, table.labels)) if isinstance(table, Frame) else [f"x{j}" for j in range(self.count)]
        )
        self._is_bytes = getattr(table, "dtype", None) in (np.int8, bool) and not np.ma.isMaskedArray(table)
        self.bytes_each = self.n_rows * (1 if self._is_bytes else 8)

    def block(self, span: slice, rows: Array | None) -> Array:
        """int8 or floats, in either order. NaN is a missing value."""
        table, place = self._table, Place("candidates", self.names[span])
        if isinstance(table, Frame):
            columns = [table.column(j) for j in range(self.count)[span]]
            for name, cells in zip(self.names[span], columns, strict=True):
                if cells.kind() in (Kind.TEXT, Kind.CATEGORICAL, Kind.LIST):
                    raise TypeError(
                        f"Candidates are numbers, but {name!r} is not. Give each level a column of 0 and 1."
                    )
            block = np.array([cells.numbers() for cells in columns], np.float64).T
        else:
            block = dense(table.tocsr()[:, span] if is_sparse(table) else table[:, span])
            block = (
                np.ma.filled(block.astype(np.float64), np.nan)
                if np.ma.isMaskedArray(block)
                else np.asarray(block)
            )
        if self._is_bytes:
            block = block.view(np.int8)
        else:
            is_by_column = block.dtype == np.float64 and block.flags.f_contiguous
            block = block if is_by_column else as_floats(block, place, np.float64)
            if (
                not max(np.fmax.reduce(block, None, initial=0), -np.fmin.reduce(block, None, initial=0))
                <= MAX_MAGNITUDE
            ):
                check_finite(np.ascontiguousarray(np.where(np.isnan(block), 0, block)), place)
        block = block if rows is None else block[rows]
        return block if block.flags.f_contiguous else np.ascontiguousarray(block)


def _check(model: Any, test: str) -> None:
    check_choice("test", test, tuple(TESTS))
    refused = [name for name in TERM_PARAMETERS if getattr(model, name, None)] + ["degree"] * (
        model.degree != 1
    )
    if refused:
        raise ValueError(f"screen_features takes no model with {refused[0]}. Leave it out.")


def _require_likelihood(study: Study, test: str) -> None:
    model = study.model
    for is_so, reason in (
        (not study.penalty.is_none, "a penalty or firth=True: fit with penalty=None"),
        (model.covariance != "hessian", f"covariance={model.covariance!r}"),
        (getattr(model, "class_weight", None) is not None, "class_weight"),
        (study.equations > 1, "more than two classes"),
    ):
        if is_so and test != "wald":
            raise ValueError(f"test={test!r} cannot be combined with {reason}. Or use test='wald'.")


def _with_spare_column(study: Study, is_kept: Array) -> Study:
    """With only these terms, and then a column for the candidate."""
    count, design = int(is_kept.sum()) + 1, study.design
    scaling = design.scaling and Scaling(np.zeros(count), np.ones(count))  # each fit finds its own
    matrix = np.zeros((len(study.y), count))
    matrix[:, :-1] = dense(study.matrix)[:, is_kept]
    design = Design(Encoding(count), design.options._replace(formula=None), scaling)
    return study._replace(
        design=design, matrix=matrix, is_indicator=np.append(study.is_indicator[is_kept], False)
    )


def _loss(study: Study, model: Any) -> float:
    return model._figures.rss[0] / 2 if study.classes is None else uncertainty_of(model).get().loss


class _Screen:
    def __init__(self, study: Study, test: str, count: int) -> None:
        if (base := study.fit_alone()) is None:
            raise ValueError("y has only one class with any weight.")
        is_kept = ~base._record.aliased[1:]
        self.study, self.test = _with_spare_column(study, is_kept), test
        self.outcomes, self.losses = Outcomes.empty(count, study.equations, 1), np.full((count, 2), np.nan)
        self.losses[:, 1] = _loss(study, base) if test != "wald" else np.nan
        self.is_compiled = self.study.is_compiled and not base._record.separated.any()
        if test == "score" and not self.is_compiled:
            raise ValueError(
                "test='score' needs a model of X that is not separated, and has few terms. Use 'lr'."
            )
        if self.is_compiled:
            self._start = self.study.shared_fit(base._theta.ravel()[np.append(True, is_kept)])

    def _fit_compiled(self, block: Array, span: slice) -> Array:
        """Returns the positions in the block of those that are left."""
        study, count = self.study, block.shape[1]
        fits, work = new_fits(count, 1), len(block) * study.row_work
        fits.figures[:, 3] = self.losses[span, 1]
        row_step, column_step = (1, len(block)) if block.flags.f_contiguous else (count, 1)
        per_task = max(MIN_PER_TASK, int(TASK_WORK / work))
        candidates = kernels.Candidates(
            block.ravel("K"), row_step, column_step, count, per_task, TESTS[self.test]
        )
        args = (candidates, study.targets(), self._start, study.settings(), fits)
        run_tasks(
            kernels.fit_candidates,
            -(-count // per_task),
            args,
            work=count * work / 4,
            n_jobs=study.design.n_jobs,
        )
        self.outcomes.take_compiled(study, fits, span)
        self.losses[span] = fits.figures[:, [0, 3]]
        if self.test == "score" and study.classes is None:  # with the noise of the smaller model
            with np.errstate(divide="ignore", invalid="ignore"):
                self.outcomes.std_err[span, 0, 0] = np.sqrt(
                    fits.variance[:, 0] * 2 * fits.figures[:, 3] / fits.figures[:, 2]
                )
        return np.flatnonzero(fits.passes < 0)

    def _fit_alone(self, column: Array, at: int) -> None:
        study, rows, outcomes = self.study, np.flatnonzero(column == column), self.outcomes
        matrix = study.matrix.copy()
        matrix[rows, -1] = column[rows]
        outcomes.n[at] = len(rows) if study.weights is None else study.weights[rows].sum()
        model = study._replace(matrix=matrix).fit_alone(rows)
        outcomes.take_fitted(study, model, at, absent_levels(study, rows))
        self.losses[at, 0] = np.nan
        if model is None or model._record.aliased[-1] or self.test == "score":
            outcomes.coef[at] = outcomes.std_err[at] = np.nan
            outcomes.status[at] = outcomes.status[at] or COLLINEAR
        elif self.test == "lr":
            smaller = study.fit_alone(rows) if len(rows) < len(column) else None
            self.losses[at] = (
                _loss(study, model),
                self.losses[at, 1] if smaller is None else _loss(study, smaller),
            )

    def fit(self, block: Array, span: slice, advance: Callable[[int], None]) -> None:
        left = self._fit_compiled(block, span) if self.is_compiled else np.arange(block.shape[1])
        advance(block.shape[1] - len(left))
        for j in left.tolist():
            self._fit_alone(block[:, j], span.start + j)
            advance(1)

    def tests(self) -> tuple[Array, Array]:
        from scipy.special import ndtr

        if self.test == "wald":
            return self.outcomes.tests()
        coef, (larger, smaller) = self.outcomes.coef, self.losses.T
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = (
                2 * (smaller - larger)
                if self.study.classes is not None
                else self.outcomes.n * np.log(smaller / larger)
            )
            z = (
                coef / self.outcomes.std_err
                if self.test == "score"
                else np.sign(coef) * np.sqrt(np.maximum(ratio, 0))[:, None, None]
            )
        return z, 2 * ndtr(-abs(z))


def screen_features(
    model: Any, X: Any, y: Any, candidates: Any, *, test: str = "wald", sample_weight: Any = None
) -> Screening:
    """Test each of many candidate columns, added alone to a model of X.

    Parameters
    ----------
    model : LogisticRegression or LinearRegression
        It is not changed. For classical tests, give `LogisticRegression` ``penalty=None``.
    X : array or data frame, or None
        The covariates that every fit has.
    y, sample_weight
        As for the model's `fit`.
    candidates : array, sparse matrix or data frame of numbers, of shape (rows, candidates)
        It may be int8 or memory-mapped, and is never copied whole. A row with a missing value is left out of
        that candidate's fit.
    test : {"wald", "score", "lr"}, default="wald"
        The score test fits no candidate, and its `coef` is one Newton step from 0. For the likelihood-ratio
        test, `z` is the signed root of the statistic.

    Returns
    -------
    screening
        For each candidate: `terms`, `n`, `status`, `coef`, `std_err`, `z`, `p_value`, and Benjamini and
        Hochberg's `q_value`. It prints its head, and `to_dict()` has every line.

    Examples
    --------
    >>> import numpy as np, fastclf
    >>> rng = np.random.default_rng(0)
    >>> markers = rng.integers(0, 3, (2000, 500), np.int8)
    >>> ill = markers[:, 7] + rng.logistic(size=2000) > 1
    >>> found = fastclf.screen_features(fastclf.LogisticRegression(penalty=None), None, ill, markers)
    >>> found.terms[found.q_value < 0.01].tolist()
    ['x7']
    """
    model, table = own_copy(model, "screen_features"), _CandidateTable(candidates)
    _check(model, test)
    require_aligned(X, y=y, candidates=candidates, sample_weight=sample_weight)
    if X is None:
        X = np.zeros((table.n_rows, 1))
        model.set_params(formula="1")
    with complete_study_rows(model, X, y, sample_weight=sample_weight) as given:
        study = Study.read(model, given.X, given.alongside["y"], given.alongside["sample_weight"])[0]
    if table.n_rows != len(study.y) + given.n_dropped:
        raise ValueError(f"X has {len(study.y) + given.n_dropped} rows, but candidates has {table.n_rows}.")
    _require_likelihood(study, test)
    screen, threads = _Screen(study, test, table.count), thread_count(model.n_jobs)
    by_time = CHUNK_WORK * threads / (len(study.y) * screen.study.row_work)
    width = max(MIN_PER_TASK * threads, int(min(by_time, BLOCK_BYTES / table.bytes_each)))
    with progress(table.count, "candidates") as advance:
        for start in range(0, table.count, width):
            span = slice(start, min(table.count, start + width))
            screen.fit(table.block(span, given.positions), span, advance)
    outcomes, (z, p_value), is_several = screen.outcomes, screen.tests(), study.equations > 1
    figures = {
        "coef": outcomes.coef,
        "std_err": outcomes.std_err,
        "z": z,
        "p_value": p_value,
        "q_value": _q_values(p_value),
    }
    outcomes.warn("candidates")
    return Screening(
        terms=np.array(table.names, object),
        n=outcomes.n.astype(np.int64) if (outcomes.n % 1 == 0).all() else outcomes.n,
        status=outcomes.status_names,
        **{name: values[:, slice(None) if is_several else 0, 0] for name, values in figures.items()},
        _classes=study.classes[1:] if study.classes is not None and is_several else None,
        _heading=f"{table.count:,} candidates, each added alone; {study.penalty}, test={test!r}",
        _notes=given.notes,
    )
