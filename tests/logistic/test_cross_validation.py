import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold

from fastclf import LogisticRegression, LogisticRegressionCV
from tests.logistic.fits import observations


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
