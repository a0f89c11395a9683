import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold

from fastclf import LogisticRegression, LogisticRegressionCV
from tests.linear.logistic.fits import observations


@pytest.mark.parametrize(("classes", "scoring"), [(2, None), (3, "neg_log_loss"), (2, "roc_auc")])
@pytest.mark.parametrize("shared", [{}, {"standardize": True, "degree": 2}])
def test_matches_a_grid_search(classes, scoring, shared):
    X, y = observations(120, 3, classes)
    X = pd.DataFrame(X * [1, 10, 100], columns=list("abc")).assign(g=["p", "q"] * 60)
    Cs, ratios = [1, 0.01, 0.1], [0, 0.7]
    model = LogisticRegressionCV(
        Cs=Cs, l1_ratios=ratios, scoring=scoring, use_legacy_attributes=False, **shared
    )
    grid = GridSearchCV(LogisticRegression(**shared), {"C": Cs, "l1_ratio": ratios}, scoring=scoring).fit(
        X, y
    )
    assert_allclose(
        model.fit(X, y).scores_.mean(axis=0).T.ravel(), grid.cv_results_["mean_test_score"], rtol=1e-7
    )
    assert {"C": model.C_, "l1_ratio": model.l1_ratio_} == grid.best_params_
    assert_allclose(model.coef_, grid.best_estimator_.coef_, atol=1e-8)
    assert_allclose(model.score(X, y), grid.score(X, y))


@pytest.mark.parametrize("degree", [1, 2])
def test_without_a_refit_the_best_of_each_fold_are_averaged(degree):
    X, y = observations(120, 2)
    model = LogisticRegressionCV(Cs=4, cv=GroupKFold(3), refit=False, degree=degree, standardize=True)
    model.fit(X, y, groups=np.arange(120) % 6)
    best = model.coefs_paths_[1][np.arange(3), model.scores_[1].argmax(axis=1)].mean(axis=0)
    assert_allclose(np.r_[model.coef_[0], model.intercept_], best)
    with pytest.raises(ValueError, match="refit=False"):
        model.summary()


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_a_class_that_a_fold_lacks(scoring):
    X, y = observations(60, 2)
    y[0] = 2
    with pytest.warns(UserWarning, match="least populated"):
        model = LogisticRegressionCV(Cs=3, scoring=scoring).fit(X, y)
    assert np.isfinite(model.scores_[2]).all() and model.coef_.shape == (3, 2)


def test_a_scorer_that_declines_weights_gets_none():
    X, y = observations(120, 3)
    weights = np.random.default_rng(0).uniform(0.1, 5, 120)

    def scores(scoring):
        return LogisticRegressionCV(Cs=[1.0], cv=3, scoring=scoring).fit(X, y, weights).scores_[1]

    with config_context(enable_metadata_routing=True):
        declined = scores(get_scorer("accuracy").set_score_request(sample_weight=False))
    assert_allclose(declined, scores(lambda model, X, y, sample_weight: np.mean(model.predict(X) == y)))
    assert not np.allclose(declined, scores("accuracy"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning", "ignore:The least populated")
@pytest.mark.parametrize("refit", [True, False])
def test_folds_that_cannot_be_scored_are_left_out_of_the_choice(refit):
    X, y = observations(100, 3)
    y[0] = 2
    model = LogisticRegressionCV(Cs=[1e-9, 1], penalty="l1", scoring="roc_auc_ovr", refit=refit)
    with pytest.warns(UserWarning, match="NaN in 4 of the 5 folds"):
        assert model.fit(X, y).C_.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="NaN in every fold"):
        model.set_params(scoring=lambda *_: np.nan).fit(X, y)


def test_a_function_scores_a_whole_model_of_its_fold():
    X, y = observations(90, 3)
    folds, clusters, seen = [(np.arange(60), np.arange(60, 90))], np.arange(90) % 9, []
    shared = {"standardize": True, "degree": 2}

    def scoring(model, X, y):
        seen.append(model)
        return -model.summary().deviance

    model = LogisticRegressionCV(Cs=[0.1, 10], l1_ratios=[0], cv=folds, scoring=scoring, **shared)
    assert model.fit(X, y, clusters=clusters).C_ == 10
    for C, fitted in zip([0.1, 10], seen, strict=True):
        expected = LogisticRegression(C=C, l1_ratio=0, **shared).fit(X[:60], y[:60], clusters=clusters[:60])
        assert fitted.get_params() == expected.get_params()
        assert_allclose(fitted.summary().std_err, expected.summary().std_err, rtol=1e-6)
        assert_allclose(pickle.loads(pickle.dumps(fitted)).coef_, expected.coef_, rtol=1e-6)


def test_accuracy_that_cannot_choose_is_named():
    X, y = observations(100, 2)[0], np.arange(100) % 20 == 0
    with pytest.warns(UserWarning, match="commonest class, False.*scoring="):
        LogisticRegressionCV(Cs=3).fit(X, y)
    LogisticRegressionCV(Cs=3, scoring="neg_log_loss").fit(X, y)
