import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf import evaluate


def problem(labels):
    X, codes = make_classification(240, 6, n_informative=4, n_classes=len(labels), flip_y=0.2, random_state=0)
    return X[:160], np.array(labels)[codes[:160]], X[160:], np.array(labels)[codes[160:]]


@pytest.mark.parametrize("labels", [[0, 1], [True, False], ["b", "a"], [7, -1, 300_000], list("wxyz")])
@pytest.mark.parametrize("model", [make_pipeline(LogisticRegression()), KNeighborsClassifier(3)])
def test_class_figures_equal_scikit_learns(labels, model):
    X, y, X_test, y_test = problem(labels)
    report = evaluate(model.fit(X, y), X_test, pd.Series(y_test))
    predicted, probabilities = model.predict(X_test), model.predict_proba(X_test)
    scores = probabilities[:, 1] if len(labels) == 2 else probabilities
    assert report.classes.tolist() == sorted(labels)
    assert report.accuracy == metrics.accuracy_score(y_test, predicted)
    assert report.error_rate == pytest.approx(1 - report.accuracy)
    assert np.array_equal(report.confusion, metrics.confusion_matrix(y_test, predicted))
    ours = [report.precision, report.recall, report.f1, report.support]
    theirs = metrics.precision_recall_fscore_support(y_test, predicted, average=None)
    np.testing.assert_allclose(ours, theirs, rtol=1e-14)
    assert report.cross_entropy == pytest.approx(metrics.log_loss(y_test, probabilities), rel=1e-13)
    assert report.brier == pytest.approx(
        metrics.brier_score_loss(y_test, scores, pos_label=max(labels) if len(labels) == 2 else None),
        rel=1e-13,
    )
    is_own = y_test[:, None] == report.classes
    expected = metrics.average_precision_score(is_own[:, 1] if len(labels) == 2 else is_own, scores)
    assert report.average_precision == pytest.approx(expected, rel=1e-13)
    assert report.roc_auc == pytest.approx(
        metrics.roc_auc_score(y_test, scores, multi_class="ovr"), rel=1e-13
    )


def test_decision_values_give_an_auc_but_no_cross_entropy():
    X, y, X_test, y_test = problem([0, 1])
    model = RidgeClassifier().fit(X, y)
    report = evaluate(model, X_test, y_test)
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(y_test, model.decision_function(X_test)))
    assert np.isnan([report.cross_entropy, report.brier]).all()
    assert "entropy" not in str(report)


def test_classes_missing_from_y_or_new_to_the_model():
    model = KNeighborsClassifier(1).fit([[0], [1], [2]], ["a", "b", "c"])
    report = evaluate(model, [[0], [1], [1]], ["a", "b", "new"])
    assert report.classes.tolist() == ["a", "b", "c", "new"]
    assert report.precision.tolist() == [1, 0.5, 0, 0]
    assert report.recall.tolist() == [1, 1, 0, 0]
    assert report.cross_entropy == pytest.approx(-np.log(2.0**-52) / 3)
    assert report.roc_auc == (1 + 0.75) / 2
    assert (report.brier, report.average_precision) == (2 / 3, (1 + 0.5) / 2)
    assert np.isnan(evaluate(model, [[0], [1]], ["a", "a"]).roc_auc)


@pytest.mark.parametrize("outputs", [1, 3])
def test_regression_figures_equal_scikit_learns(outputs):
    X, y = make_regression(50, 4, n_targets=outputs, noise=30, random_state=0)
    model = LinearRegression().fit(X, y)
    report = evaluate(model, X, y.reshape(50, -1))
    assert report.mse == pytest.approx(metrics.mean_squared_error(y, model.predict(X)))
    assert report.rmse**2 == pytest.approx(report.mse)
    assert report.r2 == pytest.approx(model.score(X, y))
    assert "R-squared" in str(report)


def test_the_report_prints_and_keeps_labels_as_text():
    model = KNeighborsClassifier(1).fit([[0], [1]], ["<b>", "yes"])
    report = evaluate(model, [[0], [1], [1], [1]], ["<b>", "<b>", "yes", "yes"])
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert {"error rate 0.2500", "<b> 1.000 0.500 0.667 2", "yes 0 2"} <= set(lines)
    assert "The last two are for class yes." in lines
    assert "<b>" not in report._repr_html_()


def test_reports_stack_into_a_frame():
    X, y, X_test, y_test = problem([0, 1])
    for kind, figure in [(LogisticRegression, "average_precision"), (LinearRegression, "r2")]:
        reports = [evaluate(kind(fit_intercept=flag).fit(X, y), X_test, y_test) for flag in (True, False)]
        frame = pd.concat(pd.DataFrame(report.to_dict()) for report in reports)
        assert frame[figure].tolist() == [getattr(report, figure) for report in reports]
        assert frame.n.tolist() == [80, 80]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0], "inconsistent numbers"),
        (["0", "1"], "type that it had in fitting"),
        ([0, np.nan], "missing label"),
        ([0.5, 1], "continuous"),
        ([[0, 1], [1, 0]], "shape"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        evaluate(KNeighborsClassifier(1).fit([[0], [1]], [0, 1]), [[0], [1]], y)


@pytest.mark.parametrize("model", [KMeans(), "knn", KNeighborsClassifier])
def test_only_classifiers_and_regressors_are_taken(model):
    with pytest.raises(TypeError, match=r"classifier or a regressor|not its class"):
        evaluate(model, [[0]], [0])


def test_weights_count_rows_and_an_offset_is_passed_on():
    rng = np.random.default_rng(0)
    X, offset, weights = (
        rng.normal(size=(200, 2)).round(1),
        rng.integers(2, size=200),
        rng.integers(4, size=200),
    )
    y = X[:, 0] + offset + rng.logistic(size=200) > 0
    model, repeated = fastclf.LogisticRegression().fit(X, y, offset=offset), np.arange(200).repeat(weights)
    report = evaluate(model, X, y, sample_weight=weights, offset=offset)
    expected = evaluate(model, X[repeated], y[repeated], offset=offset[repeated])
    for name in (*expected.to_dict(), "confusion", "f1", "roc_auc_conf_int"):
        np.testing.assert_allclose(getattr(report, name), getattr(expected, name))
    with pytest.raises(ValueError, match="offset=0"):
        evaluate(model, X, y)


def test_delongs_interval_and_the_calibration_slope():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1)).round(1)
    y = X[:, 0] + rng.logistic(size=300) > 0
    model = fastclf.LogisticRegression(penalty=None).fit(X, y)
    model.coef_ *= 2
    report, pairs = evaluate(model, X, y), (1 + np.sign(X[y] - X[~y].T)) / 2
    std_err = np.sqrt(sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1)))
    np.testing.assert_allclose(report.roc_auc_conf_int, pairs.mean() + 1.959964 * std_err * np.array([-1, 1]))
    assert report.calibration_slope == pytest.approx(0.5)


def test_a_model_that_drops_rows_is_measured_on_the_complete_ones():
    X, y = np.array([[0], [1], [np.nan], [2], [3]]), np.array([0, 1, 1, 0, 1])
    report = evaluate(fastclf.LogisticRegression(missing="drop").fit(X, y), X, y)
    assert (report.n, report.n_dropped) == (4, 1) and "missing value: 1" in str(report)
