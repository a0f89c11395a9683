"""`bootstrap` against a loop of single fits on the same resamples."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import brier_score_loss, roc_auc_score

from fastclf import LinearRegression, LogisticRegression, SeparationWarning, bootstrap
from fastclf._linear.many import resampling
from tests.linear.many.studies import MODELS, alone, table


def with_resamples(monkeypatch, model, X, y, **options):
    """The result, and the weight of each row in each resample."""
    made, make = [], resampling._resampling
    monkeypatch.setattr(resampling, "_resampling", lambda *args: made.append(make(*args)) or made[0])
    result = bootstrap(model, X, y, **options)
    return result, np.array(
        [resampling.resample_weights(made[0], at, len(y)) for at in range(len(result.draws))]
    )


@pytest.mark.parametrize("unit", ["row", "weighted row", "cluster"])
@pytest.mark.parametrize("name", MODELS)
def test_each_draw_is_the_fit_of_its_resample(name, unit, monkeypatch):
    rng, model = np.random.default_rng(len(name)), MODELS[name]
    X, y = table(rng, 330, model)
    options = {
        "weighted row": {"sample_weight": rng.integers(0, 4, 330)},
        "cluster": {"clusters": np.arange(330) // 3},
    }
    result, resamples = with_resamples(monkeypatch, model, X, y, n=6, **options.get(unit, {}))
    given = options.get(unit, {}).get("sample_weight", np.ones(330))
    assert not resamples[:, given == 0].any() and (
        name == "survey" or (resamples.sum(axis=1) == given.sum()).all()
    )
    assert unit != "cluster" or not np.ptp(resamples.reshape(6, -1, 3), axis=2).any()
    fits = [alone(model, X, y, weights) for weights in resamples]
    assert_allclose(result.draws, [fit.summary().coef for fit in fits], rtol=1e-6, atol=1e-7)
    assert_allclose(result.conf_int, np.quantile(result.draws, [0.025, 0.975], axis=0).T)
    if "line" not in name:
        whole = alone(model, X, y, given).predict_proba(X)[:, 1]
        for found, measure in (result.roc_auc, roc_auc_score), (result.brier, brier_score_loss):
            scored = zip((fit.predict_proba(X)[:, 1] for fit in fits), resamples, strict=True)
            flattery = [
                measure(y == "yes", p, sample_weight=w) - measure(y == "yes", p, sample_weight=given)
                for p, w in scored
            ]
            assert_allclose(
                found, measure(y == "yes", whole, sample_weight=given) - np.mean(flattery), rtol=1e-6
            )


def test_ties_and_an_outlier_leave_the_area_exact(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.append(rng.integers(4, size=500), 1e4)[:, None]
    y = np.append(X[:-1, 0] + rng.logistic(size=500) > 1.5, True)
    result, resamples = with_resamples(monkeypatch, LogisticRegression(), X, y, n=4)
    area = roc_auc_score(y, X[:, 0])
    assert_allclose(
        result.roc_auc, 2 * area - np.mean([roc_auc_score(y, X[:, 0], sample_weight=w) for w in resamples])
    )


def test_errors_are_near_statsmodels_and_depend_on_the_seed_alone():
    rng = np.random.default_rng(0)
    X, clusters = rng.normal(size=(4000, 2)), np.arange(4000) // 10
    y = X[:, 0] + rng.normal(size=400)[clusters] + rng.normal(size=4000)
    one, more = (bootstrap(LinearRegression(n_jobs=n), X, y, clusters=clusters) for n in (1, 3))
    assert_array_equal(one.draws, more.draws)
    theirs = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    assert_allclose(one.std_err, theirs.bse, rtol=0.08)
    assert (bootstrap(LinearRegression(), X, y, n=2, random_state=1).draws != one.draws[:2]).all()


def test_a_separated_draw_is_counted_and_widens_the_interval():
    X, y = np.arange(12.0)[:, None], [0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1]
    with pytest.warns(SeparationWarning, match="Of 100 resamples"):
        result = bootstrap(LogisticRegression(penalty=None), X, y, n=100)
    assert (np.isnan(result.draws[:, 1]) == (result.status != "ok")).all() and result.conf_int[1, 1] == np.inf


def test_several_classes_and_what_is_refused():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 1)), rng.integers(3, size=90)
    result = bootstrap(LogisticRegression(), X, y, n=5)
    assert result.draws.shape == (5, 2, 2) and np.isnan(result.roc_auc) and len(result.to_dict()["term"]) == 4
    for options, message in (
        ({"sample_weight": 0.5}, "must be whole"),
        ({"clusters": [1] * 90}, "one cluster"),
    ):
        with pytest.raises(ValueError, match=message):
            bootstrap(LinearRegression(), X, y, **options)
