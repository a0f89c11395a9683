"""Turns a `cv` argument into checked pairs of training and validation rows."""

import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .errors import warn
from .parameters import check_integer, check_number
from .targets import encode_labels

DEFAULT_FOLDS = 5


class WithLevels(NamedTuple):
    """A frame to fit on, with levels declared for its columns as a categorical type would declare them."""

    frame: Any
    levels: dict[int, list[Any]]  # by the position of the column


class Fold(NamedTuple):
    """Row numbers as int64. Neither side is empty. A user's own may be unsorted, overlap or repeat."""

    train: Array
    validation: Array


class Partition:
    """Folds made one at a time, so that leaving out each of n rows does not take n² memory."""

    def __init__(self, fold_of_row: Array) -> None:
        self._fold_of_row = fold_of_row  # -1 for a row that is only ever trained on

    def __len__(self) -> int:
        return int(self._fold_of_row.max()) + 1

    def __iter__(self) -> Iterator[Fold]:
        for fold in range(len(self)):
            is_held_out = self._fold_of_row == fold
            yield Fold(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))


class _Runs(NamedTuple):
    """Row numbers as runs of consecutive ones: the row at position i of a run is i plus the run's shift."""

    shifts: Array
    lengths: Array

    @classmethod
    def of(cls, rows: Array) -> "_Runs":
        shifts = rows - np.arange(len(rows))
        starts = np.append(0, np.flatnonzero(np.diff(shifts)) + 1)
        return cls(shifts[starts], np.diff(starts, append=len(rows)))

    def rows(self) -> Array:
        shifts = np.repeat(self.shifts, self.lengths)
        return shifts + np.arange(len(shifts))


class GivenFolds:
    """A splitter's folds, kept as runs, so that `LeaveOneOut` or a growing window does not take n² memory.

    The splitter is asked only once, since one without a seed would split differently each time.
    """

    def __init__(self, folds: Iterable[Fold]) -> None:
        self._runs = [(_Runs.of(train), _Runs.of(validation)) for train, validation in folds]

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Fold]:
        return (Fold(train.rows(), validation.rows()) for train, validation in self._runs)


Folds = Partition | GivenFolds  # both have a length, and can be iterated again and again


def make_folds(
    cv: Any, X: Any, y: Array, *, stratify: bool, shuffle: Any = None, groups: Any = None
) -> Folds:
    """The folds that `cv` asks for. `y` is a checked array; `X` and `groups` only go to a splitter.

    `cv` is a fold count (None is 5), "loo", a share to hold out, a scikit-learn splitter, or an iterable
    of index pairs. A count splits as `KFold` does, or with `stratify` and one output as `StratifiedKFold`.
    Counts and shares take the rows in order, unless `shuffle` is a `RandomState`.
    """
    n = len(y)
    cv = DEFAULT_FOLDS if cv is None else cv
    if isinstance(cv, str) and cv == "loo":
        _require_rows(n, 2, "Leave-one-out")
        return Partition(np.arange(n))
    if isinstance(cv, numbers.Real):
        strata = _strata(y.reshape(n)) if stratify and y.size == n else None
        if isinstance(cv, numbers.Integral):
            return Partition(_k_fold(check_integer("cv", cv, 2), n, strata, shuffle))
        return Partition(_hold_out(check_number("cv", cv, 0, 1, ends="()"), n, strata, shuffle))
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "The 'cv' parameter must be a number of folds, 'loo', a share to hold out such as 0.2, a "
            f"scikit-learn splitter or an iterable of (train, validation) indices. Got {cv!r} instead."
        )
    if hasattr(cv, "split"):
        X = X.frame if isinstance(X, WithLevels) else X
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    folds = GivenFolds(_checked(pair, number, n) for number, pair in enumerate(cv))
    if not folds:
        raise ValueError("cv gave no folds. A generator is empty once it has been used: pass a list instead.")
    return folds


