"""Searches on the matrix unit have the naive bits. `test_portable.py` runs them on any processor."""

import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastclf._neighbors.search import graph
from fastclf._neighbors.search.filters import Filter
from fastclf._neighbors.search.formats import BYTE_QUADS, Format
from fastclf.kernels._neighbors import split
from fastclf.kernels._neighbors.heap import empty_best
from fastclf.kernels._neighbors.scan import amx
from fastclf.kernels._neighbors.scope import Scope
from tests import naive
from tests.neighbors.search.test_routes import space_of
from tests.neighbors.tables import KINDS, assert_same_bits, rows_and_queries

pytestmark = pytest.mark.skipif(not amx.may_use_amx(), reason="this processor has no matrix unit")


@pytest.fixture
def always_amx(monkeypatch):
    monkeypatch.setattr(Format, "uses_amx", lambda *_: True)
    monkeypatch.setattr(split, "TASK_CYCLES", 20_000)
    monkeypatch.setattr(split, "MIN_PART_ROWS_PER_NEIGHBOR", 64)


@settings(max_examples=60)
@given(
    kind=st.sampled_from(sorted(KINDS)),
    n=st.sampled_from([32, 64, 97, 2500]),
    m=st.sampled_from([1, 16, 17, 32, 33, 70]),
    d=st.sampled_from([1, 5, 60, 64, 65, 69, 128, 133, 197]),  # whole steps, short ones, and overlapping ones
    k=st.sampled_from([1, 10, 30]),
)
def test_a_scan_never_discards_a_true_neighbor(always_amx, kind, n, m, d, k):
    X, Q = rows_and_queries(kind, n, m, d, dtype=np.float32)
    route, best = Filter(space_of(X), BYTE_QUADS), empty_best(m, k)
    answered = np.isfinite(route.search(route.build(1), Q, best, Scope(), math.inf, 1))
    expected = naive.kneighbors(X, Q, k)
    assert_same_bits([side[answered] for side in best], [side[answered] for side in expected])
    assert kind != "normal" or answered.mean() > 0.9


@pytest.mark.parametrize(("kind", "d"), [("normal", 133), ("low rank", 65), ("uniform", 2)])
def test_a_graph_never_discards_a_true_neighbor(always_amx, kind, d):
    X = rows_and_queries(kind, 2777, 1, d, dtype=np.float32)[0]
    route, best = Filter(space_of(X), BYTE_QUADS), empty_best(len(X), 4)
    unanswered = graph.search_graph(route, route.build(1), 4, best, Scope(), math.inf, 1)
    checked = np.setdiff1d(np.arange(0, len(X), 7), unanswered)
    assert_same_bits([side[checked] for side in best], naive.kneighbors(X, X[checked], 4))
    assert len(unanswered) < 10


@pytest.mark.skipif(not amx.IS_NATIVE, reason="only the real unit is asked for")
def test_a_refusal_leaves_the_search_to_vectors():
    program = """
import ctypes, numpy as np, fastclf
from fastclf.kernels._neighbors.scan.amx import may_use_amx
from fastclf.kernels._neighbors.scope import Scope
from tests import naive

too_small = ctypes.create_string_buffer(8192)
assert ctypes.CDLL(None).sigaltstack((ctypes.c_size_t * 3)(ctypes.addressof(too_small), 0, 8192), None) == 0
X = np.random.default_rng(0).normal(size=(4000, 100)).astype("f4")
rows = fastclf.NearestNeighbors().fit(X).kneighbors(X[:500])[1]
assert may_use_amx.cache_info().misses == 1 and not may_use_amx()
assert np.array_equal(rows[:20], naive.kneighbors(X, X[:20], 5)[1])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
