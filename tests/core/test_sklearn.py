"""The estimators inside scikit-learn's tools, against their namesakes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, ensemble, inspection, linear_model, multiclass, neighbors
from sklearn import feature_selection as selection
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils.metadata_routing import UNCHANGED

import fastclf

X, Y = make_classification(120, 5, n_informative=4, n_redundant=0, n_classes=3, flip_y=0.15, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcde"))
GROUPS = np.arange(120) % 8
PAIRS = {
    "logistic": (
        fastclf.LogisticRegression(),
        linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12),
    ),
    "neighbours": (fastclf.KNeighborsClassifier(), neighbors.KNeighborsClassifier()),
}


def shares(model, y=Y):
    return model.fit(FRAME, y).predict_proba(FRAME)


TOOLS = {
    "sequential": lambda m: selection.SequentialFeatureSelector(m, cv=2).fit(FRAME, Y).support_,
    "bagging": lambda m: shares(ensemble.BaggingClassifier(m, 3, max_features=3, random_state=0)),
    "stacking": lambda m: shares(ensemble.StackingClassifier([("m", m)], m, cv=3, passthrough=True)),
    "one against the rest": lambda m: shares(multiclass.OneVsRestClassifier(m)),
    "self-training": lambda m: shares(SelfTrainingClassifier(m), np.where(GROUPS < 2, -1, Y)),
    "dependence": lambda m: inspection.partial_dependence(m.fit(FRAME, Y), FRAME, ["b"], grid_resolution=3)[
        "average"
    ],
    "importance": lambda m: inspection.permutation_importance(m.fit(X, Y), X, Y, random_state=0).importances,
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("pair", PAIRS)
def test_a_tool_gives_what_it_gives_with_the_namesake(tool, pair):
    ours, theirs = (TOOLS[tool](clone(model)) for model in PAIRS[pair])
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize("kind", [selection.RFE, selection.SelectFromModel])
def test_columns_are_selected_by_their_coefficients(kind):
    ours, theirs = (kind(model).fit(FRAME, Y).get_feature_names_out() for model in PAIRS["logistic"])
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("lasso", [{"penalty": "l1"}, {"l1_ratio": 1}])
def test_select_from_a_lasso_keeps_every_column_that_it_uses(lasso):
    model = fastclf.LogisticRegression(C=0.1, **lasso)
    selector = selection.SelectFromModel(model).fit(X, Y > 0)
    assert selector.threshold_ == 1e-5
    assert selector.get_support().tolist() == (model.fit(X, Y > 0).coef_[0] != 0).tolist()


def test_the_implied_share_of_l1_is_never_taken_for_a_parameter():
    model = fastclf.LogisticRegression(penalty="l1").fit(X, Y)
    assert (model.l1_ratio, model.get_params()["l1_ratio"], clone(model).get_params()["l1_ratio"]) == (
        1,
        None,
        None,
    )
    assert repr(pickle.loads(pickle.dumps(model))) == "LogisticRegression(penalty='l1')"
    assert model.set_params(penalty="l2").fit(X, Y).l1_ratio == 0


def test_a_pipeline_with_the_transformer_takes_set_output():
    last = fastclf.KNeighborsClassifier(metric="precomputed")
    pipeline = make_pipeline(StandardScaler(), fastclf.KNeighborsTransformer(), last)
    expected = pipeline.fit(FRAME, Y).predict(FRAME)
    with pytest.raises(ValueError, match="outputs a scipy sparse matrix"):
        clone(pipeline.set_output(transform="pandas")).fit(FRAME, Y)
    pipeline[1].set_output(transform="default")
    assert pipeline.set_output().fit(FRAME, Y).predict(FRAME).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_graphs_follow_the_sparse_interface(interface, kind):
    model = fastclf.NearestNeighbors().fit(X)
    with config_context(sparse_interface=interface):
        graphs = [model.kneighbors_graph(), model.radius_neighbors_graph()]
        assert set(map(type, [*graphs, fastclf.KNeighborsTransformer().fit_transform(X)])) == {kind}


@pytest.mark.parametrize(
    "model",
    [
        fastclf.LogisticRegressionCV(Cs=2),
        fastclf.RidgeCV(),
        fastclf.KNeighborsClassifierCV([1, 5]),
        fastclf.KNeighborsRegressorCV([1, 5]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("cv", [GroupKFold(3), 3], ids=["wanted", "not wanted"])
def test_groups_are_routed_as_the_splitter_asks(model, cv):
    model = clone(model).set_params(cv=cv)
    with config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, Y, cv=GroupKFold(2), params={"groups": GROUPS}, error_score="raise")
    train, test = next(GroupKFold(2).split(X, Y, GROUPS))
    assert found["test_score"][0] == model.fit(X[train], Y[train], groups=GROUPS[train]).score(
        X[test], Y[test]
    )


def test_a_request_can_be_left_unchanged():
    with config_context(enable_metadata_routing=True):
        model = fastclf.LogisticRegressionCV().set_fit_request(sample_weight="counts")
        model.set_fit_request(sample_weight=UNCHANGED, offset=True).set_params(cv=GroupKFold())
        requests = clone(model).get_metadata_routing().fit.requests
    assert requests == {"sample_weight": "counts", "offset": True, "clusters": None, "groups": True}
