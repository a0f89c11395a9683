import itertools
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from sklearn.utils.estimator_checks import check_estimator

from fastclf import LogisticRegression, LogisticRegressionCV
from fastclf._linear.logistic.estimator import fit_in_batches
from fastclf._linear.logistic.training import Batch
from tests.linear.logistic.fits import assert_optimal, observations, theta_of
from tests.naive import gradient, information, probabilities


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegressionCV(Cs=2, cv=3)], ids=repr)
def test_passes_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("classes", [2, 3])
def test_offsets(classes):
    X, y = observations(200, 3, classes)
    offset = np.random.default_rng(0).normal(size=(200, 1 if classes == 2 else 3))
    given = offset[:, 0] if classes == 2 else offset
    model = LogisticRegression(penalty=None).fit(X, y, offset=given)
    assert_optimal(model, X, y, offset=offset)
    assert_allclose(
        model.predict_proba(X, offset=given), probabilities(X @ model.coef_.T + model.intercept_ + offset)
    )
    null = LogisticRegression(penalty=None, fit_intercept=False).fit(np.ones((200, 1)), y, offset=given)
    assert_allclose(model.summary().null_deviance, null.summary().deviance)
    with pytest.raises(ValueError, match="offset must have"):
        model.predict(X, offset=np.ones((200, 2)))


def test_a_huge_offset_is_absorbed_by_the_intercept():
    X, y = observations(200, 3)
    plain, moved = (LogisticRegression(penalty=None).fit(X, y, offset=np.full(200, o)) for o in (0, 900))
    assert_allclose(theta_of(moved), theta_of(plain) - [900, 0, 0, 0], rtol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_cluster_robust_errors(classes):
    X, y = observations(240, 2, classes)
    clusters, weights = np.array(list("abcdefgh"))[np.arange(240) % 8], 1 + np.arange(240) % 3
    model = LogisticRegression(penalty=None).fit(X, y, weights, clusters=clusters)
    theta = theta_of(model)
    sums = np.array(
        [gradient(theta, X, y, weights * (clusters == g))[1 - classes :].ravel() for g in "abcdefgh"]
    )
    bread = np.linalg.inv(information(theta, X, weights))
    assert_allclose(model.summary().covariance, bread @ sums.T @ sums @ bread * 8 / 7, rtol=1e-8)
    assert "over 8 clusters" in str(model.summary())
    with pytest.raises(ValueError, match="only one cluster"):
        model.fit(X, y, clusters=np.zeros(240))


def test_class_weight_multiplies_sample_weight():
    X, y = observations(100, 2)
    weights = 1 + np.arange(100) % 3
    summary = LogisticRegression(penalty=None, class_weight={1: 3}).fit(X, y, weights).summary()
    twin = LogisticRegression(penalty=None, covariance="sampling")
    repeated = twin.fit(X.repeat(weights, axis=0), y.repeat(weights), 1 + 2 * y.repeat(weights)).summary()
    assert_allclose(summary.coef, repeated.coef)
    assert_allclose(summary.std_err, repeated.std_err)
    assert summary.n == weights.sum() and "class_weight" in str(summary)


def test_summary_of_several_classes():
    X, y = observations(300, 2, 3)
    model = LogisticRegression(penalty=None).fit(
        pd.DataFrame(X, columns=["<a>", "b"]), np.array(list("uvw"))[y]
    )
    summary = model.summary(level=0.9)
    assert_allclose(theta_of(model).sum(axis=0), 0, atol=1e-14)
    assert_allclose(summary.conf_int[..., 1], summary.coef + stats.norm.ppf(0.95) * summary.std_err)
    assert_allclose(summary.lr_p_value, stats.chi2.sf(summary.null_deviance - summary.deviance, 4))
    table = pd.DataFrame(summary.to_dict())
    assert table["class"].tolist() == list("vvvwww") and table["term"][4] == "<a>"
    assert_allclose(table["odds_ratio"], np.exp(summary.coef).ravel())
    assert "&lt;a&gt;" in summary._repr_html_() and "[5%" in str(summary)


def test_an_l1_summary_says_why_it_has_no_errors():
    summary = LogisticRegression(penalty="l1").fit(*observations(100, 3)).summary()
    assert np.isnan(summary.std_err).all() and "no standard errors" in str(summary)


def test_profile_intervals_meet_their_definition():
    X, y = observations(90, 2, 3)
    X += 100
    model = LogisticRegression(penalty=None).fit(X, y)
    for end in model.profile_intervals(X, y, level=0.9)[1, 2]:
        # Hold the last class's slope in x1 by an offset, and find the best of the other class's by search.
        def deviance(other, end=end):
            offset = X[:, 1:] * [0, other, end]
            return LogisticRegression(penalty=None).fit(X[:, :1], y, offset=offset).summary().deviance

        assert_allclose(
            minimize_scalar(deviance).fun - model.summary().deviance, stats.chi2.ppf(0.9, 1), rtol=1e-6
        )
    with pytest.raises(ValueError, match="that were fitted"):
        model.profile_intervals(X[:80], y[:80])
    with pytest.raises(ValueError, match="penalty=None"):
        LogisticRegression().fit(X, y).profile_intervals(X, y)


def recorded(fit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return fit().summary(), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "parameters",
    [{"penalty": None}, {"degree": 2, "standardize": True, "class_weight": "balanced"}, {"penalty": "l1"}],
)
def test_batches_give_the_results_and_warnings_of_the_whole(classes, parameters):
    X, y = observations(400, 2, classes)
    X, y = X[np.argsort(y)], np.sort(y)
    frame = pd.DataFrame({"x": X[:, 0], "g": np.where(X[:, 1] > 0, "p", "q"), "flag": np.arange(400) > 396})
    frame["twice"] = 2 * frame["x"] if "degree" not in parameters else X[:, 1]
    weights, clusters = (np.arange(400) >= 30) * (1 + np.arange(400) % 2), np.arange(400) % 11
    edges = [0, 30, 30, 31, 250, 400]
    batches = [
        Batch(frame[a:b], y[a:b], weights[a:b], None, clusters[a:b], first_row=a)
        for a, b in itertools.pairwise(edges)
    ]

    def map_batches(function):
        return (pickle.loads(pickle.dumps(function))(batch) for batch in batches)

    model = LogisticRegression(**parameters)
    whole, expected = recorded(lambda: model.fit(frame, y, weights, clusters=clusters))
    parts, found = recorded(lambda: fit_in_batches(model, map_batches))
    assert found == expected and len(found) == (2 if parameters == {"penalty": None} else 0)
    finite = np.isfinite(whole.std_err) | (not found)
    assert_allclose(parts.coef[finite], whole.coef[finite], atol=1e-8)
    assert_allclose(parts.std_err, whole.std_err, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float64, "F"), (np.int16, "C")])
