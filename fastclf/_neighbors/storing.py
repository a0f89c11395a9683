"""The rows that a neighbours model holds: fitting, adding, removing, preparing and saving them."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import as_array
from fastclf._core.estimator import all_or_nothing
from fastclf._core.parameters import check_choice, check_flag, check_integer
from fastclf._core.state import State
from fastclf._core.targets import pandas_index
from fastclf._data.design.complete_rows import complete_rows, counted_among, take_alongside
from fastclf._data.design.options import DesignOptions
from fastclf._data.input.groups import NO_GROUP, Groups, split_groups
from fastclf._data.input.tables import take_rows
from fastclf._data.model import Estimator
from fastclf.kernels._runtime.compile import Array

from .appending import Appender
from .fitting import added_matrix, fit_index
from .numbering import IdsWithEmptySlots, RowNumbers
from .search.building import make_index
from .search.distances import Distance
from .search.groups import GroupLabels
from .search.index import Index, restore_matrix
from .search.segments import Segments

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")


def distance_of(model: "StoredRows") -> Distance:
    """Checks the parameters of the search."""
    check_choice("algorithm", model.algorithm, ALGORITHMS)
    check_integer("leaf_size", model.leaf_size)
    distance = Distance.parse(model.metric, model.p, model.metric_params)
    if model.standardize and distance.name == "precomputed":
        raise ValueError("standardize=True scales columns, so it cannot apply to precomputed distances.")
    return distance


class Batch(NamedTuple):
    """The `n` rows that one call has stored, of those that it was given."""

    X: Any
    n: int
    is_kept: Array | None  # None for all

    def kept(self, values: Any, argument: str) -> Any:
        """Of an argument that has a value for each row given."""
        return values if self.is_kept is None else take_alongside(values, self.is_kept, argument)


class StoredRows(Estimator):
    """Whatever a subclass keeps for each row, it keeps by position (see `numbering`)."""

    algorithm: str
    copy: bool
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    _segments: Segments
    _numbers = RowNumbers()
    _by_column: str | None = None
    _prepared_for: tuple[int, int] | None = None  # so many queries, of so many neighbours. It is not saved
    _row_labels: Any = None  # only to check `where`, and not saved

    @property
    def rows_(self) -> Array:
        """The numbers of the rows that are present, in rising order."""
        self._require_fitted()
        state = vars(self)  # once, since another thread may replace it
        segments, numbers = state["_segments"], state["_numbers"]
        return np.array(numbers.of(segments.positions(0, segments.n_present)))

    @property
    def _has_groups(self) -> bool:
        return self._segments.has_groups

    @property
    def _index(self) -> Index:
        """That of the first and largest segment."""
        return self._segments.parts[0].index

    def _resume(self) -> bool:
        """In a draft, take over the earlier fit so as to change it. Returns whether there was one."""
        earlier = vars(self._previous)
        vars(self).update({name: earlier[name] for name in self._previous._learned & earlier.keys()})
        return self.__sklearn_is_fitted__()

    def _adopt(self, segments: Segments, numbers: RowNumbers) -> None:
        if self._prepared_for is not None:  # here, so that no reader has to
            segments.prepare(*self._prepared_for, self.n_jobs, earlier=self._segments)
        self._segments, self._numbers, self.n_samples_fit_ = segments, numbers, segments.n_present
        if numbers.ids is not None:
            self.ids_ = numbers.ids.view(IdsWithEmptySlots) if self._has_groups else numbers.ids

    def _adopt_first(self, index: Index, groups: GroupLabels | None, numbers: RowNumbers) -> None:
        self.effective_metric_ = index.distance.name
        self.effective_metric_params_ = dict(index.distance.options)
        self._adopt(Segments.of(index, groups, self.algorithm), numbers)

    def _groups_of(self, X: Any, by: Any) -> tuple[Any, Groups | None]:
        """For rows or queries after the first fit."""
        by = self._by_column if by is None else by
        if by is None and self._has_groups:
            raise ValueError("The model was fitted with groups, so pass by= with a label for each row.")
        if by is not None and not self._has_groups:
            raise ValueError("The model has no groups, so it takes no by=. Pass by= to fit too.")
        return (X, None) if by is None else split_groups(X, by, self.n_jobs, self._design.encoding)

    def _complete(self, X: Any, y: Any, groups: Groups | None) -> Array | None:
        """The rows that missing="drop" keeps, or None for all. A new row's extra columns do not count."""
        if (options := DesignOptions.of(self)).missing != "drop":
            return None
        if self.__sklearn_is_fitted__() and not np.ma.isMaskedArray(X):
            X = self._rows(X).table
        is_kept = complete_rows(X, y, options)
        if groups is not None:
            is_kept &= groups.codes != NO_GROUP
        return None if is_kept.all() else is_kept

    @contextlib.contextmanager
    def _storing(self, X: Any, y: Any, ids: Any, by: Any) -> Iterator[Batch]:
        """In a draft, store the first rows or add more. The caller then stores what goes with them."""
        is_first = not self.__sklearn_is_fitted__()
        if self.metric == "precomputed" and by is not None:
            raise ValueError("by= cannot be combined with metric='precomputed'. Use where= for each group.")
        if is_first:
            self._row_labels, self._by_column = pandas_index(X), by if isinstance(by, str) else None
            self._appender = Appender()
            X, groups = (X, None) if by is None else split_groups(X, by, self.n_jobs)
        else:
            self._refuse_precomputed("partial_fit cannot add to", "larger")
            X, groups = self._groups_of(X, by)
        is_kept = self._complete(X, y, groups)
        kept = None if is_kept is None else np.flatnonzero(is_kept)
        if kept is not None:
            if is_first and not len(kept):
                raise ValueError(
                    "Every row has a missing value or no target, so missing='drop' leaves none. Use 'impute'."
                )
            X = take_rows(X if is_first or isinstance(X, np.ndarray) else self._rows(X).table, kept)
            groups = groups and groups.take(kept)
            self._n_dropped += len(is_kept) - len(kept)  # type: ignore[arg-type]
        if groups is not None:
            groups.require_labels(self._by_column if by is None else by)
        labels = groups and GroupLabels(groups.keys, groups.codes)

        def numbered(n: int) -> RowNumbers:
            return self._numbers.extended(n if is_kept is None else len(is_kept), kept, ids, self._appender)

        with contextlib.nullcontext() if kept is None else counted_among(kept):
            if is_first:
                distance, copy = distance_of(self), check_flag("copy", self.copy)
                design, index = fit_index(X, DesignOptions.of(self), distance, self.algorithm, copy)
                self._adopt_design(design)
                self._adopt_first(index, labels, numbered(n := index.n_rows))
            else:
                matrix = added_matrix(self._segments, self._design.scaling, self._rows(X))
                numbers = numbered(n := matrix.shape[0])
                self._adopt(self._segments.extended(matrix, labels) if n else self._segments, numbers)
            yield Batch(X, n, is_kept)

    def _refuse_precomputed(self, refusal: str, size: str) -> None:
        if self.effective_metric_ == "precomputed":
            raise ValueError(f"{refusal} precomputed distances. Fit on the {size} matrix.")

    def _positions_of(self, rows: Any) -> Array:
        """Distinct, and in rising order."""
        given = as_array(sorted(rows) if isinstance(rows, set | frozenset) else rows, "rows")
        if given.size and given.dtype.kind not in "iu":
            raise ValueError(
                f"remove takes row numbers, not {given.dtype}. For a mask, pass np.flatnonzero(mask); to go "
                "by name, look the numbers up in ids_."
            )
        numbers = np.unique(given).astype(np.int64)
        positions, is_found = self._numbers.find(numbers)
        if is_found.all():
            is_found = self._segments.are_present(positions)
        if not is_found.all():
            raise ValueError(
                f"The model has no row {numbers[is_found.argmin()]}: it was never given, or was dropped or "
                "removed already. rows_ lists those that are present. Nothing was removed."
            )
        return positions

    @all_or_nothing
    def remove(self, rows: Any) -> Self:
        """Take rows out of the model. The others keep their numbers.

        The model then answers as one fitted on the rest would, but keeps the scaling, imputed values and
        levels that it learned at first. No later file or pickle holds the rows, their targets or their ids.

        Parameters
        ----------
        rows : int or array of int
            Row numbers, as `kneighbors` gives them. If one is not in `rows_`, or none would be left, a
            ValueError is raised and nothing is removed.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).remove([1])
        >>> model.rows_, model.kneighbors([[4]], return_distance=False)
        (array([0, 2]), array([[2]]))
        """
        self._resume()
        self._require_fitted()
        self._refuse_precomputed("remove cannot take rows out of", "smaller")
        positions = self._positions_of(rows)
        if len(positions) == self.n_samples_fit_:
            raise ValueError("remove would leave no rows, and a model needs one. Add the new rows first.")
        segments, numbers = self._segments.without(positions), self._numbers
        self._forget(positions)
        if compacted := segments.compacted():
            segments, kept = compacted
            numbers = numbers.take(kept)
            self._keep_only(kept)
            self._appender = self._appender.keeping("ids", "dropped")
        self._adopt(segments, numbers)
        return self

    def _forget(self, positions: Array) -> None:
        """These rows are removed, though they keep their positions for now."""

    def _keep_only(self, positions: Array) -> None:
        """The rows at these positions now have the positions 0, 1, 2 and so on."""

    def _export(self) -> dict[str, Any]:
        segments = self._segments
        fields = {"metric": segments.distance.export(), "by": self._by_column}
        return fields | segments.export() | self._numbers.export(segments.present)

    def _restore(self, state: State) -> None:
        matrix = restore_matrix(state, self._design.n_terms, self.n_jobs)
        is_mapped = isinstance(matrix, np.ndarray) and not matrix.flags.writeable
        index = make_index(matrix, Distance.restore(state.group("metric")), self.algorithm, is_mapped)
        groups = GroupLabels.restore(state.group("groups"), index.n_rows) if state.has("groups") else None
        self._by_column = state.value("by", str) if groups and state.has("by") else None
        self._appender = Appender()
        self._adopt_first(index, groups, RowNumbers.restore(state, index.n_rows))
