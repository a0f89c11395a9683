"""Least squares with a penalty on the squared coefficients, for numbers and for classes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import is_sparse
from fastclf._core.estimator import all_or_nothing
from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_choice, check_number
from fastclf._core.state import State
from fastclf._core.targets import as_labels, as_numbers, as_weights, class_factors, encode_labels
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.design.design import Design
from fastclf._data.design.rows import Rows
from fastclf._data.model import Classifier, Regressor
from fastclf.kernels._runtime.compile import Array

from .fitting import LeastSquaresModel

SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def as_alphas(name: str, value: Any, ends: str = "[)") -> Array:
    values = np.ravel(np.asarray(value, object)).tolist()
    if not values:
        raise ValueError(f"The {name!r} parameter is empty.")
    return np.array([check_number(name, alpha, 0, ends=ends) for alpha in values])


class _RidgeModel(LeastSquaresModel):
    alpha: Any
    solver: str
    n_iter_ = 1  # scikit-learn expects it beside `max_iter`

    def _fit_ridge(self, design: Design, rows: Rows, Y: Array, weights: Array | None) -> Array:
        check_choice("solver", self.solver, SOLVERS)
        alphas = as_alphas("alpha", self.alpha)
        if len(alphas) not in (1, Y.shape[1]):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {Y.shape[1]} != {len(alphas)}."
            )
        problem = self._pose(design, rows, Y, weights, penalised=bool(alphas.any()))
        return self._solve(problem, np.broadcast_to(alphas, Y.shape[1])).theta


class Ridge(_RidgeModel, Regressor):
    """Minimises the weighted sum of squared residuals plus `alpha` times that of the coefficients.

    Parameters
    ----------
    alpha : float, or one for each output
        0 is ordinary least squares. The intercept is never penalised.
    fit_intercept : bool
    degree : int
        Fit all products of up to this many columns.
    formula : str, optional
        The terms, in R's notation, such as ``"age + sex * smoker + spline(bmi, 4)"``.
    standardize : bool
        Let the penalty act on standardized columns. `coef_` stays in the units of X.
    missing, unknown, min_level_count
        As for `LinearRegression`.
    n_jobs : int or None
        Threads; None is all allowed cores.
    copy_X, max_iter, tol, solver, random_state
        Accepted as in scikit-learn. They never change the answer.
    bounds, positive, penalty_factor
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (outputs, terms)
        In the order of `terms_`.
    intercept_ : float or ndarray of shape (outputs,)

    Examples
    --------
    >>> from fastclf import Ridge
    >>> Ridge(alpha=5).fit([[0], [1], [2], [3]], [1, 2, 5, 8]).coef_.round(3).tolist()
    [1.2]
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        degree: int = 1,
        formula: str | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        n_jobs: int | None = None,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        bounds: Mapping[Any, Any] | None = None,
        penalty_factor: Mapping[Any, float] | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.formula = formula
        self.standardize = standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count
        self.n_jobs = n_jobs
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive, self.bounds, self.penalty_factor = positive, bounds, penalty_factor
        self.random_state = random_state

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one output, or one for each column of `y`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        """
        design, rows, weights = self._read(X, sample_weight)
        Y = as_numbers(y, len(rows), several=True).reshape(len(rows), -1)
        theta = self._fit_ridge(design, rows, Y, weights)
        self._set_coefficients(theta[0] if len(theta) == 1 else theta)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted mean: (rows,) for one output, else (rows, outputs).

        Parameters
        ----------
        X : array, sparse matrix or data frame
        """
        return self._predictions(X)


class RidgeClassifier(_RidgeModel, Classifier):
    """`Ridge` on targets of 1 for a row's class and -1 for the others; the highest score wins.

    With `alpha=0` it is the least-squares classifier.

    Parameters
    ----------
    class_weight : None, "balanced" or dict
        Multiplies `sample_weight`.
    alpha, fit_intercept, degree, standardize, n_jobs, copy_X, max_iter, tol, solver, positive, random_state
        As for `Ridge`.
    formula, missing, unknown, min_level_count, bounds, penalty_factor
        As for `Ridge`.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (terms,) for two classes, else (classes, terms)
    intercept_ : ndarray of shape (1,) or (classes,)

    Examples
    --------
    >>> from fastclf import RidgeClassifier
    >>> model = RidgeClassifier(alpha=0).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1.4], [1.6]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        degree: int = 1,
        formula: str | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        n_jobs: int | None = None,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        bounds: Mapping[Any, Any] | None = None,
        penalty_factor: Mapping[Any, float] | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.degree = degree
        self.formula = formula
        self.standardize = standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count
        self.n_jobs = n_jobs
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive, self.bounds, self.penalty_factor = positive, bounds, penalty_factor
        self.random_state = random_state

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a regression on -1 and 1 for each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array of shape (rows,) or (rows, labels)
            A label for each row, or a column of 0 and 1 for each of several labels.
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        """
        design, rows, weights = self._read(X, sample_weight)
        labels = as_labels(y.toarray() if is_sparse(y) else y, len(rows), several=True)
        self._is_multilabel = labels.size > len(labels)
        if self._is_multilabel:
            if not np.isin(labels, (0, 1)).all() or self.class_weight is not None:
                raise ValueError("A y of several columns must hold only 0 and 1, and takes no class_weight.")
            self.classes_, is_member = np.arange(labels.shape[1]), labels == 1
        else:
            self.classes_, codes = encode_labels(as_labels(labels, len(rows)) if labels.ndim > 1 else labels)
            if self.class_weight is not None:
                factors = class_factors(self.classes_, np.bincount(codes), self.class_weight)[codes]
                weights = as_weights(factors if weights is None else factors * weights, len(codes))
            count = len(self.classes_)
            require_memory(8 * len(codes) * count, f"Targets for {count:,} classes", "Use fewer classes.")
            is_member = codes[:, None] == (np.arange(count) if count > 2 else 1)
        theta = self._fit_ridge(design, rows, np.where(is_member, 1.0, -1.0), weights)
        self._set_coefficients(theta[0] if len(theta) == 1 else theta)
        return self

    def _set_coefficients(self, theta: Array) -> None:
        super()._set_coefficients(theta)
        self.intercept_ = np.atleast_1d(self.intercept_)

    def decision_function(self, X: Any) -> Array:
        """The score of each class: (rows, classes), or for two classes (rows,) for the second.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        """
        return self._predictions(X)

    def predict(self, X: Any) -> Array:
        """The class of the highest score; for several labels, 1 where a score is above 0.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        """
        scores = self._predictions(X)
        if scores.ndim > 1 and not self._is_multilabel:
            return self.classes_[scores.argmax(axis=1)]
        chosen = (scores > 0).astype(np.int64)
        return chosen if self._is_multilabel else self.classes_.take(chosen, mode="clip")

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"classes": self.classes_, "multilabel": self._is_multilabel}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.classes_, self._is_multilabel = state.array("classes", (None,)), state.value("multilabel", bool)
        count = len(self.classes_)
        outputs = (count,) if count > 2 or self._is_multilabel else ()
        state.require(count and self.coef_.shape[:-1] == outputs, "has coefficients for other classes")
