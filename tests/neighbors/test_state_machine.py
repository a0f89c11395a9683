"""Seeded runs of fits, additions, removals, saves and queries, each beside a naive twin."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastclf
from fastclf import KNeighborsClassifier, NearestNeighbors
from fastclf._neighbors.search import groups as grouped
from tests.neighbors.mirror import Mirror
from tests.neighbors.tables import KINDS, assert_same_bits

K = 4


class Run:
    """A classifier and a plain search that go through the same changes as their `Mirror`."""

    def __init__(self, seed, path, *, kind="tenths", d=5, n=150, stored=np.asarray, groups=1, **options):
        self.rng, self.path, self.stored, self.n_groups = np.random.default_rng(seed), path, stored, groups
        self.pool, self.n = KINDS[kind](self.rng, (4 * n, d)), n
        options = {"n_neighbors": K, "missing": "drop", "metric": "euclidean"} | options
        self.voter, self.searcher = KNeighborsClassifier(**options), NearestNeighbors(**options)
        self.fit()

    def draw(self, m, missing=0.0):
        """Half of the rows are of group 0."""
        X = self.pool[self.rng.integers(len(self.pool), size=m)]
        X[self.rng.random(m) < missing, 0] = np.nan
        groups = self.rng.integers(self.n_groups, size=m) * (self.rng.random(m) < 0.5)
        return X, self.rng.geometric(0.6, m), groups

    def by(self, groups):
        return {"by": groups} if self.n_groups > 1 else {}

    def _store(self, method, X, y, groups):
        given = len(self.mirror.X)
        for model in (self.voter, self.searcher):
            getattr(model, method)(
                self.stored(X), y, ids=-np.arange(given - len(X), given), **self.by(groups)
            )

    def fit(self):
        rows = self.draw(self.n, self.rng.choice([0, 0.05]))
        self.mirror = Mirror.of(*rows, self.voter.metric)
        self._store("fit", *rows)

    def add(self):
        rows = self.draw(self.rng.choice([1, 2, 20, self.n // 2]), 0.1)
        self.mirror = self.mirror.adding(*rows)
        self._store("partial_fit", *rows)

    def remove(self):
        present = self.mirror.rows
        count = min(self.rng.choice([1, 5, len(present) // 3]), max(0, len(present) - self.n // 2))
        rows = self.rng.choice(present, count, replace=False)
        self.mirror = self.mirror.removing(rows)
        self.voter.remove(rows)
        self.searcher.remove(rows)

    def reload(self):
        fastclf.save(self.voter, self.path)
        self.voter = fastclf.load(self.path, mmap=self.rng.random() < 0.5)
        self.searcher = pickle.loads(pickle.dumps(self.searcher))

    def prepare(self):
        self.searcher.prepare(int(self.rng.choice([1, 30])))

    def check(self):
        mirror, rng = self.mirror, self.rng
        for model in (self.voter, self.searcher):
            assert_array_equal(model.rows_, mirror.rows)
            assert_array_equal(model.ids_[mirror.rows], -mirror.rows)
        where = rng.random(len(mirror.X)) < rng.choice([0.3, 0.9]) if rng.random() < 0.5 else None
        Q, _, by = (None, None, None) if rng.random() < 0.15 else self.draw(rng.choice([1, 3, 30]))
        X, options = None if Q is None else self.stored(Q), {"where": where} | self.by(by)
        expected = mirror.kneighbors(Q, K, by, where)
        assert_same_bits(self.searcher.kneighbors(X, **options), expected)
        radius = float(np.median(expected[0]))
        distances, rows = self.searcher.radius_neighbors(X, radius, **options)
        for query, (all_distances, all_rows) in enumerate(mirror.ranked(Q, by, where)):
            is_near = all_distances <= radius
            assert_same_bits((distances[query], rows[query]), (all_distances[is_near], all_rows[is_near]))
        shares = mirror.shares(Q, K, by, where)
        if np.isnan(shares).any():
            with pytest.raises(ValueError, match="No training row can vote"):
                self.voter.predict_proba(X, **options)
        else:
            assert_array_equal(self.voter.predict_proba(X, **options), shares)
            assert_array_equal(self.voter.predict(X, **options), self.voter.classes_[shares.argmax(axis=1)])

    def go(self, steps):
        changes = [self.add, self.remove, self.reload, self.prepare, self.fit]
        for _ in range(steps):
            self.rng.choice(changes, p=[0.4, 0.42, 0.1, 0.05, 0.03])()
            self.check()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastclf"


@pytest.mark.parametrize("groups", [1, 3, 40])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "kd_tree"},
        {"metric": "cosine", "kind": "normal"},
        {"stored": sparse.csr_array, "kind": "mostly zero", "d": 20},
    ],
    ids=["plain", "tree", "cosine", "sparse"],
)
def test_a_model_follows_its_twin(path, options, groups):
    Run(groups, path, groups=groups, **options).go(40)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_groups_with_indexes_of_their_own_follow_the_twin(path, stored, monkeypatch):
    monkeypatch.setattr(grouped, "MAX_SHARED_CYCLES", 2000)
    Run(0, path, groups=6, stored=stored, algorithm="kd_tree").go(40)
