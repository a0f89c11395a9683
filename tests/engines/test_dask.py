"""Most tests use Dask's local scheduler. Those that take `client` use worker processes on loopback."""

import itertools
import os
import signal
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone

import fastclf
from tests import untidy

rng = np.random.default_rng(0)
N = 600
X = rng.normal(size=(N, 4)) * [1, 10, 0.1, 1] + [0, 1000, 0, 0]
Y = (X[:, 0] + rng.logistic(size=N) > 0).astype(int)
# Sorted, so that most partitions lack some levels and some classes.
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "town": np.sort(rng.choice(["Bern", "Köln", "Oslo"], N))[::-1],
        "size": pd.Categorical(rng.choice(["small", "large"], N), ["small", "unused", "large"]),
    },
    index=np.arange(N) * 2,
)
LABELS = pd.Series(np.sort(rng.choice(["a", "bb", "ccc"], N))[(np.arange(N) * 7) % N], FRAME.index)
TIED = rng.integers(0, 2, (N, 6)).astype(np.float32)  # most neighbours are at equal distances
UNEVEN = ((3, 0, 250, 1, 346), -1)


def assert_same_fit(model, expected):
    ours, theirs = model.summary(), expected.summary()
    assert (list(ours.terms), model.classes_.tolist()) == (list(theirs.terms), expected.classes_.tolist())
    np.testing.assert_allclose(ours.coef, theirs.coef, rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(ours.std_err, theirs.std_err, rtol=1e-8)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize("name", ["LogisticRegression", "KNeighborsClassifier"])
def test_scores_are_those_of_the_model_itself(name, method):
    score, model = getattr(fastclf.dask, method), getattr(fastclf, name)().fit(X, Y)
    lazy, expected = score(model, da.from_array(X, ((3, 0, 597), (1, 3)))), getattr(model, method)(X)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    model.fit(FRAME, LABELS)  # too late to change `lazy`
    np.testing.assert_array_equal(lazy.compute(), expected)

    scores = score(model, dd.from_pandas(FRAME[["size", "x", "town"]], 4)).compute()
    assert scores.index.equals(FRAME.index)
    assert list(pd.DataFrame(scores)) == (
        ["prediction"] if method == "predict" else ["proba_a", "proba_bb", "proba_ccc"]
    )
    assert scores.to_numpy().tolist() == getattr(model, method)(FRAME).tolist()


def read_back(folder, kind):
    """From four files, so that the divisions are unknown and the index starts again in each partition."""
    whole = dd.from_pandas(FRAME.assign(id=np.arange(N), y=LABELS, unused=X[:, 1]), 4)
    if kind == "csv":
        return dd.read_csv(whole.to_csv(folder / "rows-*.csv", index=False))
    whole.to_parquet(folder / "rows", write_index=False)
    return dd.read_parquet(folder / "rows")


def check_scores_stay_on_their_rows(frame, estimator, folder):
    features = list(FRAME)
    whole = frame.compute().reset_index(drop=True)
    model = fastclf.dask.fit(clone(estimator), frame[features], frame.y)
    twin = clone(estimator).fit(whole[features], whole.y)
    whole["label"], whole["share"] = twin.predict(whole), twin.predict_proba(whole)[:, 1]
    frame["label"] = fastclf.dask.predict(model, frame)
    frame["share"] = fastclf.dask.predict_proba(model, frame).proba_bb
    frame[["id", "label", "share"]].to_parquet(folder / "scores")
    for part in (frame.compute(), pd.read_parquet(folder / "scores")):
        assert (part.id.tolist(), part.label.tolist()) == (whole.id.tolist(), whole.label.tolist())
        np.testing.assert_allclose(part.share, whole.share, rtol=1e-7)
    wrong = frame[fastclf.dask.predict(model, frame) != frame.y]
    assert wrong.id.compute().tolist() == whole.id[whole.label != whole.y].tolist()
    for part in (frame.tail(), frame.partitions[2].compute(), frame[frame.x > 1].compute()):
        assert part.label.tolist() == whole.set_index("id").label[part.id].tolist()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("change", [lambda f: f, lambda f: f[f.id >= 170]], ids=["whole", "filtered"])
@pytest.mark.parametrize(
    "estimator", [fastclf.LogisticRegression(), fastclf.KNeighborsClassifier(3)], ids=repr
)
def test_scores_stay_on_their_rows_though_the_index_repeats(tmp_path, estimator, change, kind):
    check_scores_stay_on_their_rows(change(read_back(tmp_path, kind)), estimator, tmp_path)


def test_scoring_is_lazy_and_a_bad_cell_names_its_partition():
    model, spoiled = fastclf.Ridge().fit(X, X[:, :2]), X.copy()
    spoiled[205, 1] = np.nan
    lazy = fastclf.dask.predict(model, da.from_array(spoiled, (100, 4)))
    np.testing.assert_array_equal(lazy[:200].compute(), model.predict(X[:200]))
    with pytest.raises(ValueError, match=r"partition 2: .* column 1, row 5"):
        lazy.compute()


def test_chunks_of_unknown_length():
    rows, labels, chosen = da.from_array(X, (100, 4)), da.from_array(Y, 100), X[:, 3] > 0
    mask = da.from_array(chosen, 100)
    model = fastclf.dask.fit(fastclf.LogisticRegression(), rows[mask], labels[mask])
    assert_same_fit(model, fastclf.LogisticRegression().fit(X[chosen], Y[chosen]))
    np.testing.assert_array_equal(fastclf.dask.predict(model, rows[mask]).compute(), model.predict(X[chosen]))


@pytest.mark.parametrize(
    "parameters",
    [
        {"penalty": None},
        {"standardize": True, "class_weight": "balanced"},
        {"penalty": None, "covariance": "HC1"},
    ],
)
def test_a_logistic_fit_is_the_fit_in_memory(parameters):
    weights = np.arange(N) % 3
    model = fastclf.dask.fit(
        fastclf.LogisticRegression(**parameters),
        da.from_array(X, UNEVEN),
        da.from_array(Y, 77),
        sample_weight=weights,
    )
    assert_same_fit(model, fastclf.LogisticRegression(**parameters).fit(X, Y, weights))


@pytest.mark.parametrize("known", [True, False])
def test_a_frame_s_partitions_share_their_levels(known):
    frame = dd.from_pandas(FRAME.assign(y=LABELS), 5)
    frame = frame if known else frame.assign(town=frame.town.astype("category"))
    model = fastclf.dask.fit(fastclf.LogisticRegression(), frame[list(FRAME)], frame.y)
    assert_same_fit(model, fastclf.LogisticRegression().fit(frame[list(FRAME)].compute(), LABELS))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("rows", [X, TIED], ids=["spread", "tied"])
def test_shards_give_the_same_neighbours(rows, metric):
    estimator = fastclf.NearestNeighbors(n_neighbors=9, metric=metric)
    sharded = fastclf.dask.fit(estimator, da.from_array(rows, UNEVEN))
    estimator.fit(rows)
    for k in (None, 300):
        for ours, theirs in zip(
            sharded.kneighbors(rows[:40], k), estimator.kneighbors(rows[:40], k), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (fastclf.KNeighborsClassifier(6), LABELS.to_numpy()),
        (fastclf.KNeighborsClassifier(6, tie_break="nearest"), LABELS.to_numpy()),
        (fastclf.KNeighborsClassifier(20, weights="distance"), Y),
        (fastclf.KNeighborsClassifier(3), np.column_stack([Y, np.arange(N) // 200])),
        (fastclf.KNeighborsRegressor(20, weights=lambda distances: 1 / (1 + distances)), X[:, :2]),
    ],
)
def test_shards_give_the_same_votes(estimator, y):
    sharded = fastclf.dask.fit(estimator, da.from_array(TIED, UNEVEN), y)
    queries, expected = da.from_array(TIED[:50], (20, 6)), estimator.fit(TIED, y).predict(TIED[:50])
    np.testing.assert_array_equal(sharded.predict(TIED[:50]), expected, strict=True)
    np.testing.assert_array_equal(fastclf.dask.predict(sharded, queries).compute(), expected, strict=True)
    if y.ndim == 1:
        shares = fastclf.dask.predict_proba(sharded, queries).compute()
        np.testing.assert_array_equal(shares, estimator.predict_proba(TIED[:50]))


def test_shards_share_their_levels_and_their_scaling():
    estimator, frame = fastclf.KNeighborsClassifier(standardize=True), dd.from_pandas(FRAME, 5)
    sharded = fastclf.dask.fit(estimator, frame, dd.from_pandas(LABELS, 2))
    estimator.fit(FRAME, LABELS)
    (distances, indices), expected = sharded.kneighbors(FRAME[::9]), estimator.kneighbors(FRAME[::9])
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[0], rtol=1e-9)
    assert fastclf.dask.predict(sharded, frame).compute().tolist() == estimator.predict(FRAME).tolist()


def untidy_files(folder):
    """In partitions of which one has only gaps in two columns, so that dropping them leaves it empty."""
    whole = untidy.GAPPED.assign(y=untidy.SOME_LABELS, label=untidy.LABELS)
    whole.loc[60:69, ["age", "town"]] = np.nan
    schema = pa.Schema.from_pandas(whole, preserve_index=False)
    for number, (top, bottom) in enumerate(itertools.pairwise([0, 60, 70, 150, 240])):
        whole[top:bottom].to_parquet(folder / f"{number}.parquet", index=False, schema=schema)
    return whole, dd.read_parquet(folder)


@pytest.mark.parametrize("kind", [fastclf.LogisticRegression, fastclf.KNeighborsClassifier])
@pytest.mark.parametrize("missing", ["impute", "drop"])
def test_the_options_for_real_tables_give_the_fit_in_memory(tmp_path, kind, missing):
    (whole, frame), features = untidy_files(tmp_path), list(untidy.GAPPED)
    estimator = kind(threshold=0.3, missing=missing, unknown="average", min_level_count=2, standardize=True)
    target = "y" if missing == "drop" else "label"
    model = fastclf.dask.fit(clone(estimator), frame[features], frame[target])
    estimator.fit(whole[features], whole[target])
    assert model.categories_ == estimator.categories_
    if missing == "drop":
        with pytest.raises(ValueError, match=r"partition \d.*missing"):
            fastclf.dask.predict(model, frame).compute()
        whole, frame = (each.dropna(subset=["age", "town"]) for each in (whole, frame))
    whole, frame = (each.assign(town=each.town.replace("Bern", "Graz")) for each in (whole, frame))
    np.testing.assert_allclose(fastclf.dask.predict_proba(model, frame), estimator.predict_proba(whole))
    assert fastclf.dask.predict(model, frame).compute().tolist() == estimator.predict(whole).tolist()
    if kind is fastclf.LogisticRegression:
        assert str(model.summary()) == str(estimator.summary())
    else:
        records = whole[:9].to_dict("records")
        np.testing.assert_array_equal(model.kneighbors(records)[1], estimator.kneighbors(records)[1])


def test_a_formula_is_learned_from_all_the_partitions(tmp_path):
    whole, frame = untidy_files(tmp_path)
    estimator = fastclf.LogisticRegression(formula="spline(age, 3) + town * noise", missing="drop")
    model = fastclf.dask.fit(clone(estimator), frame, frame.y)
    assert_same_fit(model, estimator.fit(whole, whole.y))
    whole, frame = (each.dropna(subset=["age", "town", "y"]) for each in (whole, frame))
    np.testing.assert_allclose(fastclf.dask.predict_proba(model, frame), estimator.predict_proba(whole))


def test_shards_of_many_levels_hold_no_dense_indicators():
    table = FRAME.assign(town=pd.Categorical(np.arange(N) // 2))
    estimator = fastclf.NearestNeighbors(standardize=True)
    sharded = fastclf.dask.fit(estimator, dd.from_pandas(table, 2))
    assert sum(map(sys.getsizeof, dask.compute(*sharded._shards))) < 100 * N  # dense, 2,400 bytes a row
    np.testing.assert_array_equal(
        sharded.kneighbors(table[::9])[1], estimator.fit(table).kneighbors(table[::9])[1]
    )


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_a_mask_spans_the_shards(metric):
    estimator, allowed = (
        fastclf.NearestNeighbors(metric=metric),
        (np.arange(N) % 3 == 1) & (np.arange(N) < 300),
    )
    sharded = fastclf.dask.fit(estimator, da.from_array(TIED, UNEVEN))
    expected = estimator.fit(TIED).kneighbors(TIED[:40], where=allowed)
    np.testing.assert_array_equal(sharded.kneighbors(TIED[:40], where=allowed), expected)
    with pytest.raises(ValueError, match="allows only 100 rows"):
        sharded.kneighbors(TIED[:40], 101, where=allowed)


@pytest.mark.parametrize("name", ["LogisticRegression", "KNeighborsRegressor"])
@pytest.mark.parametrize("missing", ["impute", "drop"])
def test_an_array_may_have_gaps(name, missing):
    rows = np.where(np.arange(X.size).reshape(X.shape) % 29 == 0, np.nan, X)
    estimator = getattr(fastclf, name)(missing=missing)
    model = fastclf.dask.fit(clone(estimator), da.from_array(rows, UNEVEN), Y)
    np.testing.assert_array_equal(model.predict(X), estimator.fit(rows, Y).predict(X))
    rows[301, 0] = np.inf
    with pytest.raises(ValueError, match="infinity in column 0, row 301"):
        fastclf.dask.fit(estimator, da.from_array(rows, UNEVEN), Y)


def test_a_target_with_the_frames_index_in_another_order_is_refused():
    frame, estimator = dd.from_pandas(FRAME, 3), fastclf.KNeighborsClassifier()
    for rows, y in [(frame.sort_values("x").persist(), dd.from_pandas(LABELS, 4)), (frame, LABELS[::-1])]:
        with pytest.raises(ValueError, match="X and y have the same index labels"):
            fastclf.dask.fit(estimator, rows, y)


@pytest.mark.parametrize("name", ["LogisticRegression", "KNeighborsClassifier"])
def test_a_bad_fit_is_refused_with_its_cause(name):
    estimator, rows, spoiled = getattr(fastclf, name)(), da.from_array(X, (100, 4)), X.copy()
    spoiled[205, 1] = np.inf
    identifiers = dd.from_pandas(pd.DataFrame({"id": [f"p{row}" for row in range(1200)]}), 4)
    for arguments, error, message in [
        ((da.from_array(spoiled, (100, 4)), Y), ValueError, "infinity in column 1, row 205"),
        ((rows, np.where(np.arange(N) == 310, np.nan, Y)), ValueError, "missing label.* row 310"),
        ((rows, Y[1:]), ValueError, "X has 600 rows, but y has 599"),
        ((rows, None), ValueError, "needs y"),
        ((rows[:0], Y[:0]), ValueError, "0 sample"),
        ((identifiers, np.arange(1200) % 2), ValueError, "distinct values"),
        ((X, Y), TypeError, "must be a Dask array"),
    ]:
        with pytest.raises(error, match=message):
            fastclf.dask.fit(estimator, *arguments)
    with pytest.raises(TypeError, match="Fit others in memory"):
        fastclf.dask.fit(fastclf.Ridge(), rows, Y)


@pytest.mark.parametrize("is_frame", [False, True])
def test_each_worker_is_sent_the_model_once(client, tmp_path, is_frame):
    class Logged(fastclf.LogisticRegression):
        def __setstate__(self, state):
            super().__setstate__(state)
            with open(tmp_path / str(os.getpid()), "a") as log:
                log.write("+")

    model = Logged().fit(X, Y)
    if is_frame:
        frame = dd.from_pandas(pd.DataFrame(X), 20)
        scores = fastclf.with_predictions(model, frame, proba=True)[["proba_0", "proba_1"]].compute()
    else:
        scores = fastclf.dask.predict_proba(model, da.from_array(X, (10, 4))).compute()
    np.testing.assert_array_equal(scores, model.predict_proba(X))
    arrivals = {int(path.name): path.read_text() for path in tmp_path.iterdir()}
    assert set(arrivals.values()) == {"+"}
    assert arrivals.keys() <= set(client.run(os.getpid).values())


def test_a_frame_s_queries_go_to_the_shards_and_come_back_to_their_rows(client, tmp_path):
    frame = read_back(tmp_path, "csv")
    check_scores_stay_on_their_rows(frame, fastclf.KNeighborsClassifier(3), tmp_path)
    sharded = fastclf.dask.fit(fastclf.KNeighborsClassifier(3), frame[list(FRAME)], frame.y)
    tasks = fastclf.dask.predict(sharded, frame[list(FRAME)]).optimize().dask
    assert sum(str(key).startswith("search") for key in tasks) == 4 * 4  # so none needs two shards


def killing_its_worker(rows, folder, on_read):
    """A Dask array, one of whose blocks kills the worker that reads it for the `on_read`-th time."""

    def read(block, block_id):
        if block_id[0] == 3:
            with open(Path(folder, "reads"), "a") as log:
                log.write("+")
            if Path(folder, "reads").stat().st_size == on_read:
                Path(folder, "killed").touch()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    return da.from_array(rows, (100, -1)).map_blocks(read, meta=rows[:0])


def test_a_logistic_fit_survives_a_killed_worker(client, tmp_path):
    model = fastclf.dask.fit(fastclf.LogisticRegression(penalty=None), killing_its_worker(X, tmp_path, 4), Y)
    assert (tmp_path / "killed").exists()
    assert_same_fit(model, fastclf.LogisticRegression(penalty=None).fit(X, Y))


def test_shards_lost_with_a_worker_are_made_again(client, tmp_path):
    estimator = fastclf.KNeighborsClassifier(6)
    sharded = fastclf.dask.fit(estimator, da.from_array(TIED, (75, 6)), Y)
    assert all(any(str(key).startswith("shard") for key in keys) for keys in client.has_what().values())
    shares = fastclf.dask.predict_proba(sharded, killing_its_worker(TIED, tmp_path, 1)).compute()
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(shares, estimator.fit(TIED, Y).predict_proba(TIED))
