"""Ordinary data in less ordinary containers."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastclf import KNeighborsClassifier, LogisticRegression, NearestNeighbors, Ridge, cross_validation_error
from fastclf._data.input.groups import split_groups

TOWNS = [None if row % 17 == 3 else f"town {row % 100 + row // 200 * 100}" for row in range(400)]
Y = np.arange(400) % 7


def in_two_dictionaries(cells):
    kind = pa.dictionary(pa.int8(), pa.string())
    return pa.chunked_array(
        [pa.array(part).dictionary_encode().cast(kind) for part in (cells[:200], cells[200:])]
    )


TEXT_COLUMNS = {
    "views": lambda cells: pa.array(cells, pa.string_view()),
    "from Polars": lambda cells: pa.chunked_array(pl.Series(cells)),
    "categorical from Polars": lambda cells: pa.chunked_array(pl.Series(cells, dtype=pl.Categorical)),
    "binary": lambda cells: pa.array(cells).cast(pa.binary()),
    "binary views": lambda cells: pa.array(cells).cast(pa.binary_view()),
    "two dictionaries": in_two_dictionaries,
    "null in the dictionary": lambda cells: pa.array(cells).dictionary_encode("encode"),
    "nulls in two dictionaries": lambda cells: pa.chunked_array(
        [pa.array(part).dictionary_encode("encode") for part in (cells[:200], cells[200:])]
    ),
}
FRAMES = {
    "Arrow": lambda column: pa.table({"c": column}),
    "pandas": lambda column: pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(column)}),
}


@pytest.mark.parametrize("make", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_every_arrow_type_of_text_is_text(make, frame, missing):
    X, plain = frame(make(TOWNS)), pd.DataFrame({"c": TOWNS})
    model = Ridge(missing=missing, fit_intercept=False)  # so that the order of the levels does not matter
    assert cross_validation_error(model, X, Y).validation_error == pytest.approx(
        cross_validation_error(model, plain, Y).validation_error
    )
    expected = model.fit(plain, Y).predict(plain[:3])
    np.testing.assert_allclose(model.fit(X, Y).predict(X[:3]), expected)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_bytes_are_text(make):
    model = Ridge().fit(make({"c": [b"b", "é".encode()]}), [0, 1])
    assert model.categories_ == {"c": ["b", "é"]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_dates_are_found_among_levels(make):
    days = [datetime.datetime(2020, 1, 2), None, datetime.datetime(2021, 3, 4)]
    model = Ridge(missing="impute").fit({"day": ["2020-01-02", None, "2021-03-04"]}, [1, 5, 9])
    expected = model.predict({"day": ["2020-01-02", None, "2021-03-04"]})
    assert np.array_equal(model.predict(make({"day": days})), expected)


@pytest.mark.parametrize("null_encoding", ["mask", "encode"])
@pytest.mark.parametrize(
    "make",
    [
        lambda column: column,
        lambda column: pa.table({"y": column}),
        lambda column: pa.record_batch({"y": column}),
        lambda column: pd.Series(pd.arrays.ArrowExtensionArray(column)),
        lambda column: pd.DataFrame({"y": pd.arrays.ArrowExtensionArray(column)}),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_a_null_in_a_dictionary_of_labels_is_missing(make, null_encoding):
    X, y = np.eye(4), make(pa.array(["a", None, "b", None]).dictionary_encode(null_encoding))
    with pytest.raises(ValueError, match=r"missing label.*row 1"):
        LogisticRegression().fit(X, y)
    assert LogisticRegression(missing="drop").fit(X, y).summary().n == 2


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array, sparse.csr_matrix])
@pytest.mark.parametrize("values", [np.ones(4, bool), np.full(4, 200, np.uint8)])
def test_duplicate_entries_add_up_as_in_toarray(kind, values):
    X = kind((values, [0, 0, 1, 0], [0, 2, 4]), shape=(2, 2))
    found, expected = (NearestNeighbors(n_neighbors=1).fit(rows).kneighbors()[0] for rows in (X, X.toarray()))
    assert np.array_equal(found, expected)
    assert X.nnz == 4


VECTORS = np.random.default_rng(0).normal(size=(40, 4))
SERIES = {
    "Arrow fixed": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 4),
    "Arrow chunks": pa.chunked_array([VECTORS[:9].tolist(), VECTORS[9:].tolist()]),
    "pandas": pd.Series(list(VECTORS)),
    "objects": pd.Series(list(VECTORS)).to_numpy(),
    "Polars lists": pl.Series(VECTORS.tolist()),
    "Polars arrays": pl.Series(VECTORS),
}


@pytest.mark.parametrize("X", SERIES.values(), ids=SERIES)
def test_a_column_of_vectors_is_rows(X):
    model, y = KNeighborsClassifier(), Y[:40] % 2
    expected, frame = model.fit(VECTORS, y).kneighbors(VECTORS), pd.DataFrame({"emb": list(VECTORS)})
    for fitted, later in [(X, X), (frame, X), (frame, VECTORS), (VECTORS, frame)]:
        assert np.array_equal(model.fit(fitted, y).kneighbors(later), expected)
    assert (
        cross_validation_error(model, X, y).validation_error
        == cross_validation_error(model, VECTORS, y).validation_error
    )


@pytest.mark.parametrize("name", ["वज़न", "น้ำหนัก", "e\u0301te\u0301", "col·lecció", "℘"])
def test_any_identifier_can_stand_in_a_formula(name):
    model = Ridge(formula=f"{name} + log({name})").fit({name: [1, 2, 3]}, [1, 2, 3])
    assert model.terms_ == [name, f"log({name})"]


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_groups_are_sorted_levels(make):
    for cells, values in [([10, 9, 10], [9, 10]), (["10.0", "9", "10"], ["9", "10"])]:
        found = split_groups(np.zeros((3, 1)), make(cells), 1)[1].sorted(1)
        assert (found.labels, found.codes.tolist()) == (values, [1, 0, 1])
    assert split_groups(np.zeros((2, 1)), make(["b", None]), 1)[1].codes.tolist() == [0, -1]


def test_polars_text_is_numbered_in_order_of_appearance():
    labels = [f"shop {k}" for k in range(50, 0, -1)]
    assert split_groups(np.zeros((100, 1)), pl.Series(labels * 2), 1)[1].labels == labels


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_groups_is_taken_out(make):
    features, groups = split_groups(make({"g": ["a", "b"], "x": [1, 2]}), "g", 1)
    assert groups.labels == ["a", "b"] and Ridge().fit(features, [1, 2]).terms_ == ["x"]
    with pytest.raises(ValueError, match="lacks the column 'h'"):
        split_groups(features, "h", 1)
