"""The scores of one batch of rows, as the columns that every engine and the command line add."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._core.estimator import snapshot
from fastclf._core.parameters import check_choice, check_integer, check_threshold
from fastclf._data.design.design import design_of
from fastclf._data.design.input_faults import BadRows
from fastclf._data.input.tables import take_rows
from fastclf._linear.linear_model import refuse_offset
from fastclf.kernels._runtime.compile import Array

from .bad_rows import answer_good_rows, group_column, refused_rows

BLOCK_CONTRIBUTIONS = 1 << 21  # held at once while reasons are ranked: 16 MB


class Column(NamedTuple):
    """Row i holds the float `values[i]`, or `labels[values[i]]` if there are labels.

    A null is marked in `is_null`, and its value is NaN or -1.
    """

    values: Array
    labels: Array | None = None
    is_null: Array | None = None

    @property
    def is_text(self) -> bool:
        labels = self.labels
        return labels is not None and (len(labels) == 0 or isinstance(labels[0], str))

    def typed_labels(self) -> Any:
        """As a list of text, or an array of a type that frames know."""
        assert self.labels is not None
        if self.is_text:
            return self.labels.tolist()
        return np.array(self.labels.tolist()) if self.labels.dtype == object else self.labels


class Scores(NamedTuple):
    columns: dict[str, Column]
    bad: BadRows | None


def has_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba") and isinstance(model.classes_, np.ndarray)


def input_columns(model: Any) -> list[str] | None:
    """The columns that a model reads. None if it has no names for them, and takes them all by position."""
    names, by = design_of(model).encoding.names, group_column(model)
    if by is None and getattr(model, "_has_groups", False):
        raise ValueError(
            "This model was fitted with by= as an array, so a table does not say which group a row is in. "
            "Fit it with by= as a column's name, or call model.predict(X, by=...)."
        )
    return names if names is None or by is None or by in names else [*names, by]


def _positions(labels: Array, classes: Array) -> Array:
    order = np.argsort(classes)
    return order[np.searchsorted(classes, labels, sorter=order)]


def codes_and_probabilities(model: Any, X: Any, threshold: float | None = None) -> tuple[Array, Array]:
    """`predict`, as positions in `classes_`, and `predict_proba`, for the price of one."""
    probabilities = model.predict_proba(X)
    threshold = getattr(model, "threshold", None) if threshold is None else threshold
    if threshold is not None:
        return (probabilities[:, 1] > threshold).view(np.int8), probabilities
    if probabilities.shape[1] == 2:
        first, second = probabilities.T
        best, is_tied = (second > first).view(np.int8), second == first
    else:
        best = probabilities.argmax(axis=1)
        is_tied = best != probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)
    if is_tied.any():  # only ties need the model's own rule
        tied = np.flatnonzero(is_tied)
        best[tied] = _positions(model.predict(take_rows(X, tied)), model.classes_)
    return best, probabilities


def _predictions(model: Any, X: Any) -> dict[str, Column]:
    predicted, classes = model.predict(X), getattr(model, "classes_", None)
    outputs = [predicted] if predicted.ndim == 1 else list(predicted.T)
    if classes is None:
        columns = [Column(np.asarray(output, np.float64)) for output in outputs]
    else:
        each = classes if isinstance(classes, list) else [classes] * len(outputs)
        columns = [Column(_positions(*pair), pair[1]) for pair in zip(outputs, each, strict=True)]
    if len(columns) == 1:
        return {"prediction": columns[0]}
    return {f"prediction_{k}": column for k, column in enumerate(columns)}


def _reasons(model: Any, X: Any, predicted: Array, count: int) -> dict[str, Column]:
    """With several classes they are the terms that add most to the predicted one. A tie goes to the first."""
    n, terms = len(predicted), np.array([term.name for term in design_of(model).whole_terms], object)
    ranked = np.empty((count, n), np.int32)
    height = max(1, BLOCK_CONTRIBUTIONS // (len(terms) * len(getattr(model, "classes_", [0]))))
    for top in range(0, max(n, 1), height):
        rows = np.arange(top, min(n, top + height))
        values = model.contributions(X if n <= height else take_rows(X, rows)).values
        if values.ndim == 3:
            values = values[rows - top, :, predicted[rows] if values.shape[2] > 1 else 0]
        ranked[:, rows] = np.argsort(-values, axis=1, kind="stable")[:, :count].T
    return {f"reason_{k}": Column(positions, terms) for k, positions in enumerate(ranked, 1)}


def _with_nulls(parts: list[Column], is_bad: Array) -> Column:
    """From the answers for runs of the good rows."""
    labels = parts[0].labels
    values = np.full(len(is_bad), np.nan) if labels is None else np.full(len(is_bad), -1, np.int32)
    values[~is_bad] = np.concatenate([part.values for part in parts])
    return Column(values, labels, is_bad)


def _errors(bad: BadRows | None, n_rows: int) -> Column:
    codes, faults = bad or (np.full(n_rows, -1, np.int32), [])
    return Column(codes, np.array([fault.reason for fault in faults], object), codes < 0)


class Scorer:
    """A model as it is now, with the options of `with_predictions`. Threads may share one.

    `inputs` are the columns that it reads, and `names` those that it adds.
    """

    def __init__(
        self,
        model: Any,
        *,
        proba: bool = False,
        threshold: float | None = None,
        reasons: int = 0,
        on_error: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        """`n_jobs`, if given, replaces the model's."""
        self.model = model = _own_copy(model, n_jobs)
        self.inputs = input_columns(model)
        if not hasattr(model, "predict"):
            raise TypeError(f"{model!r} makes no predictions.")
        refuse_offset(model, "a table of features")
        check_choice("on_error", on_error, ("raise", "null"))
        if proba and not has_probabilities(model):
            raise ValueError(f"proba needs a classifier with probabilities and one output, not {model!r}.")
        if threshold is not None and not (has_probabilities(model) and len(model.classes_) == 2):
            raise ValueError(
                f"threshold needs a classifier of two classes with probabilities, not {model!r}."
            )
        for cut in {threshold, getattr(model, "threshold", None)} - {None}:
            check_threshold(cut, len(model.classes_) if has_probabilities(model) else 2)
        self.proba, self.threshold, self.gives_nulls = proba, threshold, on_error == "null"
        self.reasons = _check_reasons(model, reasons)
        self.empty = self.score(_no_rows(model, self.inputs))
        self.names = list(self.empty.columns)

    def with_model(self, model: Any) -> Self:
        other = copy.copy(self)
        other.model = model
        return other

    def on_threads(self, count: int) -> Self:
        """For an engine that scores several batches at once. A model's own `n_jobs` stands."""
        return self.with_model(_own_copy(self.model, count)) if self.model.n_jobs is None else self

    def columns_in(self, names: Iterable[Any], *, any_case: bool = False) -> list[Any]:
        """Those to read of a frame that has these. One that is absent is left for the model to name."""
        names, folded = list(names), str.casefold if any_case else str
        added = set(map(folded, self.names))
        if len(added) < len(self.names):
            raise ValueError(
                f"This engine ignores the case of names, so it cannot tell {self.names} apart. Rename the "
                "classes, or leave out proba."
            )
        if taken := [name for name in names if folded(str(name)) in added]:
            raise ValueError(
                f"The frame has a column {taken[0]!r} already, and the scores need that name. Rename or "
                "drop it."
            )
        return columns_to_read(self.inputs, names)

    def score(self, X: Any, find_bad: Callable[[Any], BadRows] | None = None) -> Scores:
        """`find_bad` may stand in for the model's own account of a batch that is not clean."""
        if not self.gives_nulls:
            return Scores(self.answer(X), None)
        find_bad = find_bad or functools.partial(refused_rows, self.model)
        parts, bad = answer_good_rows(self.answer, X, find_bad)
        columns = parts[0]
        if bad is not None:
            is_bad = bad.codes >= 0
            columns = {name: _with_nulls([part[name] for part in parts], is_bad) for name in columns}
        n_rows = len(next(iter(columns.values())).values)
        return Scores(columns | {"error": _errors(bad, n_rows)}, bad)

    def answer(self, X: Any) -> dict[str, Column]:
        model = self.model
        # A linear model finds its probabilities sooner than its labels are turned back into positions.
        is_quicker = has_probabilities(model) and not hasattr(model, "kneighbors")
        if self.proba or self.threshold is not None or is_quicker:
            codes, probabilities = codes_and_probabilities(model, X, self.threshold)
            columns = {"prediction": Column(codes, model.classes_)}
            if self.proba:
                by_class = zip(model.classes_, probabilities.T, strict=True)
                columns |= {f"proba_{label}": Column(values) for label, values in by_class}
        else:
            columns = _predictions(model, X)
        if self.reasons:
            columns |= _reasons(model, X, columns["prediction"].values, self.reasons)
        return columns


