"""`select_features`: a greedy search over columns, judged by cross-validation."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fastclf._core.errors import gathered_warnings
from fastclf._core.parameters import check_choice, check_integer
from fastclf._core.scores.best import at_most, first_lowest
from fastclf._data.design.design import widen_input
from fastclf._data.design.subsets import Subsets
from fastclf._data.design.training_table import ColumnChoice
from fastclf._data.formula.parsing import parse
from fastclf._data.formula.writing import restricted
from fastclf._data.model import Estimator

from .choice import Selection, selection_table
from .estimators import unfitted_copy
from .validation import Errors, Trial, term_renamer

PATIENCE = 3  # fruitless steps before the search ends; more than one, as columns may help only together


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FeatureSelection(Selection):
    """A `Selection` with the chosen columns: a frame's names, or else positions."""

    features: list[Any]


class _Step(NamedTuple):
    change: str
    columns: list[int]
    errors: Errors


class _ColumnSearch:
    """Tries and fits the model on some columns of X. `usable` are the positions worth trying."""

    def __init__(self, trial: Trial, model: Any) -> None:
        self._trial, self._model, self._subsets = trial, model, trial.subsets(model)
        self.usable, self.labels = self._subsets.usable_columns(), self._subsets.labels

    def can_fit(self, columns: list[int]) -> bool:
        return True

    def errors(self, columns: list[int], *, with_train: bool = True) -> Errors:
        return self._trial.errors(self._model, columns, with_train=with_train)

    def fit(self, columns: list[int]) -> Any:
        """A model of the chosen columns alone, which still takes input that has them all."""
        model, subsets, y = unfitted_copy(self._model), self._subsets, self._trial.given_y
        if isinstance(self._model, Estimator):
            with gathered_warnings(rename=term_renamer(subsets, columns)):
                model.fit(subsets.take(columns=columns), y)
            widen_input(model, ColumnChoice(len(self.labels), columns))
            return model
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import FunctionTransformer

        chosen = {"features": [self.labels[j] for j in columns], "source": (len(self.labels), columns)}
        picker = FunctionTransformer(_pick_columns, kw_args=chosen)
        return Pipeline([("columns", picker), ("model", model)]).fit(subsets.take(), y)


class _FormulaSearch(_ColumnSearch):
    """A formula picks its own columns, so it is the formula that changes: a column takes its terms along."""

    def __init__(self, trial: Trial, model: Any) -> None:
        super().__init__(trial, model)
        is_named = all(isinstance(label, str) for label in self.labels)
        self._names = self.labels if is_named else [f"x{j}" for j in range(len(self.labels))]
        self._formula = parse(model.formula, self._names)
        self.usable = [j for j in self.usable if self._names[j] in self._formula.columns]

    def _text(self, columns: list[int]) -> str | None:
        return restricted(self._formula, {self._names[j] for j in columns})

    def _candidate(self, columns: list[int]) -> Any:
        return unfitted_copy(self._model).set_params(formula=self._text(columns))

    def can_fit(self, columns: list[int]) -> bool:
        return self._text(columns) is not None

    def errors(self, columns: list[int], *, with_train: bool = True) -> Errors:
        return self._trial.errors(self._candidate(columns), like=self._model, with_train=with_train)

    def fit(self, columns: list[int]) -> Any:
        return self._candidate(columns).fit(self._subsets.take(), self._trial.given_y)


def _steps(table: _ColumnSearch, forward: bool) -> Iterator[_Step]:
    """Add, or drop, the one column that leaves the lowest error; and again."""
    kept = set() if forward else set(table.usable)
    if not forward:
        yield _Step("all", table.usable, table.errors(table.usable))
    while len(kept) != (len(table.usable) if forward else 1):
        moves = [j for j in table.usable if (j in kept) != forward and table.can_fit(sorted(kept ^ {j}))]
        if not moves:
            return
        # Training errors cost more than validation errors, so only the move that is made gets one.
        results = [table.errors(sorted(kept ^ {column}), with_train=False) for column in moves]
        move = moves[first_lowest([errors.validation_error for errors in results])]
        kept ^= {move}
        change = f"{'add' if forward else 'drop'} {table.labels[move]}"
        yield _Step(change, sorted(kept), table.errors(sorted(kept)))


