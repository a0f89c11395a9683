"""Interior points, which take over a weak lasso from proximal gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import ConvergenceWarning, LogisticRegression, logistic_path
from fastclf._linear.solver import problem, working_sets
from fastclf._linear.solver.plan import Method, Stage
from tests.linear.logistic.fits import observations
from tests.linear.solver.test_optimality import random_problem, short_texts, violation

pytestmark = pytest.mark.filterwarnings("error::fastclf.ConvergenceWarning")


@pytest.fixture
def outcomes(monkeypatch):
    """Whether each run of interior points converged."""
    seen, minimise = [], working_sets.minimise_from_within

    def recorded(*args):
        result = minimise(*args)
        seen.append(result.converged)
        return result

    monkeypatch.setattr(working_sets, "minimise_from_within", recorded)
    return seen


def force_interior_points(monkeypatch):
    monkeypatch.setattr(problem, "plan", lambda *args: [Stage(Method.WORKING_SETS)])
    monkeypatch.setattr(working_sets.WorkingSets, "_methods", lambda *args: ["interior"])


@pytest.fixture
def impatient(monkeypatch):
    """Proximal gradients are tried first, and give up at once."""
    monkeypatch.setattr("fastclf._linear.solver.matrix_free.PATIENT_PRODUCTS", 2)
    monkeypatch.setattr(working_sets, "PRODUCTS_PER_HESSIAN", 0)


# The last is a tall elastic net at C=1e6, whose only slow direction is a shift of all classes.
@pytest.mark.parametrize("seed", [*range(28), 555])
def test_random_problems(monkeypatch, outcomes, seed):
    force_interior_points(monkeypatch)
    X, y, weights, parameters = random_problem(seed)
    parameters["l1_ratio"] = parameters["l1_ratio"] or 1
    assert violation(LogisticRegression(**parameters).fit(X, y, weights), X, y, weights) < 1e-6
    assert outcomes and all(outcomes)


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 1), (3, 1), (4, 0.5)])
def test_the_zeros_are_those_of_the_active_set_method(monkeypatch, classes, l1_ratio):
    X, y = observations(301, 67, classes)
    expected = LogisticRegression(C=0.2, l1_ratio=l1_ratio).fit(X, y)
    force_interior_points(monkeypatch)
    model = LogisticRegression(C=0.2, l1_ratio=l1_ratio).fit(X, y)
    assert 0.1 < (expected.coef_ == 0).mean() < 0.9
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-6)


def test_an_even_number_of_classes_leaves_a_zero_in_every_column(monkeypatch):
    force_interior_points(monkeypatch)
    X, y = observations(501, 20, 4)
    assert (LogisticRegression(C=10, l1_ratio=1).fit(X, y).coef_ == 0).any(axis=0).all()


def test_several_classes_of_rare_words_need_no_hessian(monkeypatch, outcomes):
    monkeypatch.setattr(working_sets, "MAX_HESSIAN_SIZE", 300)
    X, y = short_texts(1501, 0)
    y[::3] = 2
    model = LogisticRegression(C=100, l1_ratio=1).fit(X, y)
    assert outcomes and all(outcomes)
    assert np.count_nonzero(model.coef_) > 1000 and violation(model, X, y, None) < 1e-6


def test_a_path_goes_on_from_each_fit(monkeypatch, impatient, outcomes):
    X, y = observations(1501, 300, 3, 0, 0.05)
    path = logistic_path(X, y, Cs=[0.3, 1, 3])
    assert len(outcomes) >= 3 and all(outcomes)
    monkeypatch.setattr(problem, "plan", lambda *args: [Stage(Method.NEWTON)])
    for C, coef in zip(path.Cs, path.coef, strict=True):
        by_hessians = LogisticRegression(C=C, l1_ratio=1).fit(X, y)
        assert_allclose(coef, by_hessians.coef_, atol=1e-5)


def test_a_hessian_takes_over_if_they_fail(monkeypatch, impatient, outcomes):
    monkeypatch.setattr("fastclf._linear.solver.interior.PrimalDual.step_share", 50)
    X, y = observations(1501, 300, 3, 0, 0.05)
    model = LogisticRegression(C=10, l1_ratio=1).fit(X, y)
    assert outcomes == [False]
    assert model.n_iter_[0] < 20 and violation(model, X, y, None) < 1e-6


def test_a_failure_with_no_room_for_a_hessian_warns(monkeypatch, impatient, outcomes):
    monkeypatch.setattr("fastclf._linear.solver.interior.PrimalDual.step_share", 50)
    monkeypatch.setattr(working_sets, "MAX_HESSIAN_SIZE", 0)
    X, y = observations(1501, 300, 3, 0, 0.05)
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=10, l1_ratio=1).fit(X, y)
    assert outcomes == [False] and model.score(X, y) > 0.6


def test_some_method_is_left_when_a_stage_outgrows_its_hessian(monkeypatch):
    """Copies still have room then, but a stage that has left them does not go back."""
    fit_columns = working_sets.WorkingSets._fit_columns

    def then_too_many(self, *args):
        monkeypatch.setattr(working_sets, "MAX_HESSIAN_SIZE", 500)
        self._failed |= {"proximal", "interior"}
        return fit_columns(self, *args)

    monkeypatch.setattr(working_sets.WorkingSets, "_fit_columns", then_too_many)
    monkeypatch.setattr(working_sets, "hessian_work", lambda *args: 1e30)
    monkeypatch.setattr(working_sets, "next_factor", lambda *args: 1.0)
    X, y = observations(1501, 900, 3, 0, 0.05)
    assert violation(LogisticRegression(C=0.3, l1_ratio=1).fit(X, y), X, y, None) < 1e-6
