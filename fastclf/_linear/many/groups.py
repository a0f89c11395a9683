"""`fit_groups`: one model for each group of rows, as one estimator."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._core.coded import AVERAGED
from fastclf._core.estimator import all_or_nothing
from fastclf._core.levels import level_key
from fastclf._core.matrices import Matrix, dense
from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_threshold
from fastclf._core.scores.predictions import accuracy, r_squared
from fastclf._core.state import State
from fastclf._core.targets import require_aligned
from fastclf._data.design.design import design_of
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.rows import Rows
from fastclf._data.input.groups import NO_GROUP, Groups, split_groups
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf._data.model import Classifier, Estimator, Regressor
from fastclf._linear.inference.coefficient_table import INTERCEPT
from fastclf._linear.least_squares.regression import LinearRegression
from fastclf._linear.logistic.estimator import LogisticRegression
from fastclf._linear.prediction import likeliest_of, probabilities_of
from fastclf.kernels._data.members import Members, members_of
from fastclf.kernels._linear import many as kernels
from fastclf.kernels._linear.passes.logistic import Targets
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import run_tasks, thread_count

from .outcomes import STATUSES, LongResult, Outcomes, absent_levels, chunks, long_columns, new_fits, progress
from .shared import TASK_WORK, Study, complete_study_rows, own_copy

MAX_GROUP_WORK = 2e9  # about 100 ms. A larger group is fitted alone, on all threads


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GroupSummary(LongResult):
    """`coef`, `std_err`, `z` and `p_value` are (groups, terms), or (groups, classes - 1, terms).

    For least squares `z` is the t statistic.
    """

    groups: Array
    terms: Array
    n: Array
    status: Array
    coef: Array
    std_err: Array
    z: Array
    p_value: Array
    _classes: Array | None  # those after the first, if there are several

    def to_dict(self) -> dict[str, list[Any]]:
        """A row for each group and term, as any data frame's constructor takes them."""
        shape = (len(self.groups), 1 if self._classes is None else len(self._classes), len(self.terms))
        group, n, status = (each[:, None, None] for each in (self.groups, self.n, self.status))
        figures = {name: getattr(self, name).reshape(shape) for name in ("coef", "std_err", "z", "p_value")}
        labels = {"group": group, "class": None if self._classes is None else self._classes[:, None]}
        return long_columns(shape, **labels, term=self.terms, **figures, n=n, status=status)


def _fit_compiled(study: Study, members: Members, span: slice, fits: kernels.Fits) -> None:
    starts, matrix, targets = members.starts[span.start : span.stop + 1], study.matrix, study.targets()
    own = kernels.Fits(*(part[span] for part in fits))
    work = np.diff(starts) * study.row_work
    own.passes[work > MAX_GROUP_WORK] = -1
    if (own.passes < 0).all():
        return
    groups = Members(members.order, starts)
    if not isinstance(matrix, np.ndarray):  # only these groups' rows are made dense
        rows = members.order[starts[0] : starts[-1]]
        matrix, groups = dense(matrix[rows]), Members(np.arange(len(rows)), starts - starts[0])
        targets = Targets(
            study.y[rows], targets.weights[rows if len(targets.weights) else slice(0)], targets.offset
        )
    marks = np.cumsum(work) // TASK_WORK
    edges = np.concatenate([[0], 1 + np.flatnonzero(np.diff(marks)), [len(work)]])
    args = (edges, groups, matrix, targets, study.link(), study.settings(), own)
    run_tasks(kernels.fit_groups, len(edges) - 1, args, work=work.sum() / 4, n_jobs=study.design.n_jobs)


def _fit_all(study: Study, members: Members) -> tuple[Outcomes, Array]:
    """Also the coefficients that predict, (groups, outputs, size). A group with no fit has NaN."""
    sizes, outputs = np.diff(members.starts), 1 if study.equations == 1 else study.equations + 1
    count, size = len(sizes), study.size
    require_memory(64 * count * outputs * size, f"{count:,} fits of {size:,} terms", "Use fewer of either.")
    outcomes, fits = Outcomes.empty(count, study.equations, size), new_fits(count, size)
    theta, is_compiled = np.full((count, outputs, size), np.nan), study.is_compiled
    threads = thread_count(study.design.n_jobs) if isinstance(study.matrix, np.ndarray) else 1
    with progress(count, "groups") as advance:
        for span in chunks(sizes * study.row_work, threads):
            if is_compiled:
                _fit_compiled(study, members, span, fits)
                advance(int((fits.passes[span] >= 0).sum()))
        if is_compiled:
            outcomes.take_compiled(study, fits, slice(None))
            theta[:, 0] = fits.coef
        for group in np.flatnonzero((fits.passes < 0) | (not is_compiled)).tolist():
            rows = members.order[members.starts[group] : members.starts[group + 1]]
            outcomes.n[group] = len(rows) if study.weights is None else study.weights[rows].sum()
            model = study.fit_alone(rows)
            outcomes.take_fitted(study, model, group, absent_levels(study, rows))
            theta[group] = np.nan if model is None else _for_all_classes(study, model)
            advance(1)
    return outcomes, theta


