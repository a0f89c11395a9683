"""However the rows are held (narrow, borrowed, mapped, sparse or coded), the answers are the same."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fastclf
from fastclf import NearestNeighbors
from fastclf._neighbors.search import dense_index, sparse_index
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.space import Space
from tests import naive
from tests.neighbors.tables import assert_same_bits, rows_and_queries

rng = np.random.default_rng(0)
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
NARROW = {
    "bool": rng.random((90, 11)) < 0.5,
    "uint8": rng.integers(0, 256, (90, 11), np.uint8),
    "int8": rng.integers(-128, 128, (90, 11), np.int8),
    "float16": rng.choice(EVERY_HALF[np.isfinite(EVERY_HALF)], (90, 11)),
}


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_rows_stay_narrow_and_answer_as_their_twins(dtype, tmp_path):
    X, Q = NARROW[dtype][:80], NARROW[dtype][80:]
    fastclf.save(NearestNeighbors().fit(np.asfortranarray(X)), tmp_path / "model")
    model = fastclf.load(tmp_path / "model")
    assert model._index.matrix.dtype == dtype
    assert_same_bits(model.kneighbors(Q), naive.kneighbors(X, Q, 5))
    assert_same_bits(model.kneighbors(), naive.kneighbors(X, None, 5))
    assert_same_bits(model.set_params(algorithm="kd_tree").fit(X).kneighbors(Q), naive.kneighbors(X, Q, 5))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_unusable_half_is_named(bad):
    X = NARROW["float16"].copy()
    X[7, 3] = bad
    with pytest.raises(ValueError, match="column 3, row 7"):
        NearestNeighbors().fit(X)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_without_a_copy_a_memory_map_is_searched_in_place(dtype, tmp_path):
    X, Q = rows_and_queries("normal", 90, 9, 5, dtype=dtype)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = NearestNeighbors(copy=False).fit(mapped).partial_fit(X)
    assert np.shares_memory(model._index.matrix, mapped)
    assert_same_bits(model.kneighbors(Q), naive.kneighbors(np.vstack([X, X]), Q, 5))
    assert not np.shares_memory(NearestNeighbors().fit(mapped)._index.matrix, mapped)


def test_the_copies_of_a_large_borrowed_table_are_about_half_its_size():
    X = np.broadcast_to(np.float16(0), (5_000_000, 384))
    room = dense_index.room_for_copies(X, is_borrowed=True)
    routes = dense_index.routes_for(Space(Distance.parse("cosine").traits(384), X), "auto", room)
    assert all(route.copy_bytes <= room < 2.2e9 for route in routes)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
@given(
    st.sampled_from([1, 33, 2100, 4200]),
    st.sampled_from(["whole", "positive", "signed"]),
    st.booleans(),
    st.integers(0, 99),
)
def test_sparse_rows_with_common_and_rare_columns(metric, n, kind, inverts, seed):
    rng = np.random.default_rng(seed)
    values = {"whole": rng.poisson(0.5, (n + 9, 21)) + 1.0, "positive": rng.random((n + 9, 21))}
    table = values.get(kind, rng.normal(size=(n + 9, 21))) * (
        rng.random((n + 9, 21)) < np.geomspace(0.5, 1e-3, 21)
    )
    table[0], table[1, :-1], table[1, -1] = 0, 0, 1  # queries that share few columns, or none
    X, Q, k = table[9:], table[:9], min(n, rng.choice([1, 7, 30]))
    model = NearestNeighbors(n_neighbors=k, metric=metric).fit(sparse.csr_array(X))
    model._index._inverted_for = lambda *_: model._index._invert() if inverts else None
    distances, rows = naive.kneighbors(X, Q, k, metric)
    assert_same_bits(model.kneighbors(sparse.csr_array(Q)), (distances, rows))
    radius = distances[3, k // 2]
    within = model.radius_neighbors(Q[2:5], radius, return_distance=False)
    assert list(map(list, within)) == list(map(list, naive.radius_neighbors(X, Q[2:5], radius, metric)[1]))


def test_an_inverted_index_is_built_only_once_it_has_paid_for_itself():
    X = sparse.random_array((20_000, 5000), density=0.002, format="csr", random_state=0)
    model = NearestNeighbors(metric="cosine").fit(X)
    scanned = model.kneighbors(X[:70])
    assert model._index._inverted.built is None
    parts = [model.kneighbors(X[[row]]) for row in range(70)]
    assert model._index._inverted.built is not None
    assert_same_bits([np.vstack(side) for side in zip(*parts, strict=True)], scanned)


def _towns(n, levels, seed=0):
    rng = np.random.default_rng(seed)
    town = pd.Categorical.from_codes(rng.permutation(n) % levels, [f"t{j:05}" for j in range(levels)])
    return pd.DataFrame(
        {"age": rng.integers(9, size=n) / 10, "town": town, "size": rng.normal(size=n).round(1)}
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
@pytest.mark.parametrize("standardize", [False, True])
def test_many_levels_give_the_bits_of_their_indicators(metric, standardize, monkeypatch, tmp_path):
    monkeypatch.setattr(sparse_index, "BLOCK_ENTRIES", 150)
    frame, queries = _towns(300, 80), _towns(20, 80, 1).astype({"town": object})
    queries.loc[::3, "town"] = "new"
    model = NearestNeighbors(metric=metric, standardize=standardize, unknown="average").fit(frame)
    assert model._index.is_sparse == (metric != "hamming")

    def one_hot(table):
        indicators = table["town"].to_numpy()[:, None] == frame["town"].cat.categories.to_numpy()
        shares = frame["town"].value_counts(sort=False).to_numpy() / len(frame)
        town = np.where(indicators.any(axis=1, keepdims=True), indicators, shares)
        dense = np.column_stack([table["age"], town, table["size"]])
        return (dense - model.mean_) / model.scale_ if standardize else dense

    fastclf.save(model, tmp_path / "model")
    for each in (model, fastclf.load(tmp_path / "model")):
        assert_same_bits(
            each.kneighbors(queries), naive.kneighbors(one_hot(frame), one_hot(queries), 5, metric)
        )
    grown = np.vstack([one_hot(frame), one_hot(queries)])
    assert_same_bits(model.partial_fit(queries).kneighbors(), naive.kneighbors(grown, None, 5, metric))


def test_many_levels_make_no_matrix_of_indicators():
    frame, y = _towns(40_000, 20_000), np.arange(40_000) % 2
    fastclf.KNeighborsClassifier().fit(frame[:200], y[:200]).predict(frame[:5])  # compiles
    tracemalloc.start()
    fastclf.KNeighborsClassifier(standardize=True).fit(frame, y).predict(frame[:2000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the indicators of the queries alone would take 320 MB


def test_a_mapped_model_shares_its_file_and_survives_its_replacement(tmp_path):
    X, y, path = NARROW["float16"], np.arange(90) % 3, tmp_path / "model"
    model = fastclf.KNeighborsClassifier().fit(X, y)
    fastclf.save(model, path)
    mapped = fastclf.load(path, mmap=True)
    rows = mapped._index.matrix
    assert mapped._index.is_borrowed and rows.ctypes.data % 64 == 0 and not rows.flags.writeable
    fastclf.save(mapped.partial_fit(X[:7], y[:7]), path)
    for each in (mapped, fastclf.load(path)):
        assert_same_bits(each.kneighbors(X), naive.kneighbors(np.vstack([X, X[:7]]), X, 5))
    assert np.shares_memory(mapped._index.matrix, rows)


def test_a_frame_of_narrow_columns_stays_narrow():
    frame = pd.DataFrame(NARROW["uint8"]).add_prefix("x").assign(flag=NARROW["bool"][:, 0])
    model = NearestNeighbors().fit(frame)
    assert model._index.matrix.dtype == np.uint8
    assert_same_bits(model.kneighbors(frame), naive.kneighbors(frame, frame, 5))
