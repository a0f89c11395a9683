import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.tree import DecisionTreeClassifier
from statsmodels.stats.proportion import proportion_confint

import fastclf
from fastclf import plot

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3))
SCORE = X[:, 0] + rng.normal(size=90)
TWO, THREE = np.where(SCORE > 0, "yes", "no"), np.digitize(SCORE, [-0.5, 0.5])


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()  # where a bad label would raise


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_error_against_k(ax):
    model = fastclf.KNeighborsRegressorCV([9, 1, 4]).fit(X, SCORE)
    assert plot.error_against_k(model, ax=ax) is ax
    for line, errors in zip(ax.lines, (model.train_errors_, model.cv_errors_), strict=False):
        assert line.get_xydata().tolist() == sorted(map(list, zip(model.candidates_, errors, strict=True)))
    assert legend(ax)[-1] == f"chosen: k = {model.n_neighbors_}"
    assert ax.get_ylabel() == "mean squared error"


@pytest.mark.parametrize("model", [fastclf.KNeighborsClassifier(1), DecisionTreeClassifier()])
@pytest.mark.parametrize(
    "container", [list, pd.DataFrame, lambda rows: pd.DataFrame(rows, columns=["a", "b"])]
)
def test_each_region_has_the_colour_of_its_point(ax, model, container):
    corners, labels = container([[0, 0], [8, 0], [0, 1], [8, 1]]), ["d", "$_$", "_b", "c"]
    assert plot.decision_regions(model.fit(corners, labels), corners, labels, ax=ax) is ax
    image = ax.images[0].get_array()
    assert np.array_equal(image[[0, 0, -1, -1], [0, -1, 0, -1]], ax.collections[0].get_facecolors())
    assert ax.images[0].get_extent() == pytest.approx([-0.4, 8.4, -0.05, 1.05])
    assert legend(ax) == [r"\$_\$", "_b", "c", "d"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_other_columns_are_held_at_their_median_or_mode(ax, frame):
    columns = {"kind": list("abb") * 30, "x": X[:, 0], "z": X[:, 1], "flag": X[:, 2] < 1}
    model = fastclf.LogisticRegression().fit(frame(columns), TWO)
    assert plot.probability_curve(model, frame(columns | {"y": TWO}), TWO, feature="x", ax=ax) is ax
    along, drawn = ax.lines[0].get_data()
    held = pd.DataFrame({"kind": "b", "x": along, "z": np.median(X[:, 1]), "flag": True})
    assert drawn == pytest.approx(model.predict_proba(held)[:, 1])
    assert np.array_equal(ax.collections[-1].get_offsets(), np.column_stack([X[:, 0], TWO == "yes"]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "probability of yes")


def test_a_curve_for_each_of_several_classes(ax):
    plot.probability_curve(fastclf.LogisticRegression().fit(X, THREE), X, THREE, feature=0, ax=ax)
    assert sum(line.get_ydata() for line in ax.lines) == pytest.approx(1)
    assert legend(ax) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fastclf.LogisticRegression(penalty=None), TWO),
        (fastclf.LogisticRegression(penalty=None), THREE),
        (fastclf.LinearRegression(), X[:, :2] + SCORE[:, None]),
        (fastclf.LinearRegression(fit_intercept=False), SCORE),
    ],
)
def test_coefficients_have_the_summarys_intervals(ax, model, y):
    assert plot.coefficients(model.fit(X, y), level=0.9, ax=ax) is ax
    drawn = [segment[:, 0] for bars in ax.collections for segment in bars.get_segments()]
    assert np.array_equal(drawn, model.summary(level=0.9).conf_int[..., -3:, :].reshape(-1, 2))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1", "x2"]


@pytest.mark.parametrize("y", [TWO, THREE])
def test_coefficients_without_intervals_are_hollow(ax, y):
    model = fastclf.LogisticRegression(penalty="l1").fit(X, y)
    plot.coefficients(model, ax=ax)
    hollow = [line.get_xdata() for line in ax.lines if line.get_fillstyle() == "none"]
    assert np.array_equal(hollow, np.atleast_2d(model.summary().coef)[:, 1:])


