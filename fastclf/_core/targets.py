"""Labels, numeric targets and weights."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from fastclf.kernels._data.copies import as_int32
from fastclf.kernels._data.members import counts_of, look_up
from fastclf.kernels._runtime.compile import Array

from .arrays import Place, as_array, as_floats, check_finite, is_sparse
from .errors import DataConversionWarning, warn
from .parameters import check_number

SMALL_LABELS = 1 << 16  # whole numbers in a range this small are counted instead of sorted


def _per_row(values: Any, n: int, argument: str, several: bool) -> Array:
    if values is None:
        raise ValueError(
            f"This estimator requires {argument} to be passed, but the target {argument} is None."
        )
    if is_sparse(values):
        raise TypeError(f"{argument} is sparse, but dense data is required. Convert it with .toarray().")
    array = as_array(values, argument)
    if array.ndim == 2 and array.shape[1] == 1 and not several:
        message = f"A column-vector {argument} was passed when a 1d array was expected. Flatten it."
        warn(DataConversionWarning, message)
        array = array[:, 0]
    if array.ndim not in (1, 1 + several) or 0 in array.shape[1:]:
        wanted = "a 1d or 2d array" if several else "a 1d array"
        raise ValueError(f"{argument} should be {wanted}, got an array of shape {array.shape} instead.")
    if len(array) != n:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n} rows and {argument} has "
            f"{len(array)}."
        )
    return array


def require_aligned(X: Any = None, **per_row: Any) -> None:
    """Rows go by position, which is in doubt where pandas objects have the same index in another order."""
    given = {"X": X, **per_row}.items()
    indexes = [(name, index) for name, each in given if (index := pandas_index(each)) is not None]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if is_reordered(first, index):
            refuse_other_order(first_name, name, f"pass {name}.loc[{first_name}.index]")


def pandas_index(values: Any) -> Any:
    """None for all but pandas objects."""
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.Series | pandas.DataFrame) else None


def is_reordered(first: Any, second: Any) -> bool:
    """Whether two results of `pandas_index` hold the same labels in different orders."""
    if first is None or second is None or (first.shape, first.nlevels) != (second.shape, second.nlevels):
        return False
    return not first.equals(second) and first.isin(second).all() and second.isin(first).all()


def refuse_other_order(first: str, second: str, hint: str) -> NoReturn:
    raise ValueError(
        f"{first} and {second} have the same index labels in a different order, but rows are matched by "
        f"position. To match them by label, {hint}. If position is meant, pass {second} as an array."
    )


def as_numbers(values: Any, n: int, argument: str = "y", *, several: bool = False) -> Array:
    """Finite float64, a value (with `several`, maybe a row) for each of `n` rows. Never write to it."""
    numbers = as_floats(_per_row(values, n, argument, several), Place(argument), np.float64)
    check_finite(numbers, Place(argument), n_jobs=1)  # a column is too little to start threads for
    return numbers


def as_weights(weights: Any, n: int) -> Array | None:
    if weights is None:
        return None
    weights = as_numbers(np.full(n, weights) if np.isscalar(weights) else weights, n, "sample_weight")
    if n and weights.min() < 0:
        place = Place("sample_weight")
        raise place.error(
            [int(weights.argmin())], "a negative weight", "Weights count rows, so none is below 0."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be above zero.")
    return weights


def class_factors(labels: Array, totals: Array, class_weight: Any) -> Array:
    """What `class_weight` multiplies each class by. `totals` are the classes' sums of weights."""
    factors = np.ones(len(labels))
    if isinstance(class_weight, Mapping):
        listed = labels.tolist()
        if (unknown := class_weight.keys() - set(listed)) and not class_weight.keys() >= set(listed):
            raise ValueError(f"class_weight names {list(unknown)}, which are not among the classes {listed}.")
        factors[:] = [check_number("class_weight", class_weight.get(label, 1), 0) for label in listed]
    elif isinstance(class_weight, str) and class_weight == "balanced":
        np.divide(totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0)
    elif class_weight is not None:
        raise ValueError(
            f"The 'class_weight' parameter must be None, 'balanced' or a dict. Got {class_weight!r} instead."
        )
    return factors


def as_labels(y: Any, n: int, argument: str = "y", *, several: bool = False) -> Array:
    """Labels of one sortable type, with none missing."""
    labels = _per_row(y, n, argument, several)
    if labels.dtype.kind == "O":
        kinds = set(map(type, labels.flat))
        is_text = all(issubclass(kind, str) for kind in kinds)
        if not is_text:
            _check_objects(labels, argument)
        if isinstance(y, list | tuple) or all(issubclass(kind, int | float | np.number) for kind in kinds):
            labels = np.array(labels.tolist()).reshape(labels.shape)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must hold labels.")
    if labels.dtype.kind in "fmM" and not np.isfinite(labels).all():
        position = np.argwhere(~np.isfinite(labels))[0]
        if np.isinf(labels[tuple(position)]):
            raise Place(argument).error(position, "infinity", "Drop the rows that have no label.")
        raise _missing_label(argument, position)
    return labels


def _missing_label(argument: str, position: Sequence[int]) -> ValueError:
    hint = "Drop the rows that have no label" + (", or fit with missing='drop'" if argument == "y" else "")
    return Place(argument).error(position, "NaN (a missing label)", f"{hint}.")


def _check_objects(labels: Array, argument: str) -> None:
    for position, label in np.ndenumerate(labels):
        if label is None or type(label).__name__ in ("NAType", "NaTType") or np.any(label != label):
            raise _missing_label(argument, position)
    for position, label in np.ndenumerate(labels):
        if isinstance(label, str) != isinstance(labels.flat[0], str):
            raise Place(argument).error(
                position, f"both text and other labels, with {label!r}", "Use one type."
            )


def encode_labels(labels: Array, n_jobs: int | None = 1) -> tuple[Array, Array]:
    """The sorted classes of one output, and each row's position among them as int32."""
    kind = labels.dtype.kind
    if kind == "f" and (fractions := np.flatnonzero(labels != np.rint(labels))).size:
        raise ValueError(
            f"Unknown label type: continuous. y holds {labels[fractions[0]]} in row {fractions[0]}, but a "
            "classifier needs classes. Use a regressor, or convert the labels to text."
        )
    if kind in "biuf" and len(labels):
        codes, low, high = as_int32(labels, n_jobs)
        if low > -SMALL_LABELS and high < SMALL_LABELS:
            if low:
                codes -= low
            if high - low < 2:
                return np.arange(low, high + 1).astype(labels.dtype.newbyteorder("=")), codes
            present = counts_of(codes, high - low + 1, n_jobs) > 0
            if not present.all():
                codes = look_up(np.cumsum(present, dtype=np.int32) - 1, codes, n_jobs)
            return (np.flatnonzero(present) + low).astype(labels.dtype.newbyteorder("=")), codes
    if kind == "O":  # sorting Python objects is slow, so sort only the distinct ones
        classes = np.fromiter(sorted(set(labels)), object)
        code_of = {label: code for code, label in enumerate(classes)}
        return classes, np.fromiter(map(code_of.__getitem__, labels), np.int32, len(labels))
    classes, positions = np.unique(labels, return_inverse=True)
    return classes, positions.astype(np.int32)
