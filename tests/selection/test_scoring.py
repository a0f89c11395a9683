import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold, cross_validate

import fastclf
from fastclf import LogisticRegression, cross_validation_error, select_features, select_model

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
SCORE = 0.9 * X[:, 2] + rng.logistic(size=600)
TWO, THREE, RARE = np.where(SCORE > 0, "yes", "no"), np.digitize(SCORE, [-1, 1]), SCORE > 3.6


@pytest.mark.parametrize("y", [TWO == "yes", THREE], ids=["two", "three"])
@pytest.mark.parametrize("model", [LogisticRegression(), fastclf.KNeighborsClassifier(9)], ids=repr)
@pytest.mark.parametrize(
    ("ours", "theirs", "best"),
    [
        ("error", "accuracy", 1),
        ("log_loss", "neg_log_loss", 0),
        ("brier", "neg_brier_score", 0),
        ("roc_auc", "roc_auc_ovr", 1),
    ],
)
def test_each_error_is_scikit_learns_score_turned_over(y, model, ours, theirs, best):
    folds = StratifiedKFold(3)
    expected = cross_validate(model, X, y, cv=folds, scoring=theirs, return_train_score=True)
    for name in (ours, theirs):
        errors = cross_validation_error(model, X, y, cv=folds, scoring=name)
        assert errors.fold_errors == pytest.approx(best - expected["test_score"], rel=1e-12)
        assert errors.train_error == pytest.approx(best - expected["train_score"].mean(), rel=1e-12)


def test_the_standard_error_of_an_auc_is_delongs():
    train, test, model = np.arange(400), np.arange(400, 600), fastclf.KNeighborsClassifier()
    errors = cross_validation_error(model, X, TWO, cv=[(train, test)], scoring="roc_auc")
    shares, is_yes = model.fit(X[train], TWO[train]).predict_proba(X[test])[:, 1], TWO[test] == "yes"
    ordered = (np.sign(shares[is_yes, None] - shares[~is_yes]) + 1) / 2
    variance = sum(placements.var() / len(placements) for placements in (ordered.mean(0), ordered.mean(1)))
    assert (errors.validation_error, errors.standard_error) == pytest.approx(
        (1 - ordered.mean(), variance**0.5)
    )
    assert str(errors).startswith("1 - ROC AUC") and errors.to_dict()["standard_error"] == [
        errors.standard_error
    ]


def test_a_fold_of_one_class_has_no_auc():
    y = np.isin(np.arange(600), [5, 50, 500])
    with pytest.warns(UserWarning, match="least populated"), pytest.warns(UserWarning, match="2 of the 5"):
        errors = cross_validation_error(fastclf.RidgeClassifier(), X, y, scoring="roc_auc")
    assert errors.validation_error == np.nanmean(errors.fold_errors)
    with pytest.raises(ValueError, match="no fold has them"):
        cross_validation_error(LogisticRegression(), X[:20], TWO[:20], cv="loo", scoring="roc_auc")


def test_a_rare_class_needs_another_scoring():
    models = [LogisticRegression(C=1e-3, penalty="l1"), LogisticRegression()]
    for select, candidates in [(select_features, models[1]), (select_model, models)]:
        with pytest.warns(UserWarning, match="commonest class, False.*scoring="):
            select(candidates, X, RARE)
    assert select_features(models[1], X, RARE, scoring="roc_auc").features == [2]
    selection = select_model(models, X, RARE, scoring="log_loss")
    assert selection.to_dict()["chosen"] == [False, True]


def test_a_warning_of_many_fits_comes_once_and_names_the_users_columns():
    rows = np.column_stack([X[:80], TWO[:80] == "yes"])
    with pytest.warns(fastclf.SeparationWarning, match="^The classes.*x4") as caught:
        assert select_features(LogisticRegression(penalty=None), rows, TWO[:80]).features == [4]
    assert [(each.message.terms[-1], each.filename) for each in caught] == [("x4", __file__)]
    with pytest.warns(fastclf.SeparationWarning, match="^In a fold") as caught:
        cross_validation_error(LogisticRegression(penalty=None), rows, TWO[:80])
    assert len(caught) == 1
    with pytest.warns(fastclf.ConvergenceWarning) as caught:
        fastclf.LogisticRegressionCV(max_iter=1, scoring="neg_log_loss").fit(X, TWO)
    assert len(caught) <= 2  # of the folds, and of the refit


def test_r_squared_on_folds_of_one_row_is_named():
    with pytest.warns(UserWarning, match="folds of one row.*scoring="):
        fastclf.RidgeCV(cv=12).fit(X[:12], SCORE[:12])


@pytest.mark.parametrize(
    ("model", "y", "scoring", "message"),
    [
        (LogisticRegression(), TWO, "f1", "must be one of.*log_loss"),
        (LogisticRegression(), TWO, len, "must be one of"),
        (fastclf.Ridge(), SCORE, "brier", "is for classifiers"),
        (fastclf.RidgeClassifier(), TWO, "log_loss", "needs predict_proba, which RidgeClassifier lacks"),
        (fastclf.KNeighborsClassifier(), np.c_[THREE, THREE], "brier", "one output"),
    ],
)
def test_a_scoring_that_cannot_apply_is_refused(model, y, scoring, message):
    with pytest.raises(ValueError, match=message):
        cross_validation_error(model, X, y, scoring=scoring)
