"""A slow, obvious twin of a model whose rows come and go: plain arrays with an entry for each row number."""

import numpy as np

from tests import naive


class Mirror:
    """Each change gives a new one."""

    def __init__(self, X, y, groups, is_present, metric):
        self.X, self.y, self.groups, self.is_present, self.metric = X, y, groups, is_present, metric

    @classmethod
    def of(cls, X, y, groups, metric):
        return cls(X, y, groups, ~np.isnan(X).any(axis=1), metric)

    @property
    def rows(self):
        return np.flatnonzero(self.is_present)

    def adding(self, X, y, groups):
        more = self.of(X, y, groups, self.metric)
        names = ("X", "y", "groups", "is_present")
        return Mirror(*(np.concatenate([vars(self)[name], vars(more)[name]]) for name in names), self.metric)

    def removing(self, rows):
        is_present = self.is_present.copy()
        is_present[rows] = False
        return Mirror(self.X, self.y, self.groups, is_present, self.metric)

    def ranked(self, Q, by, where=None):
        """For each query, the distances and numbers of all the rows that it may find, nearest first."""
        rows = self.rows
        table = naive.distances(self.X[rows] if Q is None else Q, self.X[rows], self.metric)
        is_allowed = (self.groups[rows] if Q is None else by)[:, None] == self.groups[rows]
        if where is not None:
            is_allowed &= where[rows]
        if Q is None:
            np.fill_diagonal(is_allowed, False)
        for distances, allowed in zip(table, is_allowed, strict=True):
            order = distances[allowed].argsort(kind="stable")
            yield distances[allowed][order], rows[allowed][order]

    def kneighbors(self, Q, k, by, where=None):
        ranked = list(self.ranked(Q, by, where))
        distances, rows = np.full((len(ranked), k), np.inf), np.full((len(ranked), k), -1)
        for query, (own_distances, own_rows) in enumerate(ranked):
            distances[query, : len(own_rows)], rows[query, : len(own_rows)] = own_distances[:k], own_rows[:k]
        return distances, rows

    def shares(self, Q, k, by, where=None):
        """Of equal votes, among the classes that are present. NaN for a query that finds nothing."""
        rows, classes = self.kneighbors(Q, k, by, where)[1], np.unique(self.y[self.rows])
        tallies = ((self.y[rows][:, :, None] == classes) & (rows >= 0)[:, :, None]).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return tallies / tallies.sum(axis=1, keepdims=True)
