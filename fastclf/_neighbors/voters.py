"""What the estimators that predict share: their targets, adding to them, and the vote."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, CellError
from fastclf._core.estimator import all_or_nothing
from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_choice, check_threshold
from fastclf._core.scores.predictions import accuracy, r_squared
from fastclf._core.state import State
from fastclf._core.targets import as_labels, require_aligned
from fastclf._data.model import Classifier, Regressor
from fastclf.kernels._neighbors.heap import NO_ROW, Best
from fastclf.kernels._runtime.compile import Array

from .base import NeighborsModel
from .queries import Search
from .storing import Batch
from .voting import (
    TIE_BREAKS,
    Ballot,
    Labels,
    NumericTargets,
    as_vote_weights,
    check_weights,
    factors_by_output,
    joined_classes,
    ragged_vote_weights,
    vote_weights,
)


class VotingModel(NeighborsModel):
    _takes_several_outputs = True
    weights: Any
    fit: Callable[..., Self]
    _row_factors: Array | None = None  # `vote_weight`

    def _check_vote(self) -> None:
        check_weights(self.weights, self.metric)

    def _fit_targets(self, y: Any) -> None:
        raise NotImplementedError

    def _add_targets(self, y: Any, n: int) -> None:
        raise NotImplementedError

    def _store_targets(self, batch: Batch, y: Any, vote_weight: Any) -> None:
        earlier, y = self._segments.n_positions - batch.n, batch.kept(y, "y")
        if not earlier:
            self._fit_targets(y)
        elif batch.n:
            self._add_targets(y, batch.n)
        if vote_weight is not None or self._row_factors is not None:
            new = as_vote_weights(
                1 if vote_weight is None else batch.kept(vote_weight, "vote_weight"), batch.n
            )
            old = np.ones(earlier) if self._row_factors is None else self._row_factors
            self._row_factors = self._appender.append("vote_weight", old, new)

    def _store(self, X: Any, y: Any, vote_weight: Any, ids: Any, by: Any) -> Self:
        self._check_vote()
        with self._storing(X, y, ids, by) as batch:
            self._store_targets(batch, y, vote_weight)
        return self

    def _fit_more(self, X: Any, y: Any, vote_weight: Any, ids: Any, by: Any) -> Self:
        if not self._resume():
            return self.fit(X, y, vote_weight=vote_weight, ids=ids, by=by)
        return self._store(X, y, vote_weight, ids, by)

    def _keep_only(self, positions: Array) -> None:
        if self._row_factors is not None:
            self._row_factors = self._row_factors[positions]

    def _class_factors(self, rows: Array | None = None) -> list[Array] | None:
        """As they are for a fit to these training rows, or to all."""
        return None

    def _ballot(self, best: Best, queries: range | Array, class_factors: list[Array] | None) -> Ballot:
        rows = best.rows
        if self._has_groups and (rows[:, -1] == NO_ROW).any():
            is_found = rows != NO_ROW
            if not is_found[:, 0].all():
                query, hint = (
                    int(queries[int(is_found[:, 0].argmin())]),
                    "Add rows to it, or leave this one out.",
                )
                raise CellError("No training row can vote for the group", query, self._by_column, hint)
            weights = ragged_vote_weights(self.weights, best.distances, is_found.sum(axis=1), queries)
            rows = np.where(is_found, rows, rows[:, :1])
        else:
            weights = vote_weights(self.weights, best.distances, queries)
        return Ballot(rows, weights, self.n_jobs, queries, self._row_factors, class_factors)

    def _trial_ballot(self) -> Ballot:
        return Ballot(np.zeros((1, 1), np.int64), np.ones((1, 1)), self.n_jobs, range(1))

    def _ballots(self, search: Search, k: int) -> Iterator[tuple[slice, Ballot]]:
        self._check_vote()
        search.check_count(k)
        class_factors = self._class_factors()
        for block, best in search.blocks(k):
            yield block, self._ballot(best, range(block.start, block.stop), class_factors)

    def _export(self) -> dict[str, Any]:
        factors = None if self._row_factors is None else self._row_factors[self._segments.present]
        return super()._export() | {"vote_weight": factors}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if state.has("vote_weight"):
            self._row_factors = factors = state.array("vote_weight", (self.n_samples_fit_,), np.float64)
            state.require(
                0 <= factors.min() <= factors.max() <= MAX_MAGNITUDE, "has an unusable 'vote_weight'"
            )


class VotingClassifier(VotingModel, Classifier):
    tie_break: str
    class_weight: Any
    threshold: float | None
    _named: list[Array] | None = None  # the classes that `partial_fit` was told of, which stay without rows

    def _check_vote(self) -> None:
        super()._check_vote()
        check_choice("tie_break", self.tie_break, TIE_BREAKS)

    def _fit_targets(self, y: Any) -> None:
        labels = Labels.learn(y, self.n_samples_fit_)
        self._adopt_labels(labels, labels.totals())
        self._class_factors()
        for classes in labels.classes if self.threshold is not None else ():
            check_threshold(self.threshold, max(2, len(classes)))  # `partial_fit` may bring the second

    def _adopt_labels(self, labels: Labels, totals: list[Array]) -> None:
        self._labels, self._totals = labels, totals
        self.outputs_2d_ = len(labels.classes) > 1
        self.classes_ = labels.classes if self.outputs_2d_ else labels.classes[0]

    def _include_classes(self, classes: list[Array]) -> None:
        labels = self._labels.with_classes(classes)
        if labels is not self._labels:
            totals = [np.zeros(len(wider), np.int64) for wider in labels.classes]
            for new, wider, earlier, old in zip(
                totals, labels.classes, self._labels.classes, self._totals, strict=True
            ):
                new[wider.searchsorted(earlier)] = old
            self._adopt_labels(labels, totals)

    def _add_targets(self, y: Any, n: int) -> None:
        more = Labels.learn(y, n)
        self._include_classes(more.classes)
        more = more.with_classes(self._labels.classes)
        codes = self._appender.append("codes", self._labels.codes, more.codes, axis=1)
        self._adopt_labels(self._labels._replace(codes=codes), list(map(np.add, self._totals, more.totals())))

    def _forget(self, positions: Array) -> None:
        """A class goes with its last row."""
        labels = self._labels
        totals = list(map(np.subtract, self._totals, labels.totals(positions)))
        are_kept = [counts > 0 for counts in totals]
        for is_kept, classes, named in zip(are_kept, labels.classes, self._named or (), strict=False):
            is_kept[classes.searchsorted(named)] = True
        if all(map(np.all, are_kept)):
            self._totals = totals
            return
        self._adopt_labels(labels.only(are_kept), list(map(np.compress, are_kept, totals)))
        self._class_factors()

    def _keep_only(self, positions: Array) -> None:
        super()._keep_only(positions)
        self._labels = self._labels.take(positions)

    def _compile_vote(self) -> None:
        self._labels.winners(self._trial_ballot(), np.array([1]), "lowest")
        self._labels.shares(self._trial_ballot(), 0, np.empty((1, len(self._labels.classes[0]))))

    def _class_factors(self, rows: Array | None = None) -> list[Array] | None:
        if self.class_weight is None:
            return None
        totals = self._totals if rows is None else self._labels.totals(rows)
        return factors_by_output(self._labels.classes, totals, self.class_weight)

    @all_or_nothing
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, vote_weight: Any = None, ids: Any = None, by: Any = None
    ) -> Self:
        """Add rows and their labels, encoded and scaled as the first were. The first call is a `fit`.

        Parameters
        ----------
        X, y, vote_weight, ids, by
            As for `fit`. New labels and new groups may come at any time. Rows without a `vote_weight` have 1.
        classes : array, optional
            Labels that get a column of `predict_proba` even while they have no rows. For several outputs,
            a list with an array for each.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0]], ["a"]).partial_fit([[9]], ["b"]).predict([[8]]).tolist()
        ['b']
        """
        self._fit_more(X, y, vote_weight, ids, by)
        if classes is not None:
            listed = classes if self.outputs_2d_ else [classes]
            named = [as_labels(output, len(output), "classes") for output in listed]
            self._include_classes(named)
            self._named = list(map(joined_classes, named, self._named or named))
        return self

    def predict(self, X: Any, *, where: Any = None, by: Any = None) -> Array:
        """The class with most votes.

        Parameters
        ----------
        X : array, sparse matrix, frame or None
            The queries. None predicts each row in `rows_` from the others.
        where, by
            As for `kneighbors`. A group with fewer rows than `n_neighbors` votes with those that it has, and
            one with none raises a ValueError.

        Returns
        -------
        array of shape (queries,), or (queries, outputs) for several

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0], [1], [9]], ["a", "b", "c"])
        >>> model.predict([[2]]).tolist(), model.predict([[2]], where=[True, False, True]).tolist()
        (['b'], ['a'])
        """
        search, k = self._search(X, where, by), self._count()
        classes, counts = self._labels.classes, np.array([k])
        codes = np.empty((len(classes), search.n_queries), np.int32)
        for block, ballot in self._ballots(search, k):
            codes[:, block] = self._labels.winners(ballot, counts, self.tie_break, self.threshold)[:, :, 0]
        return self._labels.decode(codes)

    def predict_proba(self, X: Any, *, where: Any = None, by: Any = None) -> Any:
        """Each class's share of the vote.

        Parameters
        ----------
        X, where, by
            As for `predict`.

        Returns
        -------
        array of shape (queries, classes), or a list of them for several outputs

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> KNeighborsClassifier(4).fit([[0], [1], [2], [3]], ["a", "a", "a", "b"]).predict_proba([[1]])
        array([[0.75, 0.25]])
        """
        search = self._search(X, where, by)
        m, widths = search.n_queries, [len(classes) for classes in self._labels.classes]
        require_memory(8 * m * sum(widths), f"{sum(widths):,} shares for {m:,} rows", "Predict in batches.")
        shares = [np.empty((m, width)) for width in widths]
        for block, ballot in self._ballots(search, self._count()):
            for output, out in enumerate(shares):
                self._labels.shares(ballot, output, out[block])
        return shares if self.outputs_2d_ else shares[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None) -> float:
        """The share of rows whose labels are all predicted correctly.

        Parameters
        ----------
        X, by
            As for `predict`.
        y : array
            The true labels.
        sample_weight : array, optional
            How much each row counts.

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0], [9]], ["a", "b"]).score([[1], [2]], ["a", "b"])
        0.5
        """
        require_aligned(X, y=y, sample_weight=sample_weight, by=by)
        return accuracy(y, self.predict(X) if by is None else self.predict(X, by=by), sample_weight)

    def _export(self) -> dict[str, Any]:
        named = None if self._named is None else [{"classes": classes} for classes in self._named]
        return super()._export() | self._labels.take(self._segments.present).export() | {"named": named}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        labels = Labels.restore(state, self.n_samples_fit_)
        self._adopt_labels(labels, labels.totals())
        if state.has("named"):
            self._named = named = [output.array("classes", (None,)) for output in state.groups("named")]
            are_known = len(named) == len(labels.classes) and all(
                map(np.all, map(np.isin, named, labels.classes))
            )
            state.require(are_known, "has 'named' classes that it lacks")


class VotingRegressor(VotingModel, Regressor):
    def _fit_targets(self, y: Any) -> None:
        self._targets = NumericTargets.learn(y, self.n_samples_fit_)

    def _add_targets(self, y: Any, n: int) -> None:
        self._targets = self._targets.extended(NumericTargets.learn(y, n), self._appender)

    def _keep_only(self, positions: Array) -> None:
        super()._keep_only(positions)
        self._targets = NumericTargets(self._targets.values[positions])

    def _compile_vote(self) -> None:
        self._targets.averages(self._trial_ballot(), np.array([1]))

    @all_or_nothing
    def partial_fit(
        self, X: Any, y: Any, *, vote_weight: Any = None, ids: Any = None, by: Any = None
    ) -> Self:
        """Add rows and their targets, encoded and scaled as the first were. The first call is a `fit`.

        Parameters
        ----------
        X, y, vote_weight, ids, by
            As for `fit`. New groups may come at any time. Rows without a `vote_weight` have 1.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsRegressor
        >>> KNeighborsRegressor(2).fit([[0]], [1]).partial_fit([[9]], [2]).predict([[8]])
        array([1.5])
        """
        return self._fit_more(X, y, vote_weight, ids, by)

    def predict(self, X: Any, *, where: Any = None, by: Any = None) -> Array:
        """The mean of the neighbours' targets.

        Parameters
        ----------
        X : array, sparse matrix, frame or None
            The queries. None predicts each row in `rows_` from the others.
        where, by
            As for `kneighbors`. A group with fewer rows than `n_neighbors` gives the mean of those that it
            has, and one with none raises a ValueError.

        Returns
        -------
        array of shape (queries,), or (queries, outputs) if y was a matrix

        Examples
        --------
        >>> from fastclf import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1], [2]], [10, 20, 60], by=["a", "a", "b"])
        >>> model.predict([[0], [0]], by=["a", "b"])
        array([15., 60.])
        """
        search, k = self._search(X, where, by), self._count()
        means = np.empty((search.n_queries, *self._targets.values.shape[1:]))
        for block, ballot in self._ballots(search, k):
            means[block] = self._targets.averages(ballot, np.array([k])).reshape(means[block].shape)
        return means

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None) -> float:
        """The coefficient of determination R², averaged over the outputs.

        Parameters
        ----------
        X, by
            As for `predict`.
        y : array
            The true targets.
        sample_weight : array, optional
            How much each row counts.

        Examples
        --------
        >>> from fastclf import KNeighborsRegressor
        >>> KNeighborsRegressor(1).fit([[0], [9]], [0, 4]).score([[1], [8]], [0, 4])
        1.0
        """
        require_aligned(X, y=y, sample_weight=sample_weight, by=by)
        return r_squared(y, self.predict(X) if by is None else self.predict(X, by=by), sample_weight)

    def _export(self) -> dict[str, Any]:
        return super()._export() | NumericTargets(self._targets.values[self._segments.present]).export()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._targets = NumericTargets.restore(state, self.n_samples_fit_)