def test_roc_curves_of_two_models_share_an_axes(ax):
    models = [fastclf.KNeighborsClassifier().fit(X, TWO), fastclf.LogisticRegression().fit(X, TWO)]
    for model in models:
        assert plot.roc_curve(model, X, TWO, ax=ax) is ax
        expected = metrics.roc_curve(TWO == "yes", model.predict_proba(X)[:, 1], drop_intermediate=False)
        np.testing.assert_allclose(ax.lines[-2].get_data(), expected[:2])
    assert legend(ax) == [f"yes (AUC {fastclf.evaluate(model, X, TWO).roc_auc:.3f})" for model in models]


def test_precision_and_recall_are_scikit_learns(ax):
    model = fastclf.KNeighborsClassifier().fit(X, TWO)
    assert plot.precision_recall(model, X, TWO, ax=ax) is ax
    precision, recall, _ = metrics.precision_recall_curve(TWO == "yes", model.predict_proba(X)[:, 1])
    np.testing.assert_allclose(ax.lines[0].get_xydata()[1:].T, [recall[-2::-1], precision[-2::-1]])
    assert ax.lines[1].get_ydata()[0] == np.mean(TWO == "yes")
    assert legend(ax) == [f"yes (average precision {fastclf.evaluate(model, X, TWO).average_precision:.3f})"]


@pytest.mark.parametrize("model", [fastclf.LogisticRegression(), fastclf.KNeighborsClassifier(3)], ids=repr)
def test_calibration_has_scikit_learns_points_and_wilsons_intervals(ax, model):
    shares = model.fit(X, TWO).predict_proba(X)[:, 1]
    assert plot.calibration(model, X, TWO, bins=6, ax=ax) is ax
    observed, predicted = calibration_curve(TWO == "yes", shares, n_bins=6, strategy="quantile")
    np.testing.assert_allclose(ax.lines[0].get_data(), [predicted, observed])
    rows = np.sum(shares <= np.quantile(shares, 1 / 6))
    expected = proportion_confint(observed[0] * rows, rows, method="wilson")
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], expected, atol=1e-15)
    assert legend(ax) == [f"yes (Brier score {fastclf.evaluate(model, X, TWO).brier:.3f})"]


@pytest.mark.parametrize("draw", [plot.calibration, plot.precision_recall, plot.roc_curve])
def test_several_classes_are_each_set_against_the_rest(ax, draw):
    draw(fastclf.LogisticRegression().fit(X, THREE), X, THREE, ax=ax)
    assert [name.split()[0] for name in legend(ax)] == ["0", "1", "2"]


def test_odds_ratios_lie_on_a_logarithmic_axis_and_name_their_class(ax):
    model = fastclf.LogisticRegression(penalty=None).fit(X, TWO)
    plot.coefficients(model, odds_ratio=True, ax=ax)
    drawn = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(drawn, np.exp(model.summary().conf_int[1:]))
    np.testing.assert_allclose(ax.lines[0].get_xdata(), model.summary().odds_ratio[1:])
    assert (ax.get_xscale(), ax.lines[-1].get_xdata()[0]) == ("log", 1)
    assert ax.get_xlabel() == "odds ratio, with its 95% interval\nyes against no"
    with pytest.raises(ValueError, match="for a logistic model"):
        plot.coefficients(fastclf.LinearRegression().fit(X, SCORE), odds_ratio=True, ax=ax)


def test_a_separated_term_does_not_squeeze_the_other_odds_ratios(ax):
    rows = np.column_stack([X, (TWO == "yes") & (np.arange(90) < 9)])
    with pytest.warns(fastclf.SeparationWarning):
        model = fastclf.LogisticRegression(penalty=None).fit(rows, TWO)
    plot.coefficients(model, odds_ratio=True, ax=ax)
    assert (ax.lines[1].get_marker(), ax.lines[1].get_ydata().tolist()) == (">", [3])
    assert ax.get_xlim()[1] < 100 < model.summary().odds_ratio[-1]