def _lowest_and_smallest(steps: Sequence[_Step]) -> tuple[int, int]:
    """The step with the lowest error, and the one with fewest columns within a standard error of that.

    The best of many noise columns always gains a little by luck, so the lowest error alone would keep some.
    """
    lowest = first_lowest([step.errors.validation_error for step in steps])
    best = steps[lowest].errors
    limit = best.validation_error + best.standard_error
    as_good = [i for i, step in enumerate(steps) if at_most(step.errors.validation_error, limit)]
    return lowest, min(as_good, key=lambda i: len(steps[i].columns), default=lowest)


def _search(path: Iterator[_Step], n_features: int | None) -> tuple[list[_Step], int]:
    """The steps that were taken, and the position of the chosen one."""
    steps = []
    for last, step in enumerate(path):
        steps.append(step)
        if len(step.columns) == n_features:
            return steps, last
        lowest, smallest = _lowest_and_smallest(steps)
        if n_features is None and last - max(lowest, smallest) >= PATIENCE:
            break
    if not steps or n_features is not None:
        raise ValueError("Too few columns have a term of their own in the formula. Write a * b, not a:b.")
    return steps, smallest


def _pick_columns(X: Any, features: list[Any], source: tuple[int, list[int]]) -> Any:
    """The first step of the pipeline in which a scikit-learn model is returned. Pickles name it.

    `source` is the width of the table that the features were chosen from, and their positions in it.
    """
    n_columns, positions = source
    subsets = Subsets(X)
    labels = subsets.labels
    if isinstance(features[0], str) and set(features) <= set(labels):
        return subsets.take(columns=[labels.index(name) for name in features])
    return subsets.take(columns=positions) if len(labels) == n_columns else X


@gathered_warnings()
def select_features(
    model: Any,
    X: Any,
    y: Any,
    *,
    direction: str = "forward",
    n_features: int | None = None,
    cv: Any = 5,
    random_state: Any = 0,
    scoring: str = "error",
) -> FeatureSelection:
    """Choose columns one at a time by cross-validated error, and refit the model on them.

    A categorical column is kept or dropped whole. With a `formula`, a column comes and goes with the terms
    that use it, and the chosen model's formula has those that are left.

    Parameters
    ----------
    model : estimator
        A classifier or regressor, fastclf's or scikit-learn's. It is left as it is.
    X, y, cv, random_state, scoring
        As for `cross_validation_error`.
    direction : {"forward", "backward"}, default="forward"
        Start from no columns and add, or from all and drop. Backward is slower, but can find columns that
        are of use only together.
    n_features : int, optional
        How many columns to keep. By default, the fewest whose error is within one standard error of the
        lowest found.

    Returns
    -------
    selection
        `features` lists the chosen columns in their order in X: a frame's names, or else positions. `model`
        is fitted on them, and takes input with all of X's columns or with the chosen ones alone; a
        scikit-learn model comes as the last step of a Pipeline. `validation_error` is the error by which
        it was chosen, and `table` lists the steps.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclf import KNeighborsClassifier, select_features
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> select_features(KNeighborsClassifier(), X, X[:, 1] + X[:, 4] > 0).features
    [1, 4]
    """
    forward = check_choice("direction", direction, ("forward", "backward")) == "forward"
    trial = Trial([model], X, y, cv, random_state, scoring)
    candidates = (_ColumnSearch if getattr(model, "formula", None) is None else _FormulaSearch)(trial, model)
    usable = candidates.usable
    if n_features is not None and check_integer("n_features", n_features) > len(usable):
        raise ValueError(f"n_features={n_features} is more than the {len(usable)} usable columns of X.")
    steps, chosen = _search(_steps(candidates, forward), n_features)
    _, columns, errors = steps[chosen]
    if len(usable) > (n_features or 1):
        trial.check_choice(errors)
    table = selection_table(
        {"step": [step.change for step in steps], "n_features": [len(step.columns) for step in steps]},
        [step.errors for step in steps],
        chosen,
        "As many columns as asked."
        if n_features
        else "The fewest columns within a standard error of the lowest.",
    )
    features = [candidates.labels[column] for column in columns]
    fitted = candidates.fit(columns)
    return FeatureSelection(fitted, errors.validation_error, table, features)
