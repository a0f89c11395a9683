"""A fit on codes against its twin on a dense matrix of indicators."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf._data.design.design import Design
from fastclf._data.design.encoding import Encoding
from fastclf._linear.inference.record import FitRecord
from fastclf._linear.logistic.uncertainty import conclude
from fastclf._linear.solver.newton import Stopping
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.problem import Problem, Training
from fastclf._linear.solver.source import Block, BlockSource, InMemory
from tests.coded import TABLES, coded


def fit(matrix, y, penalty, *, weights=None, intercept=True, kind="hessian", streamed=False):
    block = Block(matrix, y, weights, None, np.arange(len(y)) % 37)
    parts = [block.take(slice(top, top + 250)) for top in range(0, len(y), 250)]
    source = BlockSource(lambda function: map(function, parts)) if streamed else InMemory(block)
    training = Training(source, len(y), matrix.shape[1], np.bincount(y, weights) * 1.0, False)
    scale = np.ones(matrix.shape[1]) if penalty.shrinks else None
    problem = Problem(training, intercept, scale, Stopping(1e-10, 200), 1)
    solution = problem.solve(penalty)
    design = Design(Encoding(problem.training.n_terms))
    masks = np.zeros((len(training.class_totals) - 1, 1 + matrix.shape[1]), bool)
    errors = {"n_clusters": (0,)} if kind == "cluster" else {"covariance": kind}
    n = training.class_totals.sum()
    record = FitRecord(n=n, penalty=penalty, aliased=masks[0], at_limit=masks[0], separated=masks, **errors)
    record, figures = conclude(problem, solution, record, design)
    found = SimpleNamespace(**vars(record), loss=figures.get().loss, collinear=record.aliased)
    for covariance in figures.get().in_original_units(design):
        is_known = record.has_error(intercept).ravel()
        found.covariance = np.where(
            np.outer(is_known, is_known), covariance.among(np.arange(masks.size)), np.nan
        )
    return solution.coefficients, found


def assert_twins(matrix, y, penalty, **options):
    (coef, found), (twin, wanted) = (fit(X, y, penalty, **options) for X in (matrix, matrix.toarray()))
    assert found.converged and wanted.converged
    assert_array_equal(found.collinear, wanted.collinear)
    assert_array_equal(found.separated, wanted.separated)
    assert_allclose(found.loss, wanted.loss, rtol=1e-9)
    if len(coef) > 1 and not penalty.shrinks:
        coef, twin = coef[1:] - coef[0], twin[1:] - twin[0]
    finite = ~wanted.separated.any(axis=0)
    assert_allclose(coef[:, finite], twin[:, finite], rtol=1e-5, atol=1e-6)
    if not penalty.has_lasso:
        errors = np.sqrt(wanted.covariance.diagonal())
        unit = np.outer(errors, errors)
        assert_allclose(found.covariance / unit, wanted.covariance / unit, atol=1e-5)
    return found


def labels(rng, n, classes):
    return rng.integers(classes, size=n, dtype=np.int32)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("penalty", [Penalty(), Penalty(0.5), Penalty(0.5, 0.5)], ids=str)
@pytest.mark.parametrize("table", TABLES)
def test_tables(table, penalty, classes):
    rng = np.random.default_rng(1)
    matrix, y = TABLES[table](rng, 900), labels(rng, 900, classes)
    assert_twins(matrix, y, penalty)
    weights = rng.integers(3, size=900) * 0.1
    assert_twins(matrix, y, penalty, weights=weights, intercept=False, streamed=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "cluster"])
def test_robust_errors(kind, classes):
    rng = np.random.default_rng(2)
    matrix, y, weights = (
        TABLES["nested"](rng, 900),
        labels(rng, 900, classes),
        rng.integers(3, size=900) * 1.0,
    )
    assert_twins(matrix, y, Penalty(), kind=kind, weights=weights, streamed=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_separated_levels(seed, classes):
    rng = np.random.default_rng(seed)
    town = rng.permutation(np.r_[np.arange(30), np.minimum(rng.geometric(0.15, 570), 29)])
    sex, y = rng.integers(3, size=600), labels(rng, 600, classes)
    y[(town == 0) | (town == 7)] = seed % 2  # the reference too, which moves every level
    town = (town + seed // 4) % 30
    if seed % 4 == 3:
        y[sex == 2] = 1
    matrix = coded(rng.normal(size=600), town, sex, *([town // 10] if seed % 4 == 2 else []))
    assert assert_twins(matrix, y, Penalty(), streamed=seed % 2).separated.any()


@pytest.mark.parametrize("table", ["plain", "nested", "nearly a level's own"])
def test_firth(table):
    rng = np.random.default_rng(3)
    matrix, y = TABLES[table](rng, 300), labels(rng, 300, 2)
    y[matrix.codes[:, 0] == 1] = 1
    assert_twins(matrix, y, Penalty(firth=True), streamed=True)