def lists_rows(cv: Any) -> bool:
    """Whether `cv` names rows by position, as index pairs and scikit-learn's `PredefinedSplit` do."""
    return hasattr(cv, "test_fold") or (isinstance(cv, Iterable) and not isinstance(cv, str))


def shuffler(random_state: Any) -> "np.random.RandomState":
    """NumPy's legacy generator: its stream is frozen, so a seed means the same folds for ever."""
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return np.random.RandomState(
        None if random_state is None else check_integer("random_state", random_state, 0)
    )


def _require_rows(n: int, needed: int, what: str) -> None:
    if n < needed:
        raise ValueError(f"{what} needs at least {needed} rows, but n_samples={n}.")


def _strata(labels: Array) -> list[Array]:
    """The rows of each class, with the classes in order of first appearance."""
    codes = encode_labels(labels)[1]
    by_class = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return sorted(by_class, key=lambda rows: rows[0])


def _k_fold(count: int, n: int, strata: list[Array] | None, shuffle: Any) -> Array:
    """Fold sizes come from dealing the rows out like cards, class by class; each fold then takes a run."""
    _require_rows(n, count, f"Cross-validation with {count} folds")
    fold_of_row = np.empty(n, np.int64)
    if strata is None:
        order = np.arange(n) if shuffle is None else shuffle.permutation(n)
        fold_of_row[order] = np.sort(np.arange(n) % count)
        return fold_of_row
    sizes = [len(rows) for rows in strata]
    if max(sizes) < count:
        raise ValueError(f"cv={count} is more than the rows of every class. Use fewer folds, or cv='loo'.")
    if min(sizes) < count:
        message = f"The least populated class in y has only {min(sizes)} members, fewer than cv={count}."
        warn(UserWarning, message)
    for rows, end in zip(strata, np.cumsum(sizes), strict=True):
        dealt = np.sort(np.arange(end - len(rows), end) % count)
        fold_of_row[rows] = dealt if shuffle is None else shuffle.permutation(dealt)
    return fold_of_row


def _hold_out(share: float, n: int, strata: list[Array] | None, shuffle: Any) -> Array:
    """The share, rounded up, from the classes in proportion. Each class keeps a row to train on."""
    strata = strata or [np.arange(n)]
    sizes = np.array([len(rows) for rows in strata])
    wanted = max(1, math.ceil(round(share * n, 6)))
    if wanted > n - len(strata):
        raise ValueError(f"Holding out {share:g} of n_samples={n} leaves too few rows to train on.")
    quotas = sizes * wanted / n
    taken = quotas.astype(np.int64)
    for _ in range(wanted - taken.sum()):
        taken[np.argmax(np.where(taken < sizes - 1, quotas - taken, -np.inf))] += 1
    fold_of_row = np.full(n, -1)
    for rows, count in zip(strata, taken, strict=True):
        order = rows if shuffle is None else shuffle.permutation(rows)
        fold_of_row[order[len(rows) - count :]] = 0
    return fold_of_row


def _checked(pair: Any, number: int, n: int) -> Fold:
    try:
        train, validation = pair
    except (TypeError, ValueError):
        raise ValueError(f"Fold {number} of cv is not a pair of (train, validation) indices.") from None
    return Fold(
        _row_numbers(train, n, f"The training rows of fold {number}"),
        _row_numbers(validation, n, f"The validation rows of fold {number}"),
    )


def _row_numbers(indices: Any, n: int, what: str) -> Array:
    """As NumPy would read them: a mask selects rows, and a negative index counts from the end."""
    rows = np.asarray(indices)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"{what} are empty.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ValueError(f"{what} must be a 1d array of row numbers, or a mask of all {n} rows.")
    if not -n <= int(rows.min()) <= int(rows.max()) < n:
        raise ValueError(f"{what} run from {rows.min()} to {rows.max()}, but X has {n} rows.")
    return rows.astype(np.int64) % n
