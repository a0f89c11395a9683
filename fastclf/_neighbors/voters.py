"""What the estimators that predict share: their targets, adding to them, and the vote."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._core.estimator import all_or_nothing
from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_choice, check_threshold
from fastclf._core.state import State
from fastclf._core.targets import as_labels
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.model import Classifier, Regressor
from fastclf.kernels._neighbors.heap import Best
from fastclf.kernels._runtime.compile import Array

from .base import NeighborsModel
from .fitting import Appender
from .queries import Search
from .voting import (
    TIE_BREAKS,
    Ballot,
    Labels,
    NumericTargets,
    as_vote_weights,
    check_weights,
    factors_by_output,
    vote_weights,
)


class VotingModel(NeighborsModel):
    _takes_several_outputs = True
    weights: Any
    fit: Callable[..., Self]
    _row_factors: Array | None = None  # `vote_weight`

    @functools.cached_property
    def _appender(self) -> Appender:
        return Appender()

    def _check_vote(self) -> None:
        check_weights(self.weights, self.metric)

    def _fit_targets(self, y: Any) -> None:
        raise NotImplementedError

    def _add_targets(self, y: Any, n: int) -> None:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, vote_weight: Any) -> None:
        self._check_vote()
        self._fit_rows(X)
        self._fit_targets(y)
        if vote_weight is not None:
            self._row_factors = as_vote_weights(vote_weight, self.n_samples_fit_)

    def _fit_more(self, X: Any, y: Any, vote_weight: Any) -> Self:
        if not self._resume():
            return self.fit(X, y, vote_weight=vote_weight)
        with self._counting_dropped():
            self._add(X, y, vote_weight)
        return self

    @on_complete_rows
    def _add(self, X: Any, y: Any, vote_weight: Any) -> None:
        earlier, n = self.n_samples_fit_, self._add_rows(X)
        if n:
            self._add_targets(y, n)
        if vote_weight is not None or self._row_factors is not None:
            old = np.ones(earlier) if self._row_factors is None else self._row_factors
            new = as_vote_weights(1 if vote_weight is None else vote_weight, n)
            self._row_factors = self._appender.append("vote_weight", old, new)

    def _class_factors(self, rows: Array | None = None) -> list[Array] | None:
        """As they are for a fit to these training rows, or to all."""
        return None

    def _ballot(self, best: Best, queries: range | Array, class_factors: list[Array] | None) -> Ballot:
        weights = vote_weights(self.weights, best.distances, queries)
        return Ballot(best.rows, weights, self.n_jobs, queries, self._row_factors, class_factors)

    def _ballots(self, search: Search, k: int) -> Iterator[tuple[slice, Ballot]]:
        self._check_vote()
        search.check_count(k)
        class_factors = self._class_factors()
        for block, best in search.blocks(k):
            yield block, self._ballot(best, range(block.start, block.stop), class_factors)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"vote_weight": self._row_factors}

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
            self._adopt_labels(labels, labels.totals())

    def _add_targets(self, y: Any, n: int) -> None:
        more = Labels.learn(y, n)
        self._include_classes(more.classes)
        more = more.with_classes(self._labels.classes)
        codes = self._appender.append("codes", self._labels.codes, more.codes, axis=1)
        self._adopt_labels(self._labels._replace(codes=codes), list(map(np.add, self._totals, more.totals())))

    def _class_factors(self, rows: Array | None = None) -> list[Array] | None:
        if self.class_weight is None:
            return None
        totals = self._totals if rows is None else self._labels.totals(rows)
        return factors_by_output(self._labels.classes, totals, self.class_weight)

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, vote_weight: Any = None) -> Self:
        """Add rows and their labels, encoded and scaled as the first were. The first call is a `fit`.

        New labels may come at any time. `classes` names some in advance, with a list for each output if
        there are several. Rows without a `vote_weight` have 1.
        """
        self._fit_more(X, y, vote_weight)
        if classes is not None:
            listed = classes if self.outputs_2d_ else [classes]
            self._include_classes([as_labels(output, len(output), "classes") for output in listed])
        return self

    def predict(self, X: Any) -> Array:
        """The class with most votes, by row and output. None predicts each training row from the rest."""
        search, k = self._search(X), self._count()
        classes, counts = self._labels.classes, np.array([k])
        codes = np.empty((len(classes), search.n_queries), np.int32)
        for block, ballot in self._ballots(search, k):
            codes[:, block] = self._labels.winners(ballot, counts, self.tie_break, self.threshold)[:, :, 0]
        return self._labels.decode(codes)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, as (rows, classes); a list of those for several outputs."""
        search = self._search(X)
        m, widths = search.n_queries, [len(classes) for classes in self._labels.classes]
        require_memory(8 * m * sum(widths), f"{sum(widths):,} shares for {m:,} rows", "Predict in batches.")
        shares = [np.empty((m, width)) for width in widths]
        for block, ballot in self._ballots(search, self._count()):
            for output, out in enumerate(shares):
                self._labels.shares(ballot, output, out[block])
        return shares if self.outputs_2d_ else shares[0]

    def _export(self) -> dict[str, Any]:
        return super()._export() | self._labels.export()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        labels = Labels.restore(state, self.n_samples_fit_)
        self._adopt_labels(labels, labels.totals())


class VotingRegressor(VotingModel, Regressor):
    def _fit_targets(self, y: Any) -> None:
        self._targets = NumericTargets.learn(y, self.n_samples_fit_)

    def _add_targets(self, y: Any, n: int) -> None:
        self._targets = self._targets.extended(NumericTargets.learn(y, n), self._appender)

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, *, vote_weight: Any = None) -> Self:
        """Add rows and their targets, encoded and scaled as the first were. The first call is a `fit`.

        Rows without a `vote_weight` have 1.
        """
        return self._fit_more(X, y, vote_weight)

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' targets. None predicts each training row from the rest."""
        search, k = self._search(X), self._count()
        means = np.empty((search.n_queries, *self._targets.values.shape[1:]))
        for block, ballot in self._ballots(search, k):
            means[block] = self._targets.averages(ballot, np.array([k])).reshape(means[block].shape)
        return means

    def _export(self) -> dict[str, Any]:
        return super()._export() | self._targets.export()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._targets = NumericTargets.restore(state, self.n_samples_fit_)
