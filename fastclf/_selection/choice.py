"""`select_model`: the candidate with the lowest cross-validated error."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastclf._core.errors import gathered_warnings
from fastclf._core.printing import Table
from fastclf._core.scores.best import first_lowest

from .estimators import unfitted_copy
from .evaluation import Report
from .validation import ERROR_FORMATS, Errors, Trial, error_columns


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Report):
    """A refitted winner, its validation error, and the table that it was chosen from."""

    model: Any
    validation_error: float
    table: Table

    def _tables(self) -> list[Table]:
        return [self.table]


def selection_table(
    candidates: Mapping[str, Any], results: Sequence[Errors], chosen: int, rule: str
) -> Table:
    columns = {**candidates, **error_columns(results), "chosen": [i == chosen for i in range(len(results))]}
    formats = {**ERROR_FORMATS, "chosen": lambda is_chosen: "*" if is_chosen else ""}
    return Table(columns, formats=formats, heading=[results[chosen]._method], notes=[f"* {rule}"])


@gathered_warnings()
def select_model(
    models: Iterable[Any] | Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    random_state: Any = 0,
    scoring: str = "error",
) -> Selection:
    """Cross-validate every candidate on the same folds, and refit the best on all the data.

    Parameters
    ----------
    models : iterable of estimators, or dict of them by name
        All classifiers or all regressors, fastclf's or scikit-learn's. They are left as they are. Of equal
        errors the first wins, so list the simplest first.
    X, y, cv, random_state, scoring
        As for `cross_validation_error`.

    Returns
    -------
    selection
        `model` is a fitted copy of the winner, and `validation_error` its error, which flatters it a little
        because it was chosen by it. `table` has each candidate's training and validation error.

    Examples
    --------
    >>> from fastclf import LinearRegression, select_model
    >>> X, y = [[x] for x in range(10)], [x * x + (-1) ** x for x in range(10)]
    >>> select_model([LinearRegression(degree=d) for d in (1, 2, 6)], X, y).model
    LinearRegression(degree=2)
    """
    if hasattr(models, "fit"):
        raise TypeError("models must be a list or dict of models. For one model, use cross_validation_error.")
    if isinstance(models, Mapping):
        names, candidates = list(models), list(models.values())
    else:
        candidates = list(models)
        names = [" ".join(repr(model).split()) for model in candidates]
    if not candidates:
        raise ValueError("models is empty, so there is nothing to choose from.")
    trial = Trial(candidates, X, y, cv, random_state, scoring)
    results = [trial.errors(model) for model in candidates]
    best = first_lowest([errors.validation_error for errors in results])
    if len(candidates) > 1:
        trial.check_choice(results[best])
    table = selection_table({"model": names}, results, best, "The lowest validation error.")
    return Selection(
        unfitted_copy(candidates[best]).fit(X, trial.given_y), results[best].validation_error, table
    )