def columns_to_read(inputs: list[str] | None, names: list[Any]) -> list[Any]:
    """All of a frame's `names` where they are not those of the `inputs`; and at least one, for its length."""
    if inputs is None or not set(inputs) <= set(names):
        return names
    return inputs or names[:1]


@contextlib.contextmanager
def in_a_batch() -> Iterator[None]:
    """For an engine that cuts a frame where it likes, so that a row's number in its batch says little.

    Such an engine may also build the exception again from its message alone.
    """
    try:
        yield
    except CellError as error:
        hint = "With on_error='null', the column 'error' marks each bad row."
        raise ValueError(f"{error.within('a batch of the frame')} {hint}") from None


def _own_copy(model: Any, n_jobs: int | None) -> Any:
    """It shares what was learned, and no later change to `model` reaches it."""
    if not hasattr(model, "_require_fitted"):
        raise TypeError(
            f"The model must be one of fastclf's, not {type(model).__name__}. fastclf.from_sklearn converts "
            "one of scikit-learn's."
        )
    own = object.__new__(type(model))
    vars(own).update(vars(snapshot(model)), **({} if n_jobs is None else {"n_jobs": n_jobs}))
    return own


def _check_reasons(model: Any, reasons: Any) -> int:
    if not (count := check_integer("reasons", reasons, 0)):
        return 0
    has_one_output = hasattr(model, "classes_") or np.size(getattr(model, "intercept_", 0)) == 1
    if not (hasattr(model, "contributions") and has_one_output):
        raise ValueError(f"reasons needs a logistic or linear regression with one output, not {model!r}.")
    if count > (n_terms := len(design_of(model).whole_terms)):
        raise ValueError(f"reasons is {count}, but the model has only {n_terms} terms. Ask for fewer.")
    return count


def _no_rows(model: Any, inputs: list[str] | None) -> Any:
    encoding = design_of(model).encoding
    if inputs is None and not (encoding.categories or encoding.lists):
        return np.empty((0, encoding.n_columns))
    return {name: [] for name in (range(encoding.n_columns) if inputs is None else inputs)}
