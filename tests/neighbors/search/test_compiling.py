"""The planner counts compiling as a cost. Here the scan's kernel passes for one that was never compiled."""

from types import SimpleNamespace

import numpy as np
import pytest

from fastclf import NearestNeighbors
from fastclf._neighbors.search import compiling, costs
from fastclf._neighbors.search.filters import Filter
from fastclf._neighbors.search.routes import KdTree

X = np.random.default_rng(0).normal(size=(20_000, 24))


@pytest.fixture
def new_process(monkeypatch):
    """Starts afresh, but for the saved notes. Returns the list that notes each scan."""
    monkeypatch.delenv("FASTCLF_COMPILE", raising=False)
    notes, scans, search = {}, [], Filter.search
    monkeypatch.setattr(Filter, "search", lambda *args: scans.append(1) or search(*args))
    monkeypatch.setattr(compiling.cache, "save_note", notes.__setitem__)
    monkeypatch.setattr(compiling.cache, "read_note", notes.get)

    def start():
        for route in (Filter, KdTree):
            kernel = SimpleNamespace(name=route.__name__, by_signature={}, is_new=lambda: True)
            monkeypatch.setattr(route, "compiling", compiling.CompileCost(kernel))
        scans.clear()
        return scans

    return start


def search():
    return NearestNeighbors(n_jobs=1).fit(X).kneighbors(X[:2000])


def test_a_small_first_job_does_not_wait_and_a_second_model_does(new_process):
    scans = new_process()
    first = search()
    assert not scans
    assert np.array_equal(search(), first)
    assert scans


def test_a_job_that_repays_the_wait_compiles_at_once(new_process, monkeypatch):
    monkeypatch.setattr(compiling, "COMPILE_CYCLES", 1e7)
    scans = new_process()
    search()
    assert scans


def test_missed_savings_add_up_across_processes(new_process, monkeypatch):
    monkeypatch.setattr(compiling, "COMPILE_CYCLES", 1e9)
    used = []
    for _ in range(8):
        scans = new_process()
        search()
        used.append(bool(scans))
    assert used == sorted(used) and not used[0] and used[-1]


def test_eager_compiling_can_be_asked_for(new_process, monkeypatch):
    monkeypatch.setenv("FASTCLF_COMPILE", "eager")
    scans = new_process()
    search()
    assert scans


def test_bands_of_length_do_not_pass_for_a_second_model(new_process, monkeypatch):
    monkeypatch.setattr(costs, "repays_bands", lambda *job: True)
    scans, rows = new_process(), X * np.exp(X[:, :1])
    model = NearestNeighbors(metric="inner_product", n_jobs=1).fit(rows)
    model.kneighbors(rows[:500])
    assert model._index._bands.built is None and not scans