def _for_all_classes(study: Study, model: Any) -> Array:
    """A class that the group lacks gets a score of minus infinity."""
    own = np.atleast_2d(model._theta)
    if study.classes is None or len(study.classes) == 2:
        return own
    theta = np.zeros((len(study.classes), study.size))
    theta[:, 0] = -np.inf
    theta[np.searchsorted(study.classes, model.classes_)] = own if len(own) > 1 else np.vstack([0 * own, own])
    return theta


def _level_shares(rows: Rows, groups: Groups, weights: Array | None) -> list[Array]:
    """For each category: (groups, 1 + its terms), the share of each code. The first has no indicator."""
    if not rows.encoding.categories:
        return []
    shares, count = [], len(groups.labels)
    for codes, category in zip(rows.read().codes.T, rows.encoding.categories.values(), strict=True):
        slots = 1 + category.width
        masses = np.bincount(
            groups.codes.astype(np.int64) * slots + codes + 1, weights, count * slots
        ).reshape(count, slots)
        shares.append(masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300))
    return shares


class GroupedModel(Estimator):
    """What `fit_groups` returns. `parameters` are those of the model that each group gets."""

    _kind: ClassVar[type]
    _has_groups = True

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.parameters, self.by, self.threshold, self.n_jobs = parameters, by, threshold, n_jobs

    def __getattr__(self, name: str) -> Any:
        if name in ("missing", "unknown", "standardize", "min_level_count"):
            return getattr(self._unfitted(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _unfitted(self) -> Any:
        return self._kind(**{**(self.parameters or {}), "n_jobs": self.n_jobs})

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None) -> Self:
        """Fit each group afresh.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit_groups`.
        by : array or str, optional
            Each row's group, or the column that holds it. By default, the column that was fitted with.
        """
        model, by = own_copy(self._unfitted(), "fit_groups"), self.by if by is None else by
        if by is None:
            raise ValueError("Pass by=, with a column's name or a label for each row.")
        X, groups = split_groups(X, by, model.n_jobs)
        has_group = None if DesignOptions.of(model).missing != "drop" else groups.codes != NO_GROUP
        with complete_study_rows(
            model, X, y, has_group, sample_weight=sample_weight, by=groups.codes
        ) as given:
            groups = groups._replace(codes=given.alongside["by"])
            groups.require_labels(by)
            study, rows = Study.read(model, given.X, given.alongside["y"], given.alongside["sample_weight"])
        groups = groups.sorted(model.n_jobs)
        self._adopt_design(study.design)
        self._n_dropped, self._by_column = given.n_dropped, by if isinstance(by, str) else None
        if study.classes is not None:
            self.classes_ = study.classes
            if self.threshold is not None:
                check_threshold(self.threshold, len(study.classes))
        self._outcomes, self._theta = _fit_all(
            study, members_of(groups.codes, len(groups.labels), model.n_jobs)
        )
        self._shares = _level_shares(rows, groups, study.weights)
        self._adopt_groups(
            np.array(groups.labels, None if len(set(map(type, groups.labels))) == 1 else object)
        )
        self._outcomes.warn("groups")
        return self

    def _adopt_groups(self, labels: Array) -> None:
        self.groups_ = labels
        can_score = ~np.isnan(self._theta[:, 0, -1])
        self._position_of = {
            level_key(label): at for at, label in enumerate(labels.tolist()) if can_score[at]
        }

    def summary(self) -> GroupSummary:
        """The coefficients of every group, with their standard errors and tests.

        Returns
        -------
        summary
            `groups`, `n` and `status` have an entry for each group. `coef`, `std_err`, `z` and `p_value` are
            (groups, `terms`), intercept first. It prints its head, and `to_dict()` has every line.
        """
        design, outcomes = design_of(self), self._outcomes
        is_several = outcomes.coef.shape[1] > 1
        shown = (slice(None), slice(None) if is_several else 0, slice(int(not design.has_intercept), None))
        z, p_value = outcomes.tests()
        notes = [f"Dropped for a missing value: {self._n_dropped:,} rows."] * bool(self._n_dropped)
        if (outcomes.withheld & ~np.isnan(outcomes.std_err)).any():
            notes.append("No test where the penalty moved the estimate by over half its standard error.")
        return GroupSummary(
            groups=self.groups_,
            terms=np.array([INTERCEPT, *design.terms], object)[shown[2]],
            n=outcomes.n.astype(np.int64) if (outcomes.n % 1 == 0).all() else outcomes.n.copy(),
            status=outcomes.status_names,
            coef=outcomes.coef[shown].copy(),
            std_err=outcomes.std_err[shown].copy(),
            z=z[shown],
            p_value=p_value[shown],
            _classes=self.classes_[1:] if is_several else None,
            _heading=f"{self._unfitted()!r} in each of {len(self.groups_):,} groups",
            _notes=notes,
        )

    def _positions(self, X: Any, by: Any) -> tuple[Any, Array]:
        """The features, and each row's position among the groups: -1 if its group has no fit."""
        self._require_fitted()
        if by is None and self._by_column is None:
            raise ValueError(
                "The model was fitted with by= as an array, so pass by= with a label for each row."
            )
        by, design = self._by_column if by is None else by, self._design
        X, groups = split_groups(X, by, design.n_jobs, design.encoding)
        return X, np.array([*(self._position_of.get(key, -1) for key in groups.keys), -1])[groups.codes]

    def _unscorable_groups(self, X: Any) -> Array:
        return self._positions(X, None)[1] < 0

    def _matrix(self, encoded: Matrix, groups: Array, first_row: int) -> Array:
        """Dense rows of the design. A level that a row's group has not seen is a new level."""
        design, averaged = design_of(self), []
        for c, (j, category) in enumerate(design.encoding.categories.items()):
            codes, shares = encoded.codes[:, c], self._shares[c]
            is_new = (codes == AVERAGED) | (shares[groups, np.maximum(codes + 1, 0)] == 0)
            if design.is_encoding_alone:
                is_bad = is_new & (codes != AVERAGED) & (not category.accepts_unknown)
                averaged.append((np.flatnonzero(is_new), design.encoding.starts[j], shares[:, 1:]))
            else:  # the terms of a formula can be averaged only over the levels of all the rows
                is_whole: Any = (shares[:, int(not category.has_reference) :] > 0).all(axis=1)
                is_bad = is_new & ~((codes == AVERAGED) & is_whole[groups])
            if is_bad.any():
                hint = "Leave the row out, or fit with unknown='average' and no formula."
                problem, row = (
                    "Input X contains a level that its group has not seen",
                    first_row + int(is_bad.argmax()),
                )
                raise CellError(problem, row, design.encoding.labels[j], hint)
        matrix = dense(design.transform(encoded, first_row))
        for rows, start, shares in averaged:
            matrix[rows, start : start + shares.shape[1]] = shares[groups[rows]]
        return matrix

    def _scores(self, X: Any, by: Any) -> Array:
        X, groups = self._positions(X, by)
        rows, (_, outputs, size) = self._rows(X), self._theta.shape
        if (groups < 0).any():
            hint = "groups_ lists those that were seen, and summary().status those that have a fit."
            raise CellError("The model has no fit for the group", int(groups.argmin()), self._by_column, hint)
        scores = np.empty((len(rows), outputs))
        for start, stop in rows.spans(max(1, BLOCK_ELEMENTS // (8 * outputs * size))):
            own = groups[start:stop]
            matrix, theta = self._matrix(rows.read(start, stop), own, start), self._theta[own]
            scores[start:stop] = theta[:, :, 0] + np.einsum("ikj,ij->ik", theta[:, :, 1:], matrix)
        return scores

    def _export(self) -> dict[str, Any]:
        kept = {
            "groups": self.groups_,
            "by": self._by_column,
            "theta": self._theta,
            "outcomes": self._outcomes._asdict(),
        }
        return kept | {
            "shares": [{"values": each} for each in self._shares],
            "classes": vars(self).get("classes_"),
        }

    def _restore(self, state: State) -> None:
        labels, equations, size = state.array("groups", (None,)), 1, 1 + self._design.n_terms
        if isinstance(self, Classifier):
            self.classes_ = state.array("classes", (None,))
            equations = len(self.classes_) - 1
        count, floats = len(labels), functools.partial(State.array, finite=False)
        self._theta = floats(state, "theta", (count, equations + (equations > 1), size), np.float64)
        self._by_column = state.value("by", str) if state.has("by") else None
        saved, categories = state.groups("shares"), self._design.encoding.categories.values()
        state.require(len(saved) == len(categories), "has shares for other categories")
        self._shares = [
            each.array("values", (count, 1 + c.width), np.float64)
            for each, c in zip(saved, categories, strict=True)
        ]
        state, shape = state.group("outcomes"), (count, equations, size)
        status = state.array("status", (count,), np.int8)
        state.require(count and 0 <= status.min() <= status.max() < len(STATUSES), "has an unknown status")
        by_group = [floats(state, name, (count,), np.float64) for name in ("n", "df")]
        by_term = [floats(state, name, shape, np.float64) for name in ("coef", "std_err")]
        self._outcomes = Outcomes._make([status, *by_group, *by_term, state.array("withheld", shape, bool)])
        self._adopt_groups(labels)


class GroupedClassifier(GroupedModel, Classifier):
    """A logistic regression for each group, as `fit_groups` returns it. Its methods take X and `by`."""

    _kind = LogisticRegression

    def predict_proba(self, X: Any, *, by: Any = None) -> Array:
        """The probability of each class, (rows, classes), by the model of each row's group.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        by : array or str, optional
            Each row's group, or the column that holds it. By default, the column that was fitted with.
        """
        return probabilities_of(np.maximum(self._scores(X, by), -np.finfo(float).max / 2))

    def predict(self, X: Any, *, by: Any = None) -> Array:
        """The likeliest class; or the second, where its probability is above `threshold`.

        Parameters
        ----------
        X : array or data frame
        by : array or str, optional
            Each row's group, or the column that holds it. By default, the column that was fitted with.
        """
        if self.threshold is None:
            chosen = likeliest_of(self._scores(X, by))
        else:
            chosen = self.predict_proba(X, by=by)[:, 1] > check_threshold(self.threshold, len(self.classes_))
        return self.classes_.take(chosen)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None) -> float:
        """The share of rows whose label is predicted correctly.

        Parameters
        ----------
        X : array or data frame
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        by : array or str, optional
            Each row's group, or the column that holds it. By default, the column that was fitted with.
        """
        require_aligned(X, y=y, sample_weight=sample_weight, by=by)
        return accuracy(y, self.predict(X, by=by), sample_weight)


class GroupedRegressor(GroupedModel, Regressor):
    """A least-squares fit for each group, as `fit_groups` returns it. Its methods take X and `by`."""

    _kind = LinearRegression

    def predict(self, X: Any, *, by: Any = None) -> Array:
        """The fitted mean, by the model of each row's group.

        Parameters
        ----------
        X : array or data frame
        by : array or str, optional
            Each row's group, or the column that holds it. By default, the column that was fitted with.
        """
        return self._scores(X, by)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None) -> float:
        """The coefficient of determination R², over all the groups together.

        Parameters
        ----------
        X : array or data frame
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        by : array or str, optional
            Each row's group, or the column that holds it. By default, the column that was fitted with.
        """
        require_aligned(X, y=y, sample_weight=sample_weight, by=by)
        return r_squared(y, self.predict(X, by=by), sample_weight)


def grouped(model: Any, by: Any) -> GroupedModel:
    """Unfitted."""
    parameters = own_copy(model, "fit_groups").get_params()
    kind = GroupedClassifier if isinstance(model, LogisticRegression) else GroupedRegressor
    shared = {name: parameters.pop(name, None) for name in ("threshold", "n_jobs")}
    defaults = type(model)().get_params()
    changed = {name: value for name, value in parameters.items() if repr(value) != repr(defaults[name])}
    return kind(changed, by=by if isinstance(by, str) else None, **shared)


def fit_groups(model: Any, X: Any, y: Any, *, by: Any, sample_weight: Any = None) -> Any:
    """Fit a model to each group of rows. The result is one estimator, which can be saved and scored.

    Parameters
    ----------
    model : LogisticRegression or LinearRegression
        It is not changed. Levels, knots and imputed values are learned once, from all the rows.
    X, y, sample_weight
        As for the model's `fit`. Least squares takes one output.
    by : array or str
        Each row's group; or the column of X that holds it, which is then remembered, and is no feature.

    Returns
    -------
    estimator
        With `groups_`, sorted, `summary()`, `predict` and, for classes, `predict_proba`. A group that cannot
        be fitted never ends the rest: the summary's `status` says why, and one warning counts them.

    Examples
    --------
    >>> import fastclf
    >>> sales = {"store": ["a"] * 3 + ["b"] * 3, "price": [1, 2, 3, 1, 2, 3]}
    >>> model = fastclf.fit_groups(fastclf.LinearRegression(), sales, [9, 8, 5, 7, 4, 0], by="store")
    >>> model.summary().coef.round(1)
    array([[11.3, -2. ],
           [10.7, -3.5]])
    >>> model.predict({"store": ["b"], "price": [2]}).round(2)
    array([3.67])
    """
    return grouped(model, by).fit(X, y, sample_weight, by=by)
