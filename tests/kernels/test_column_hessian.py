"""The Hessian of a lasso's working set, in either precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastclf import LogisticRegression
from fastclf._linear.solver import chosen_columns as columns
from fastclf._linear.solver.likelihood import Likelihood, Standardiser
from fastclf._linear.solver.objective import Objective
from fastclf._linear.solver.source import Block, InMemory
from tests.linear.logistic.fits import observations
from tests.linear.solver.test_optimality import violation
from tests.naive import information


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-6), (np.float64, 2e-11)])  # with the damping
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (64, 3), (129, 24), (300, 50), (515, 101)])
def test_rows_that_join_in_two_lots(n, d, classes, dtype, error):
    rng = np.random.default_rng(n)
    X, weights = rng.normal(size=(n, d)), rng.uniform(0.5, 2, n)
    block, outputs = Block(X, rng.integers(0, classes, n, np.int32), weights), 1 if classes == 2 else classes
    theta = rng.normal(size=(outputs, 1 + d)) / np.sqrt(d)
    likelihood = Likelihood(InMemory(block), Standardiser(np.zeros(d), np.ones(d), None))
    likelihood.derivatives(theta, False)
    copies = columns.Copies(likelihood, block)
    copies.hessian_dtype = dtype
    objective = columns.ColumnObjective(
        copies, Objective(likelihood, np.ones(theta.shape, bool), None, np.ones(1 + d))
    )
    objective.choose(np.arange(theta.size))
    curvature = objective.at(theta.reshape(1, -1), True).curvature
    expected = information(theta, X, weights)  # which leaves out the first of several classes
    first = theta.size - len(expected)
    for places in np.array_split(first + rng.permutation(len(expected)), 2):
        curvature._include(places)
    order, scale = curvature._included - first, np.sqrt(expected.diagonal())
    found = curvature._model.hessian[: len(order), : len(order)]
    expected, scale = expected[np.ix_(order, order)], np.outer(scale[order], scale[order])
    assert_allclose(found / scale, expected / scale, rtol=0, atol=error)


def twins(X, y):
    return (
        X.repeat(2, axis=1) + 1e-6 * np.random.default_rng(0).normal(size=(len(X), 2 * X.shape[1])),
        None,
        1,
    )


@pytest.mark.filterwarnings("error::fastclf.ConvergenceWarning")
@pytest.mark.parametrize(
    ("change", "needs_float64"),
    [
        (lambda X, y: (X, None, 1), False),
        (twins, True),
        (lambda X, y: (X, np.full(len(y), 1e-30), 1e30), True),
        (lambda X, y: (X, np.full(len(y), 1e40), 1e-40), True),
    ],
)
def test_float64_takes_over_only_where_float32_falls_short(monkeypatch, change, needs_float64):
    seen, run_tasks = set(), columns.run_tasks

    def recorded(task, count, args, **options):
        if task is columns.hessian_rows:
            seen.add(args[-2].dtype.name)
        run_tasks(task, count, args, **options)

    monkeypatch.setattr(columns, "run_tasks", recorded)
    X, y = observations(200, 2100)
    X, weights, unit = change(X, y)
    model = LogisticRegression(C=0.1 * unit, l1_ratio=0.9999).fit(X, y, weights)
    assert ("float64" in seen) == needs_float64
    assert np.count_nonzero(model.coef_) > 20 and violation(model, X, y, weights) < 1e-6
