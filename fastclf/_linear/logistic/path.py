"""`logistic_path`."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.estimator import all_or_nothing
from fastclf._core.parameters import check_integer, check_list, check_number
from fastclf._core.printing import Table
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._linear.inference.coefficient_table import INTERCEPT
from fastclf._linear.inference.results import flat
from fastclf.kernels._runtime.compile import Array

from .estimator import LogisticRegression
from .penalty_options import MAX_PENALTIES
from .training import Batch

# How far a count of penalties reaches below the first. With more terms than rows, weaker ones only overfit.
TALL_RANGE, WIDE_RANGE = 1e4, 1e2
MIN_RATIO = 1e-3  # a ridge keeps every term, so its path starts where this share of L1 would keep one
JUST_INSIDE = 1 + 1e-6  # at the limit itself, rounding would decide whether the first term is kept
TERMS_SHOWN = 5  # in a line of the printed table
SET_BY_THE_PATH = ("C", "firth", "warm_start")


class _PathFields(NamedTuple):
    Cs: Array
    coef: Array
    intercept: Array
    terms: list[str]
    classes: Array


class LogisticPath(_PathFields):
    """What `logistic_path` returns. `coef * penalty_scale` is in the units on which the penalty acted."""

    penalty_scale: Any = np.ones(1)

    def to_dict(self) -> dict[str, list[Any]]:
        """A row for each C, output and term, as any data frame's constructor takes them."""
        theta = np.concatenate([self.intercept[..., None], self.coef], axis=2)
        labels = self.classes[-self.coef.shape[1] :]
        grid = np.meshgrid(self.Cs, labels, np.array([INTERCEPT, *self.terms], object), indexing="ij")
        return flat(**dict(zip(("C", "class", "term"), grid, strict=True)), coef=theta)

    def _table(self) -> Table:
        is_kept = self.coef.any(axis=1)
        has_entered = np.logical_or.accumulate(is_kept)
        enters = np.diff(has_entered, axis=0, prepend=False)
        new_terms = [[self.terms[j] for j in np.flatnonzero(row)] for row in enters]
        shown = [
            ", ".join(terms if len(terms) <= TERMS_SHOWN else [*terms[:TERMS_SHOWN], "..."])
            for terms in new_terms
        ]
        columns = {"C": self.Cs.tolist(), "terms kept": is_kept.sum(axis=1).tolist(), "new terms": shown}
        about = f"class {self.classes.tolist()[1]!r}" if len(self.classes) == 2 else "all classes"
        return Table(
            columns, heading=[f"Logistic path for {about}"], notes=["to_dict() has every coefficient."]
        )

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def logistic_path(
    X: Any,
    y: Any,
    Cs: Any = 100,
    *,
    l1_ratio: float = 1,
    sample_weight: Any = None,
    offset: Any = None,
    **params: Any,
) -> LogisticPath:
    """Fit logistic regression under a sequence of penalties, each fit starting from the last.

    The fits are those that `LogisticRegression` gives one by one, in a fraction of the time.

    Parameters
    ----------
    X, y, sample_weight, offset
        As for `LogisticRegression.fit`.
    Cs : int or sequence of float, default=100
        The values of C, or how many to space evenly in the logarithm. Those start at the strongest penalty
        that keeps a term, and end at one 10,000 times weaker; or 100 times, with more terms than rows.
    l1_ratio : float, default=1
        The share of L1 in the penalty.
    **params
        Other parameters of `LogisticRegression`, such as `standardize` or `class_weight`.

    Returns
    -------
    path
        A named tuple of `Cs`, `coef` (Cs, outputs, terms), `intercept` (Cs, outputs), `terms` and `classes`.
        Two classes have one output, and more have one each. `fastclf.plot.path` draws it.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclf import logistic_path
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 500))
    >>> path = logistic_path(X, 3 * X[:, 7] + rng.logistic(size=100) > 0, 20)
    >>> path.coef.shape
    (20, 1, 500)
    >>> [path.terms[j] for j in np.flatnonzero(path.coef[1, 0])]
    ['x7']
    """
    if given := [name for name in SET_BY_THE_PATH if name in params]:
        raise TypeError(f"logistic_path takes its penalties from Cs and l1_ratio, so leave out {given[0]}.")
    if isinstance(Cs, numbers.Integral):
        Cs = check_integer("Cs", Cs, high=MAX_PENALTIES)
    else:
        Cs = np.array([check_number("Cs", C, 0, ends="()") for C in check_list("Cs", Cs)])
    model = _PathModel(l1_ratio=check_number("l1_ratio", l1_ratio, 0, 1, ends="[]"), **params)
    model.Cs = Cs
    return model.follow(X, y, sample_weight, offset)


class _PathModel(LogisticRegression):
    """Reads the rows as a fit does."""

    Cs: int | Array

    @all_or_nothing
    @on_complete_rows
    def follow(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> LogisticPath:
        penalty = self._penalty()
        if not penalty.shrinks:
            raise ValueError("logistic_path needs a penalty. For a fit without one, use LogisticRegression.")
        training = self._learn_rows(Batch(X, y, sample_weight, offset), penalised=True)
        problem, Cs = self._problem(training, penalised=True, with_hessian=False), self.Cs
        if isinstance(Cs, int):
            first = JUST_INSIDE * problem.l1_min_C(max(penalty.l1_ratio, MIN_RATIO))
            Cs = first * np.geomspace(1, WIDE_RANGE if training.n_terms > training.n_rows else TALL_RANGE, Cs)
        order, outputs = np.argsort(Cs, kind="stable"), 1 if len(self.classes_) == 2 else len(self.classes_)
        coef, intercept = np.empty((len(Cs), outputs, training.n_terms)), np.empty((len(Cs), outputs))
        solutions = problem.path([penalty._replace(C=float(C)) for C in Cs[order]])
        for place, solution in zip(order, solutions, strict=True):
            if not solution.result.converged:
                self._warn_unconverged(solution)
            theta = self._design.original_units(solution.coefficients)
            coef[place], intercept[place] = theta[:, 1:], theta[:, 0]
        path = LogisticPath(Cs, coef, intercept, self._design.terms, self.classes_)
        path.penalty_scale = self._design.penalty_scale
        return path