def test_confusion_matrix(ax):
    model = fastclf.RidgeClassifier().fit(X, THREE)
    assert plot.confusion_matrix(model, X, THREE, ax=ax) is ax
    expected = metrics.confusion_matrix(THREE, model.predict(X))
    assert {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts} == dict(
        np.ndenumerate(expected)
    )


def test_a_refusal_says_why_and_leaves_no_figure():
    plt.switch_backend("agg")
    ridge, classifier = fastclf.Ridge().fit(X, SCORE), fastclf.RidgeClassifier().fit(X, TWO)
    for draw, arguments, message in [
        (plot.error_against_k, [ridge], "KNeighborsClassifierCV"),
        (plot.decision_regions, [ridge, X], "is a regressor"),
        (plot.decision_regions, [classifier, X], "two as features="),
        (plot.probability_curve, [classifier, X], "no probabilities"),
        (plot.coefficients, [fastclf.KNeighborsClassifier()], "no summary"),
        (plot.roc_curve, [classifier, X, ["yes"] * 90], "two of its classes"),
        (plot.precision_recall, [classifier, X, TWO == "yes"], "type that it had in fitting"),
        (plot.calibration, [classifier, X, TWO], "no probabilities"),
        (plot.confusion_matrix, [fastclf.RidgeClassifier(), X, TWO], "not fitted"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            draw(*arguments)
    assert plt.get_fignums() == []


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import fastclf; fastclf.plot"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "'plot' extra" in stderr


PEOPLE = pd.DataFrame({"age": rng.uniform(20, 80, 3000), "sex": rng.choice(["f", "m"], 3000)})
IS_ILL = rng.logistic(size=3000) < PEOPLE.age / 30 + (PEOPLE.sex == "m") - 5.5


def test_a_rare_outcome_gets_an_axis_of_its_own_size_and_a_curve_for_each_level(ax):
    model = fastclf.LogisticRegression(penalty=None).fit(PEOPLE, IS_ILL)
    plot.probability_curve(model, PEOPLE, IS_ILL, feature="age", by="sex", ax=ax)
    for line, sex in zip(ax.lines, "fm", strict=True):
        rows = pd.DataFrame({"age": line.get_xdata(), "sex": sex})
        assert line.get_ydata() == pytest.approx(model.predict_proba(rows)[:, 1])
    assert ax.get_ylim()[1] < 0.3
    assert legend(ax) == ["sex = f", "sex = m", "95% interval"]


def test_crude_shares_are_told_from_adjusted_ones(ax):
    model = fastclf.LogisticRegression(penalty=None).fit(PEOPLE, IS_ILL)
    plot.probability_curve(model, PEOPLE, IS_ILL, feature="sex", ax=ax)
    assert legend(ax) == ["adjusted, by the model", "95% interval", "observed, not adjusted"]


@pytest.mark.parametrize("draw", [plot.calibration, plot.precision_recall, plot.roc_curve])
def test_the_curves_of_two_models_can_be_named(ax, draw):
    for name, C in {"weak": 1e-3, "$free$": np.inf}.items():
        draw(fastclf.LogisticRegression(C=C).fit(X, TWO), X, TWO, name=name, ax=ax)
    assert [text.split()[0].rstrip(":,") for text in legend(ax)] == ["weak", r"\$free\$"]


def test_a_forest_plot_leaves_out_a_splines_basis(ax):
    model = fastclf.LogisticRegression(penalty=None, formula="spline(age, 3) + sex").fit(PEOPLE, IS_ILL)
    plot.coefficients(model, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sex[m]"]


def test_a_path_is_drawn_in_the_units_that_were_penalised(ax):
    rows = X[:, :1] * 1000
    path = fastclf.logistic_path(rows, TWO, 5, standardize=True)
    plot.path(path, ax=ax)
    drawn = max((line.get_ydata() for line in ax.lines), key=len)
    assert sorted(drawn) == pytest.approx(sorted(path.coef[:, 0, 0] * rows.std()))
