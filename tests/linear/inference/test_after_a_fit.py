"""Tests, effects, intervals and contributions, against statsmodels and against their definitions."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import fastclf
from fastclf import LinearRegression, LogisticRegression, SeparationWarning, compare_nested
from tests.files import examples

N = 400
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.normal(50, 10, N),
        "town": rng.choice(["Bonn", "Oslo", "Riga"], N),
        "dose": rng.gamma(3, size=N),
        "smoker": rng.random(N) < 0.4,
    }
)
SCORE = (X.age - 50) / 10 + (X.town == "Oslo") + X.smoker - 1 + rng.logistic(size=N)
TWO, THREE = np.where(SCORE > 0, "ill", "fine"), np.digitize(SCORE, [-1, 1])
NUMBERS = np.column_stack([X.age, X.town == "Oslo", X.town == "Riga", X.dose, X.smoker])
WITH_CONSTANT = sm.add_constant(NUMBERS)


def mle(y=TWO, rows=X, **parameters):
    return LogisticRegression(penalty=None, **parameters).fit(rows, y)


def test_several_classes_agree_with_mnlogit():
    theirs, model = sm.MNLogit(THREE, WITH_CONSTANT).fit(disp=0, tol=1e-12), mle(THREE)
    coef, covariance = theirs.params.T.ravel(), theirs.cov_params()
    town = [2, 3, 8, 9]
    tests = model.term_tests()
    assert tests.df.tolist() == [2, 4, 2, 2]
    assert tests.statistic[1] == pytest.approx(
        coef[town] @ np.linalg.solve(covariance[np.ix_(town, town)], coef[town])
    )
    contrast, weights = (
        model.contrast({"town[Oslo]": 1, "town[Riga]": -1}),
        np.kron(np.eye(2), [0, 0, 1, -1, 0, 0]),
    )
    assert_allclose(contrast.estimate, weights @ coef)
    assert_allclose(contrast.std_err, np.sqrt((weights @ covariance @ weights.T).diagonal()), rtol=1e-6)
    effects, expected = mle(THREE, NUMBERS).marginal_effects(NUMBERS), theirs.get_margeff()
    assert_allclose(effects.effect, expected.margeff.T, rtol=1e-6)
    assert_allclose(effects.std_err, expected.margeff_se.T, rtol=1e-5)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_two_classes_agree_with_logit_under_a_robust_covariance(container):
    theirs = sm.Logit(TWO == "ill", WITH_CONSTANT).fit(disp=0, cov_type="HC0")
    model = mle(rows=container(NUMBERS), covariance="HC0")
    effects, expected = model.marginal_effects(container(NUMBERS), 0.9), theirs.get_margeff()
    assert_allclose(effects.conf_int, expected.conf_int(0.1), rtol=1e-6)
    assert_allclose(effects.p_value, expected.pvalues, rtol=1e-5)
    assert_allclose(model.predict_interval(container(NUMBERS)), theirs.get_prediction().conf_int(), rtol=1e-6)
    assert_allclose(model.summary().odds_ratio_conf_int, np.exp(theirs.conf_int()), rtol=1e-6)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"fit_intercept": False},
        {"degree": 2},
        {"formula": "spline(log(age), 3) * smoker + town * sqrt(dose) + I(age / dose^2)"},
        {"formula": "town:smoker + age:dose + 0"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::fastclf.CollinearityWarning")  # a flag is its own square
def test_effects_are_averages_of_changes_in_prediction(parameters, y):
    model, weights = mle(y, **parameters), np.arange(N) % 3

    def mean(**columns):
        probabilities = model.predict_proba(X.assign(**columns))
        return np.average(probabilities[:, 1] if y is TWO else probabilities, axis=0, weights=weights)

    def expected():
        return {
            "age": (mean(age=X.age + 1e-4) - mean(age=X.age - 1e-4)) / 2e-4,
            "town[Oslo]": mean(town="Oslo") - mean(town="Bonn"),
            "town[Riga]": mean(town="Riga") - mean(town="Bonn"),
            "dose": (mean(dose=X.dose + 1e-5) - mean(dose=X.dose - 1e-5)) / 2e-5,
            "smoker": mean(smoker=True) - mean(smoker=False),
        }

    effects = model.marginal_effects(X, sample_weight=weights)
    assert effects.terms.tolist() == list(expected())
    assert_allclose(effects.effect.T, list(expected().values()), rtol=1e-5, atol=1e-9)

    # The delta method, by nudging the coefficients along each axis of their covariance.
    summary, start, variance = model.summary(), (model.intercept_.copy(), model.coef_.copy()), 0
    values, axes = np.linalg.eigh(np.nan_to_num(summary.covariance))
    for axis in (axes * np.sqrt(abs(values))).T * 1e-3:
        step = np.zeros((len(model.coef_), 1 + model.coef_.shape[1]))
        step[-len(model.classes_) + 1 :, -len(summary.terms) :] = axis.reshape(-1, len(summary.terms))
        sides = []
        for sign in (1, -1):
            model.intercept_, model.coef_ = start[0] + sign * step[:, 0], start[1] + sign * step[:, 1:]
            sides.append(np.array(list(expected().values())))
        variance += ((sides[0] - sides[1]) / 2e-3) ** 2
    assert_allclose(effects.std_err.T, np.sqrt(variance), rtol=1e-3)


def test_a_column_far_from_zero_costs_no_digits():
    shifted = X.assign(age=1.7e12 + 64 * X.age.round())
    near, far = mle(rows=X.assign(age=X.age.round())), mle(rows=shifted)
    assert_allclose(
        far.predict_interval(shifted), near.predict_interval(X.assign(age=X.age.round())), rtol=1e-5
    )
    assert far.diagnostics(shifted, TWO).leverage.sum() == pytest.approx(6, rel=1e-5)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_another_reference_is_the_fit_to_relabelled_classes(y):
    last = sorted(set(y.tolist()))[-1]
    model = mle(y)
    summary, expected = model.summary(reference=last), mle(np.where(y == last, "!", y.astype(str))).summary()
    assert_allclose(summary.coef, expected.coef, rtol=1e-7)
    assert_allclose(summary.covariance, expected.covariance, rtol=1e-6, atol=1e-12)
    assert f"against {last!r}" in repr(summary)
    assert set(summary.to_dict()["class"]) == set(y.tolist()) - {last}
    with pytest.raises(ValueError, match="not one of the classes"):
        model.summary(reference="other")


def test_least_squares_has_f_tests_and_t_intervals():
    theirs, Y = sm.OLS(SCORE, WITH_CONSTANT).fit(), np.column_stack([SCORE, X.age * X.dose])
    model = LinearRegression().fit(X, SCORE)
    tests, expected = model.term_tests(), theirs.f_test(np.eye(6)[2:4])
    assert (tests.statistic[1], tests.p_value[1]) == pytest.approx((expected.fvalue, expected.pvalue))
    contrast = model.contrast({"town[Oslo]": 1, "town[Riga]": -1})
    assert_allclose(contrast.conf_int, theirs.t_test([0, 0, 1, -1, 0, 0]).conf_int()[0])
    several = LinearRegression().fit(X, Y)
    assert_allclose(several.term_tests().statistic[0], tests.statistic)
    assert several.contrast({"town[Oslo]": 1, "town[Bonn]": -1}).std_err[0] == pytest.approx(
        theirs.bse.iloc[2]
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LogisticRegression(), TWO),
        (LogisticRegression(l1_ratio=1, standardize=True), THREE),
        (LogisticRegression(degree=2, standardize=True), TWO),
        (LogisticRegression(formula="spline(age, 3) + town * dose", unknown="average"), TWO),
        (LinearRegression(), SCORE),
        (LinearRegression(fit_intercept=False), np.column_stack([SCORE, X.age])),
    ],
)
def test_contributions_add_up_to_the_score_and_average_to_zero(model, y):
    weights = np.arange(N) % 3
    model = pickle.loads(pickle.dumps(model.fit(X, y, weights)))
    parts = model.contributions(X)
    score = getattr(model, "decision_function", model.predict)
    assert_allclose(parts.base + parts.values.sum(axis=1), score(X), atol=1e-9)
    assert_allclose(np.average(parts.values, axis=0, weights=weights), 0, atol=1e-9)
    assert "town" in parts.terms
    assert len(pd.DataFrame(parts.to_dict())) == score(X).size


def test_every_result_prints_renders_and_names_its_class():
    rows = X.rename(columns={"dose": "<b>"})
    model = mle(rows=rows)
    results = [
        model.summary(),
        model.term_tests(),
        model.contrast({"<b>": 2}),
        model.marginal_effects(rows),
        model.contributions(rows),
        model.diagnostics(rows, TWO),
        compare_nested(mle(formula="age"), model),
    ]
    for result in results:
        assert "'ill'" in repr(result)
        assert len(repr(result).splitlines()) < 25
        assert "<table>" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
        assert set(pd.DataFrame(result.to_dict())["class"]) == {"ill"}


def test_an_l1_fit_says_why_it_has_no_figures():
    model = LogisticRegression(l1_ratio=1).fit(X, TWO)
    for method, arguments in [
        ("term_tests", ()),
        ("contrast", ({"age": 1},)),
        ("predict_interval", (X,)),
        ("marginal_effects", (X,)),
        ("diagnostics", (X, TWO)),
    ]:
        with pytest.raises(ValueError, match=f"{method} needs standard errors. An L1 penalty"):
            getattr(model, method)(*arguments)


def test_a_separated_level_has_no_figures_and_spoils_no_others():
    y = np.where(X.town == "Riga", "ill", TWO)
    with pytest.warns(SeparationWarning):
        model = mle(y)
    is_other = (X.town != "Riga").to_numpy()
    rest, tests, effects = mle(y[is_other], X[is_other]), model.term_tests(), model.marginal_effects(X)
    assert np.isnan(tests.statistic).tolist() == [False, True, False, False]
    assert tests.statistic[0] == pytest.approx(rest.term_tests().statistic[0])
    assert np.isnan(effects.std_err).tolist() == [False, False, True, False, False]
    contrast = model.contrast({"town[Riga]": 1})
    assert np.isnan(contrast.estimate)
    for result in (tests, effects, contrast):
        assert "separated term: town[Riga]" in repr(result)
    with pytest.warns(SeparationWarning, match="town.Riga"):
        intervals = model.predict_interval(X)
    assert np.isnan(intervals[~is_other]).all()
    assert_allclose(intervals[is_other], rest.predict_interval(X[is_other]), rtol=1e-6)


def test_too_few_clusters_give_no_test_of_a_wide_term():
    model = LogisticRegression(penalty=None).fit(X, TWO, clusters=np.arange(N) % 2)
    tests = model.term_tests()
    assert np.isnan(tests.statistic).tolist() == [False, True, False, False]
    assert "too few clusters" in repr(tests)


@pytest.mark.parametrize(
    ("smaller", "message"),
    [
        (lambda: LogisticRegression(formula="age").fit(X, TWO), "penalised"),
        (lambda: LogisticRegression(formula="age", firth=True).fit(X, TWO), "penalised"),
        (lambda: mle(TWO[1:], X[1:], formula="age"), "399 rows and the other 400"),
        (lambda: mle(np.where(X.smoker, "ill", "fine"), formula="age"), "null deviances differ"),
        (lambda: mle(rows=X.assign(age=X.age + X.dose), formula="age"), "mean of 'age' differs"),
        (lambda: mle(formula=".^2"), "comes first"),
        (lambda: mle(formula="age", covariance="sampling"), "no likelihood"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(smaller, message):
    with pytest.raises(ValueError, match=message):
        compare_nested(smaller(), mle())


def test_a_contrast_names_a_term_that_is_not_there():
    with pytest.raises(ValueError, match=r"no term 'town\[Olso\]'. Did you mean 'town\[Oslo\]'"):
        mle().contrast({"town[Olso]": 1})


def test_fractional_weights_under_a_sandwich_name_the_hint():
    model = LogisticRegression(penalty=None, covariance="HC0")
    assert "covariance='sampling'" in repr(model.fit(X, TWO, X.dose).summary())
    assert "sampling" not in repr(model.fit(X, TWO, X.dose.round()).summary())


def test_a_version_1_file_answers_what_it_can():
    old, new = (
        fastclf.load(examples.FOLDER / "LogisticRegressionCV.fastclf"),
        examples.fitted("LogisticRegressionCV"),
    )
    assert_allclose(old.term_tests().statistic, new.term_tests().statistic, rtol=1e-6)
    assert_allclose(old.summary().p_value, new.summary().p_value, rtol=1e-6)
    assert_allclose(
        old.marginal_effects(examples.X).std_err, new.marginal_effects(examples.X).std_err, rtol=1e-6
    )
    with pytest.raises(ValueError, match="Fit the model again"):
        old.contributions(examples.X)


def test_an_old_file_gives_no_tests_that_took_class_weights_for_rows():
    old = fastclf.load(examples.FOLDER / "LogisticRegression.fastclf")
    assert np.isnan(old.summary().p_value).all() and "allow for class_weight" in str(old.summary())
    with pytest.raises(ValueError, match="Fit the model again"):
        old.term_tests()


def test_memory_does_not_grow_beyond_the_output():
    rows = np.random.default_rng(1).normal(size=(600_000, 32))
    y = rows[:, 0] + rows[::-1, 1] > 0
    model = mle(y[:5000], rows[:5000])
    for method in (model.marginal_effects, model.predict_interval, lambda X: model.diagnostics(X, y)):
        tracemalloc.start()
        method(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < rows.nbytes / 2


@pytest.mark.parametrize(("smaller", "has_note"), [("log(a)", True), ("a", False), ("b:a", False)])
def test_a_term_that_the_larger_model_lacks_gets_a_note(smaller, has_note):
    rng = np.random.default_rng(0)
    table = {"a": rng.uniform(1, 9, 300), "b": rng.normal(size=300)}
    y = table["b"] + table["a"] / 4 + rng.logistic(size=300) > 1
    fits = [
        fastclf.LogisticRegression(penalty=None, formula=terms).fit(table, y) for terms in (smaller, "a*b")
    ]
    assert bool(fastclf.compare_nested(*fits).notes) == has_note
