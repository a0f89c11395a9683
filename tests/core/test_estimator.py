"""What every estimator inherits: parameters, fitting that loses nothing, and a place in scikit-learn."""

import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastclf
from fastclf._data.model import Estimator

KINDS = [
    kind
    for kind in map(vars(fastclf).get, fastclf.__all__)
    if isinstance(kind, type) and issubclass(kind, Estimator)
]
PREDICTORS = [kind for kind in KINDS if hasattr(kind, "predict")]
every_estimator = pytest.mark.parametrize("kind", KINDS)

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3)) * [1, 10, 100] + 5
Y = (X[:, 0] - 5 > rng.logistic(size=60)).astype(int)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def output(model, X):
    """The most detailed thing that the model says about X."""
    if hasattr(model, "kneighbors"):
        return model.kneighbors(X)[0]
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("model", [kind() for kind in KINDS if hasattr(kind, "kneighbors")], ids=repr)
def test_scikit_learns_checks(model):
    """The linear and logistic models meet them in their own folders."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # such as for not being its subclass
        results = check_estimator(model, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@every_estimator
def test_parameters_survive_cloning_and_printing(kind):
    model = kind(standardize=True).fit(X, Y)
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    assert repr(twin) == f"{kind.__name__}(standardize=True)"
    assert not hasattr(twin, "n_features_in_")
    with pytest.raises(ValueError, match="Invalid parameter 'colour'"):
        model.set_params(n_jobs=1, colour="red")
    assert model.n_jobs is None


@every_estimator
def test_a_failed_fit_leaves_the_model_as_it_was(kind):
    model = kind().fit(FRAME, Y)
    expected, attributes = output(model, FRAME), dict(vars(model))
    holed = np.hstack([X, X**2])
    holed[59, 4] = np.nan
    with pytest.raises(ValueError, match="column 4, row 59"):
        model.fit(holed, Y + 1)
    assert vars(model).keys() == attributes.keys()
    assert all(value is attributes[name] for name, value in vars(model).items())
    assert np.array_equal(output(model, FRAME), expected)


@every_estimator
def test_a_failed_first_fit_leaves_it_unfitted(kind):
    model = kind()
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X * [1, np.inf, 1], Y)
    for error in (fastclf.NotFittedError, exceptions.NotFittedError):
        with pytest.raises(error, match=kind.__name__):
            output(model, X)


@every_estimator
def test_a_new_fit_forgets_the_old_one(kind):
    model = kind(standardize=True).fit(FRAME, Y)
    model.note = "the user's own"
    model.set_params(standardize=False).fit(X[:, :2], Y)
    assert vars(model).keys() - vars(kind().fit(X[:, :2], Y)).keys() == {"note"}
    assert not hasattr(model, "mean_") and not hasattr(model, "feature_names_in_")


@every_estimator
def test_the_model_neither_changes_nor_follows_the_callers_arrays(kind):
    given_X, given_y = X.copy(), Y.astype(float)
    model = kind().fit(given_X, given_y)
    expected = output(model, X), model.predict(X) if kind in PREDICTORS else None
    assert np.array_equal(given_X, X) and np.array_equal(given_y, Y)
    given_X[:], given_y[:] = 0, 7
    assert np.array_equal(output(model, X), expected[0])
    assert kind not in PREDICTORS or np.array_equal(model.predict(X), expected[1])


@every_estimator
def test_frames_are_matched_by_name_also_after_pickling(kind):
    frame = FRAME.assign(kind=list("xyz") * 20, flag=X[:, 1] > 5)
    model = kind(standardize=True).fit(frame, Y)
    shuffled = frame.iloc[:, ::-1].assign(extra=None)
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    for twin in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert np.array_equal(output(twin, shuffled), output(model, frame))


@every_estimator
def test_later_input_is_checked(kind):
    model = kind().fit(FRAME, Y)
    for value in (np.nan, np.inf, 1e200):
        with pytest.raises(ValueError, match="column 'b', row 7"):
            output(model, FRAME.assign(b=np.where(np.arange(60) == 7, value, 1)))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.__name__.endswith("CV")])
def test_standardize_equals_scaling_beforehand(kind):
    data = np.column_stack([X, rng.random(60) < 0.3])
    model, scaler = kind(standardize=True).fit(data, Y), StandardScaler().fit(data)
    assert (model.mean_, model.scale_) == (pytest.approx(scaler.mean_), pytest.approx(scaler.scale_))
    expected = output(kind().fit(scaler.transform(data), Y), scaler.transform(data + 1))
    assert output(model, data + 1) == pytest.approx(expected)
    if kind._takes_sparse:
        on_sparse = kind(standardize=True).fit(sparse.csr_array(data), Y)
        assert output(on_sparse, sparse.csr_array(data + 1)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_in_a_pipeline_under_a_grid_search(kind):
    grid = {f"{kind.__name__.lower()}__standardize": [False, True]}
    search = GridSearchCV(make_pipeline(StandardScaler(), kind()), grid, cv=2, error_score="raise").fit(X, Y)
    scaled = StandardScaler().fit_transform(X)
    assert is_classifier(search) == hasattr(search, "classes_") != is_regressor(search)
    assert search.score(X, Y) == clone(search.best_estimator_[-1]).fit(scaled, Y).score(scaled, Y)


@pytest.mark.parametrize(
    "kind", [fastclf.KNeighborsClassifier, fastclf.LogisticRegression, fastclf.RidgeClassifier]
)
def test_calibration_equals_that_of_the_namesake(kind):
    namesake = dict(sklearn.utils.all_estimators("classifier"))[kind.__name__]()
    if kind is fastclf.LogisticRegression:
        namesake.set_params(solver="newton-cholesky", tol=1e-12)
    ours, theirs = (
        CalibratedClassifierCV(model, cv=3).fit(X, Y).predict_proba(X) for model in (kind(), namesake)
    )
    assert ours == pytest.approx(theirs, abs=1e-6)


def test_metadata_is_routed_only_when_requested():
    weights = {"sample_weight": rng.integers(1, 9, 60)}
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        fastclf.Ridge().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(exceptions.UnsetMetadataPassedError):
            cross_validate(fastclf.Ridge(), X, Y, params=weights)
        with pytest.raises(TypeError, match="Unexpected args"):
            fastclf.Ridge().set_fit_request(colour=True)
        scores = []
        for model in (fastclf.Ridge(), linear_model.Ridge()):
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True).fit(X, Y)
            scores.append(
                cross_validate(pickle.loads(pickle.dumps(model)), X, Y, params=weights)["test_score"]
            )
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("category", [fastclf.ConvergenceWarning, exceptions.ConvergenceWarning])
def test_a_warning_made_an_error_is_either_kind_and_loses_nothing(category):
    model = fastclf.LogisticRegression().fit(X, Y)
    coefficients = model.coef_
    with warnings.catch_warnings(action="error"), pytest.raises(category) as caught:
        model.set_params(max_iter=1).fit(X, 1 - Y)
    assert model.coef_ is coefficients
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), category)


def test_a_warning_points_at_the_callers_line_and_keeps_its_terms():
    with pytest.warns(fastclf.CollinearityWarning) as caught:
        fastclf.LinearRegression().fit(FRAME.assign(twice=2 * FRAME["a"]), Y)
    assert caught[0].filename == __file__
    assert pickle.loads(pickle.dumps(caught[0].message)).terms == ["twice"]


WITHOUT_OTHER_LIBRARIES = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "pandas", "matplotlib", "dask", "duckdb", "pyarrow"]))
import numpy as np, fastclf
X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] > X[::-1, 1]).astype(int)
for name in sys.argv[1:]:
    model = getattr(fastclf, name)()
    try:
        model.predict(X)
    except fastclf.NotFittedError:
        print(fastclf.evaluate(fastclf.select_model([model], X, y).model, X, y).n)
assert "narwhals" not in sys.modules
"""


def test_scikit_learn_is_never_needed():
    command = [sys.executable, "-c", WITHOUT_OTHER_LIBRARIES, *(kind.__name__ for kind in PREDICTORS)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["60"] * len(PREDICTORS)