def test_a_mapped_array_is_not_copied(tmp_path, monkeypatch, dtype, order):
    monkeypatch.setattr("fastclf._data.design.rows.BLOCK_ELEMENTS", 1 << 16)
    X, y = observations(100_000, 30)
    X = np.array(100 * X, dtype, order=order)
    np.save(tmp_path / "X.npy", X)
    mapped, expected = np.load(tmp_path / "X.npy", mmap_mode="r"), LogisticRegression().fit(X, y).summary()
    tracemalloc.start()
    summary = LogisticRegression().fit(mapped, y).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size / 3
    assert_allclose(summary.z, expected.z, rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 5])
def test_predictions_do_not_depend_on_the_batch_or_the_format(classes):
    X, y = observations(5000, 7, classes)
    model = LogisticRegression().fit(X, y)
    X[0] *= 1e6
    expected = model.predict_proba(X)
    assert_allclose(expected, probabilities(X @ model.coef_.T + model.intercept_), rtol=1e-12)
    assert_array_equal(model.predict_proba(X[4321:4322]), expected[4321:4322])
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    assert_allclose(model.predict_proba(sparse.csr_array(X)), expected, rtol=1e-12)
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.predict_proba(X[:0]).shape == (0, classes) and model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(None, degree=2), LogisticRegression("l1"), LogisticRegressionCV(Cs=2)],
    ids=repr,
)
def test_a_pickle_keeps_predictions_and_statistics(model):
    X, y = observations(200, 2, 3)
    copy = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert str(copy.summary()) == str(model.summary()) and dir(copy) == dir(model)
    state = model.__getstate__()
    state["fitted"]["classes"] = np.arange(4)
    with pytest.raises(ValueError, match="do not match its classes"):
        object.__new__(type(model)).__setstate__(state)


def test_a_summary_of_50_000_terms_prints_and_says_why_it_has_no_errors():
    X, y = observations(60, 50_000, density=0.001)
    lines = str(LogisticRegression().fit(X, y).summary()).splitlines()
    assert len(lines) > 50_000
    assert any("no standard errors" in line.lower() for line in lines[:6])
