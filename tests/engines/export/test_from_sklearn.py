"""A converted model predicts as scikit-learn's did: itself, from its file, and as SQL and ONNX."""

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, neighbors
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import fastclf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::FutureWarning:sklearn")


def rows(seed, towns):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"id": np.arange(300), "age": rng.normal(50, 9, 300), "town": rng.choice(towns, 300)})
    X = X.assign(dose=rng.exponential(size=300), grade=rng.integers(1, 4, 300), flag=rng.random(300) < 0.5)
    return X.assign(age=X.age.mask(rng.random(300) < 0.1), town=X.town.mask(rng.random(300) < 0.1))


TRAIN, LATER = (
    rows(0, ["Oslo"] * 9 + ["Bern"] * 9 + ["Graz", "Linz"]),
    rows(1, ["Oslo", "OSLO", "Oslo ", "Bern", "Graz", "Rome"]),
)
SIGNAL = (TRAIN.dose + (TRAIN.town == "Bern") + np.random.default_rng(2).logistic(size=300)).to_numpy()
MEDIAN = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
STEPS = {
    "usual": ColumnTransformer(
        [
            ("numbers", MEDIAN, ["dose", "age"]),
            ("levels", OneHotEncoder(handle_unknown="ignore"), ["town", "grade"]),
        ]
    ),
    "filled": ColumnTransformer(
        [
            (
                "town",
                make_pipeline(
                    SimpleImputer(strategy="most_frequent"),
                    OneHotEncoder(drop="first", handle_unknown="ignore"),
                ),
                [2],
            ),
            ("age", make_pipeline(MinMaxScaler((-1, 3)), SimpleImputer()), slice("age", "age")),
            ("id", "drop", "id"),
        ],
        remainder="passthrough",
        transformer_weights={"age": 2},
    ),
    "pooled": ColumnTransformer(
        [
            ("text", OneHotEncoder(min_frequency=20, handle_unknown="infrequent_if_exist"), ["town"]),
            ("floats", MEDIAN, make_column_selector(dtype_include=float)),
        ],
        sparse_threshold=1,
    ),
}
MODELS = [
    (linear_model.LogisticRegression(), np.where(SIGNAL > 1.5, "yes", "no")),
    (linear_model.LogisticRegression(fit_intercept=False, max_iter=999), np.digitize(SIGNAL, [1, 2])),
    (linear_model.LogisticRegressionCV(Cs=2, cv=2), SIGNAL > 1),
    (linear_model.LinearRegression(), SIGNAL),
    (linear_model.Ridge(), np.column_stack([SIGNAL, SIGNAL**2])),
    (linear_model.RidgeCV(), SIGNAL),
    (linear_model.RidgeClassifier(), SIGNAL > 1),
    (neighbors.KNeighborsClassifier(weights="distance"), np.where(SIGNAL > 1.5, "yes", "no")),
    (neighbors.KNeighborsRegressor(3, p=1), SIGNAL),
]


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda each: type(each).__name__)
def test_a_pipeline_is_brought_over(steps, model, y, tmp_path):
    theirs = clone(make_pipeline(STEPS[steps], "passthrough", model)).fit(TRAIN, y)
    fastclf.save(fastclf.from_sklearn(theirs), tmp_path / "model")
    ours, method = (
        fastclf.load(tmp_path / "model"),
        "predict_proba" if hasattr(model, "predict_proba") else "predict",
    )
    expected = getattr(theirs, method)(LATER)
    assert_allclose(getattr(ours, method)(LATER.iloc[:, ::-1]), expected, atol=1e-9)
    assert_allclose(getattr(ours, method)(LATER.iloc[3].to_dict()), expected[3:4], atol=1e-9)
    if hasattr(theirs, "classes_"):
        assert_array_equal(fastclf.with_predictions(ours, LATER).prediction, theirs.predict(LATER))
    if isinstance(model, linear_model.LogisticRegression):
        later = LATER  # noqa: F841, which DuckDB finds by its name
        assert_allclose(
            duckdb.sql(fastclf.to_sql(ours, "later", proba=True)).df().iloc[:, 1:], expected, atol=1e-9
        )
        session = onnxruntime.InferenceSession(fastclf.to_onnx(ours).SerializeToString())
        inputs = {
            each.name: LATER.fillna({"town": ""})[each.name].to_numpy(
                object if each.name == "town" else float
            )
            for each in session.get_inputs()
        }
        assert_allclose(session.run(["probabilities"], inputs)[0], expected, atol=1e-9)


def test_arrays_and_models_without_steps():
    X = TRAIN[["dose", "grade"]].to_numpy()
    steps = ColumnTransformer([("grade", OneHotEncoder(), [1])], remainder=StandardScaler())
    for theirs in (linear_model.Ridge(2.0), make_pipeline(steps, linear_model.Ridge(2.0))):
        ours = fastclf.from_sklearn(theirs.fit(X, SIGNAL))
        assert_allclose(ours.predict(X), theirs.predict(X))
        assert repr(ours) == "Ridge(alpha=2.0)"
    with pytest.raises(ValueError, match="unknown category 7"):
        ours.predict([[1, 7]])
    theirs = neighbors.NearestNeighbors(n_neighbors=2, metric="chebyshev").fit(X)
    assert_allclose(fastclf.from_sklearn(theirs).kneighbors(X + 0.1)[0], theirs.kneighbors(X + 0.1)[0])
    with pytest.raises(ValueError, match="another library"):
        fastclf.from_sklearn(linear_model.LogisticRegression().fit(X, SIGNAL > 1)).summary()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([PCA(), linear_model.Ridge()], "PCA"),
        ([SVC()], "SVC"),
        (
            [
                ColumnTransformer([("a", "passthrough", [0])], transformer_weights={"a": 0}),
                linear_model.Ridge(),
            ],
            "a weight of 0",
        ),
        ([FunctionTransformer(np.sqrt), linear_model.Ridge()], "with a function"),
        ([SimpleImputer(add_indicator=True), linear_model.Ridge()], "add_indicator"),
        ([MinMaxScaler(clip=True), linear_model.Ridge()], "clip=True"),
        (
            [
                ColumnTransformer([("a", "passthrough", [0]), ("b", StandardScaler(), [0])]),
                linear_model.Ridge(),
            ],
            "'dose' twice",
        ),
        ([type("Mine", (StandardScaler,), {"__module__": "mine"})(), linear_model.Ridge()], "Mine"),
    ],
)
def test_anything_else_is_refused_by_name(steps, message):
    with pytest.raises(ValueError, match=message):
        fastclf.from_sklearn(make_pipeline(*steps).fit(TRAIN[["dose", "grade"]], SIGNAL > 1))


def test_float32_levels_are_found_in_sql():
    doses = pd.DataFrame({"dose": np.float32([0.1, 0.2] * 20)})
    theirs = make_pipeline(OneHotEncoder(handle_unknown="ignore"), linear_model.Ridge()).fit(
        doses, SIGNAL[:40]
    )
    query = fastclf.to_sql(fastclf.from_sklearn(theirs), "doses")
    assert_allclose(duckdb.sql(query).df().prediction, theirs.predict(doses), atol=1e-6)


def test_an_imputer_that_fills_with_none_is_refused():
    towns = pd.DataFrame({"town": [None, None, "Oslo", "Bern"] * 10}, dtype=object)
    theirs = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(), linear_model.Ridge())
    with pytest.raises(ValueError, match="most frequent value is None"):
        fastclf.from_sklearn(theirs.fit(towns, SIGNAL[:40]))
