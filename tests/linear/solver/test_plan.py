"""The table of which methods a fit uses, and its one budget of iterations."""

import numpy as np
import pytest
from scipy import sparse

from fastclf import ConvergenceWarning, LogisticRegression
from fastclf._core.coded import Coded, TermLayout
from fastclf._linear.solver import problem
from fastclf._linear.solver.costs import FitCosts
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.plan import Request, has_too_many_coefficients, plan
from tests.linear.logistic.fits import observations

NONE, FIRTH, L2, L1 = Penalty(), Penalty(firth=True), Penalty(1.0), Penalty(1.0, 1.0)


def one_row(storage, terms):
    """Sparse rows have 30 entries, and coded ones 8 numbers and one category."""
    if storage == "sparse":
        return sparse.csr_array(1.0 * (np.arange(terms) < 30)[None])
    if storage == "coded":
        layout = TermLayout(np.arange(8), np.array([8]), np.array([terms - 8]), np.full(terms, 1 / terms))
        return Coded(np.ones((1, 8)), np.zeros((1, 1), np.int32), layout)
    return np.ones((1, terms))


@pytest.mark.parametrize(
    ("storage", "rows", "terms", "classes", "penalty", "asked", "expected"),
    [
        ("dense", 500, 7, 2, NONE, {}, "COMPILED_NEWTON NEWTON"),
        ("dense", 500, 7, 2, L2, {"is_warm": True}, "NEWTON"),
        ("dense", 500, 7, 2, FIRTH, {}, "NEWTON"),
        ("dense", 500, 7, 3, L2, {}, "NEWTON"),
        ("dense", 10**6, 32, 2, NONE, {}, "NEWTON"),
        ("dense", 10**5, 100, 2, L1, {}, "NEWTON"),
        ("dense", 20_000, 1000, 2, NONE, {}, "NEWTON"),
        ("dense", 20_000, 1000, 2, L2, {}, "LBFGS* NEWTON"),
        ("dense", 50_000, 60, 10, L2, {}, "NEWTON*"),
        ("dense", 60_000, 784, 10, L2, {}, "LBFGS"),
        ("dense", 500, 20_000, 2, L2, {}, "ROW_SPACE LBFGS"),
        ("dense", 300, 5000, 2, L2, {}, "ROW_SPACE NEWTON_CG"),
        ("dense", 1000, 20_000, 2, L1, {}, "WORKING_SETS"),
        ("sparse", 10**5, 50_000, 2, L2, {}, "NEWTON_CG"),
        ("sparse", 10**5, 50_000, 20, L2, {}, "SPARSE_NEWTON_CG"),
        ("sparse", 10**5, 50_000, 2, L1, {}, "COORDINATE_DESCENT WORKING_SETS"),
        ("sparse", 10**5, 50_000, 3, L1, {}, "WORKING_SETS"),
        ("coded", 500_000, 500, 2, NONE, {}, "NEWTON"),
        ("coded", 500_000, 20_000, 2, L2, {}, "NEWTON"),
        ("coded", 500_000, 20_000, 2, L1, {}, "WORKING_SETS"),
        ("sparse", 5700, 600, 10, L2, {}, "SPARSE_NEWTON_CG"),
        ("streamed", 10**7, 1000, 2, L2, {}, "NEWTON"),
        ("streamed", 10**7, 1000, 2, L1, {}, "NEWTON"),
        ("streamed", 10**7, 3000, 2, L1, {}, "WORKING_SETS"),
    ],
)
def test_the_stages_of_each_kind_of_fit(storage, rows, terms, classes, penalty, asked, expected):
    """A star marks a stage that defers the Hessian."""
    costs = FitCosts(one_row(storage, terms), rows, 1 if classes == 2 else classes, storage != "streamed")
    stages = plan(costs, penalty, Request(has_too_many_coefficients(costs, penalty.shrinks), **asked))
    assert " ".join(stage.method.name + "*" * stage.defers_hessian for stage in stages) == expected


def test_max_iter_does_not_choose_the_method(monkeypatch):
    monkeypatch.delattr(problem, "WorkingSets")
    X, y = observations(3001, 600, 2, 0, 0.02)
    brief, patient = (LogisticRegression(l1_ratio=1, max_iter=n).fit(X, y) for n in (20, 1000))
    assert brief.n_iter_ == patient.n_iter_ and np.array_equal(brief.coef_, patient.coef_)


def test_the_stages_share_max_iter(monkeypatch):
    monkeypatch.setattr("fastclf._linear.solver.plan._patience", lambda costs: 2)
    X, y = observations(500, 700)
    needed = LogisticRegression(C=100).fit(X, y).n_iter_[0]
    assert needed > 5
    with pytest.warns(ConvergenceWarning):
        assert LogisticRegression(C=100, max_iter=needed - 2).fit(X, y).n_iter_ == needed - 2


def test_a_tiny_fit_keeps_its_method_and_its_budget_under_a_small_max_iter():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
    patient = LogisticRegression().fit(X, y)
    assert np.array_equal(LogisticRegression(max_iter=8).fit(X, y).coef_, patient.coef_)
    with pytest.warns(ConvergenceWarning):
        assert LogisticRegression(max_iter=1).fit(X, y).n_iter_ == 1
