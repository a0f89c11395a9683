"""`partial_fit` and `where=` answer as one fit to the rows in question would."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastclf import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, pairwise_distances
from tests import naive
from tests.neighbors.tables import assert_same_bits, rows_and_queries

X, Q = rows_and_queries("tenths", 400, 25, 4)
CUTS = [3, 4, 300, 301, 301, 350, 360, 362, 390, 399]
storages = pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])


def grown(model, stored, *columns):
    for rows, *others in zip(*(np.split(column, CUTS) for column in (X, *columns)), strict=True):
        model.partial_fit(stored(rows), *others)
    return model


@storages
def test_rows_added_in_parts_answer_as_one_fit(stored):
    model = grown(NearestNeighbors(n_neighbors=40), stored)
    assert len(model._segments.parts) > 1 and model.n_samples_fit_ == len(X)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_same_bits(each.kneighbors(Q), naive.kneighbors(X, Q, 40))
        assert_same_bits(each.kneighbors(), naive.kneighbors(X, None, 40))
        within = each.radius_neighbors(Q, 0.15, return_distance=False)
        assert list(map(list, within)) == list(map(list, naive.radius_neighbors(X, Q, 0.15)[1]))


def test_labels_targets_and_balance_follow_the_added_rows():
    y = np.random.default_rng(0).choice(["m", "z"], len(X), p=[0.8, 0.2]).astype("U9")
    y[310::7] = "a new one"
    options = {"class_weight": "balanced", "weights": "distance"}
    whole, model = (
        KNeighborsClassifier(**options).fit(X, y),
        grown(KNeighborsClassifier(**options), np.array, y),
    )
    assert_array_equal(model.classes_, whole.classes_)
    assert_array_equal(model.predict_proba(Q), whole.predict_proba(Q))
    targets = X[:, :2] ** 2
    expected = KNeighborsRegressor().fit(X, targets).predict(Q)
    assert_array_equal(grown(KNeighborsRegressor(), np.array, targets).predict(Q), expected)


def test_classes_can_be_named_in_advance_and_weights_can_come_late():
    model = KNeighborsClassifier(2).partial_fit([[0], [9]], [5, 5], classes=[7, 5, 3])
    assert model.classes_.tolist() == [3, 5, 7]
    assert model.partial_fit([[1]], [7], vote_weight=[3]).predict_proba([[0]]).tolist() == [[0, 0.25, 0.75]]


def test_a_failed_addition_changes_nothing_and_copies_grow_apart():
    model = KNeighborsRegressor(1).fit([[0]], [0]).partial_fit([[1]], [1])
    twin = copy.copy(model)
    for rows, y in [([[2]], [np.nan]), ([[np.nan]], [2]), ([[2, 2]], [2]), ([[2]], [[2, 2]])]:
        with pytest.raises(ValueError):
            model.partial_fit(rows, y)
    model.partial_fit([[2]], [20])
    twin.partial_fit([[2]], [-20])
    assert (model.predict([[2]]), twin.predict([[2]]), model.n_samples_fit_) == (20, -20, 3)
    with pytest.raises(ValueError, match="mix text and numbers"):
        KNeighborsClassifier().fit([[0]], [0]).partial_fit([[1]], ["a"])


def test_added_rows_keep_the_first_scaling_and_drop_their_gaps():
    frame = pd.DataFrame({"x": [0.0, 2, np.nan, 10, np.nan]})
    model = NearestNeighbors(n_neighbors=3, standardize=True, missing="drop").fit(frame[:3])
    assert model.partial_fit(frame[3:]).kneighbors(frame[:1])[0].tolist() == [[0, 2, 10]]
    assert model.rows_.tolist() == [0, 1, 3]


def test_adding_a_row_leaves_the_large_segment_and_its_labels_in_place():
    model = KNeighborsClassifier().fit(X, np.arange(len(X)) % 2).partial_fit(Q[:1], [0])
    first, codes = model._segments.parts[0], model._labels.codes
    for row in Q:
        model.partial_fit(row[None], [1])
    assert model._segments.parts[0] is first and len(model._segments.parts) <= 4
    assert np.shares_memory(model._labels.codes, codes)


MASKS = {
    "all": np.ones(len(X), bool),
    "most": np.arange(len(X)) % 5 > 0,
    "few": np.arange(len(X)) % 40 == 3,
    "one side": X[:, 0] + X[:, 1] > 0.3,
}


@storages
@pytest.mark.parametrize("name", MASKS)
def test_where_searches_the_allowed_rows_under_their_own_numbers(name, stored):
    mask, allowed = MASKS[name], np.flatnonzero(MASKS[name])
    distances, rows = naive.kneighbors(X[mask], Q, 9)
    others = naive.distances(X, X)
    others[:, ~mask] = np.inf
    np.fill_diagonal(others, np.inf)
    for model in (NearestNeighbors().fit(stored(X)), grown(NearestNeighbors(), stored)):
        assert_same_bits(model.kneighbors(Q, 9, where=pd.Series(mask)), (distances, allowed[rows]))
        assert_array_equal(model.kneighbors(where=mask)[1], others.argsort(kind="stable")[:, :5])
    table = NearestNeighbors(metric="precomputed").fit(pairwise_distances(X))
    graph = table.kneighbors_graph(pairwise_distances(Q, X), 9, where=mask)
    assert_array_equal(graph.indices, allowed[rows].ravel())


@pytest.mark.parametrize(
    ("where", "message"),
    [(np.arange(400) < 4, "allows only 4 of the 400"), (np.arange(400), "boolean mask"), ([True], "shape")],
)
def test_an_unusable_mask_is_refused(where, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors().fit(X).kneighbors(Q, where=where)


def test_signed_and_unsigned_bytes_join_in_a_model_that_can_be_saved():
    first, second = np.array([[200], [3]], np.uint8), np.array([[-100], [5]], np.int8)
    model = pickle.loads(pickle.dumps(NearestNeighbors(n_neighbors=4).fit(first).partial_fit(second)))
    assert model.kneighbors([[0]])[0].tolist() == [[3, 5, 100, 200]]


def test_a_mask_in_another_order_than_the_training_frame_is_refused():
    frame = pd.DataFrame({"x": np.arange(10.0)})
    model, mask = NearestNeighbors(n_neighbors=1).fit(frame), frame.x < 3
    assert model.kneighbors(frame[-1:], where=mask)[1].tolist() == [[2]]
    with pytest.raises(ValueError, match="same index labels in a different order"):
        model.kneighbors(frame[-1:], where=mask.sort_values())


@pytest.mark.parametrize("ids", [["acme-1", "globex-1", "globex-2"], [7, 8, 9]])
def test_an_empty_slot_names_no_row_of_another_group(ids):
    fitted = NearestNeighbors(n_neighbors=2).fit([[0.0], [1], [2]], ids=ids, by=["acme", "globex", "globex"])
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        rows = model.kneighbors([[0.0], [0.0]], by=["acme", "globex"])[1]
        assert model.ids_[rows].tolist() == [[ids[0], None], ids[1:]]
        assert [model.ids_[row] for row in rows[0].tolist()] == [ids[0], None]
        assert list(model.ids_) == ids and model.ids_[rows[1]].dtype == model.ids_.dtype
