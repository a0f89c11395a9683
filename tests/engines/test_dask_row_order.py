"""However a Dask frame was made, a score or a target meets its own row, or the call is refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastclf
from tests.engines import frames

N = 600
_rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"k": _rng.permutation(N), "g": _rng.integers(0, 7, N), "x": _rng.normal(size=N)})
ROWS = ROWS.assign(y=2 * ROWS.x + _rng.logistic(size=N) > 0, w=1 + ROWS.k % 3, wide="filler" * 20)
GROUPS = pd.DataFrame({"g": range(7), "label": list("abcdefg")})
KEYS = pd.DataFrame({"k": _rng.permutation(N), "z": np.arange(N)})

SHUFFLES = {
    "set_index": lambda f: f.set_index("g"),
    "outer merge": lambda f: f.merge(GROUPS, how="outer"),
    "hash join": lambda f: f.merge(dd.from_pandas(KEYS, 3), on="k", broadcast=False),
    "shuffle": lambda f: f.shuffle("g"),
    "sort": lambda f: f.sort_values("g"),
}
OTHERS = {
    "as read": lambda f: f,
    "broadcast join": lambda f: f.merge(GROUPS, on="g"),
    "shuffle by tasks": lambda f: f.shuffle("g", shuffle_method="tasks"),
    "sample": lambda f: f.sample(frac=0.7),
    "sample in each": lambda f: f.map_partitions(pd.DataFrame.sample, frac=1),
    "fewer": lambda f: f.repartition(npartitions=3),
    "more": lambda f: f.repartition(npartitions=7),
    "by size": lambda f: f.repartition(partition_size="15kB"),
    "concat": lambda f: dd.concat([f[f.g < 3], f[f.g >= 3]]),
    "duplicates": lambda f: f.drop_duplicates("k"),
}
STEPS = SHUFFLES | OTHERS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows")
    dd.from_pandas(ROWS, 4).to_parquet(path, write_index=False)
    return path


@pytest.fixture
def read(folder):
    return dd.read_parquet(folder)


@pytest.fixture(params=["linear", "sharded"])
def echo(request):
    """A model that predicts x itself."""
    if request.param == "linear":
        return fastclf.LinearRegression().fit(ROWS[["x"]], ROWS.x)
    rows = dd.from_pandas(ROWS, 2)
    return fastclf.dask.fit(fastclf.KNeighborsRegressor(1), rows[["x"]], rows.x)


def assert_on_their_rows(scored):
    chosen = scored[["x", "prediction"]]
    head = scored[["g", "x", "prediction"] if "g" in scored else ["x", "prediction"]].head(20, npartitions=-1)
    for part in (chosen.compute(), head, scored[scored.k > 9][["x", "prediction"]].compute()):
        assert len(part)
        np.testing.assert_allclose(part.prediction, part.x, atol=1e-9)


def refuses(function, *arguments, **options):
    """The result, or None for a refusal that names the way out."""
    try:
        return function(*arguments, **options)
    except ValueError as error:
        assert "persist()" in str(error) or "from one frame" in str(error)


@pytest.mark.parametrize("step", STEPS)
def test_with_predictions_scores_each_row_where_it_is(read, echo, step):
    assert_on_their_rows(fastclf.with_predictions(echo, STEPS[step](read)))
    assert_on_their_rows(STEPS[step](fastclf.with_predictions(echo, read)))


@pytest.mark.parametrize("step", SHUFFLES)
def test_separate_scores_of_a_shuffle_are_refused_until_it_is_persisted(read, echo, step):
    frame = SHUFFLES[step](read)
    for X in (frame, frame[["x"]].to_dask_array()):
        with pytest.raises(ValueError, match=r"with_predictions.*frame\.persist\(\)"):
            fastclf.dask.predict(echo, X)
    frame = frame.persist()
    assert_on_their_rows(frame.assign(prediction=fastclf.dask.predict(echo, frame)))


@pytest.mark.parametrize("columns", [list, lambda _: ["x"]], ids=["whole", "selected"])
@pytest.mark.parametrize(
    "step", [name for name in OTHERS if name != "by size"]
)  # to which Dask cannot assign
def test_separate_scores_are_right_or_refused(read, echo, step, columns):
    frame = OTHERS[step](read)
    scores = refuses(fastclf.dask.predict, echo, frame[columns(frame.columns)])
    if scores is None:
        assert step == "duplicates"
    else:
        assert_on_their_rows(frame.assign(prediction=scores))


@pytest.mark.parametrize("step", SHUFFLES)
def test_a_clusters_shuffle_keeps_its_order(client, read, step):
    model, frame = fastclf.LinearRegression().fit(ROWS[["x"]], ROWS.x), SHUFFLES[step](read)
    assert_on_their_rows(frame.assign(prediction=fastclf.dask.predict(model, frame[["x"]])))
    assert_the_true_fit(fastclf.dask.fit(fastclf.LogisticRegression(), frame[["x"]], frame.y))


def test_scores_are_refused_when_the_cluster_that_kept_their_order_is_gone(read, echo):
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        frame = read.merge(dd.from_pandas(KEYS, 3), on="k", broadcast=False)
        scored = frame.assign(prediction=fastclf.dask.predict(echo, frame))
    refuses(assert_on_their_rows, scored)


def test_a_sharded_models_scores_compare_with_a_column(read):
    model = fastclf.dask.fit(fastclf.KNeighborsClassifier(1), read[["x"]], read.y)
    assert (fastclf.dask.predict(model, read) == read.y).compute().tolist() == [True] * N


def assert_the_true_fit(model, weights=None):
    expected = fastclf.LogisticRegression().fit(ROWS[["x"]], ROWS.y, weights)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)


APART = {
    "persisted": lambda f: f.persist(),
    "computed": lambda f: f.compute(),
    "repartitioned": lambda f: f.repartition(npartitions=2),
    "array": lambda f: f.to_dask_array(),
    "persisted array": lambda f: f.to_dask_array().persist(),
    "new index": lambda f: f.persist().reset_index(drop=True),
}


@pytest.mark.parametrize("step", [name for name in STEPS if name != "sample"])
def test_a_fit_to_one_frames_columns_is_right(read, step):
    frame = STEPS[step](read)
    model = fastclf.dask.fit(fastclf.LogisticRegression(), frame[["x"]], frame.y, sample_weight=frame.w)
    assert_the_true_fit(model, ROWS.w)


@pytest.mark.parametrize("apart", APART)
@pytest.mark.parametrize("step", ["hash join", "set_index", "shuffle"])
def test_a_target_or_weights_given_apart_are_right_or_refused(read, step, apart):
    frame, estimator = STEPS[step](read), fastclf.LogisticRegression()
    take = APART[apart]
    for X, y, weights in [
        (frame[["x"]], frame.y, take(frame.w)),
        (frame[["x"]].persist(), take(frame.y), None),
        (frame[["x"]].to_dask_array().persist(), take(frame.y), None),
    ]:
        if (model := refuses(fastclf.dask.fit, estimator, X, y, sample_weight=weights)) is not None:
            assert_the_true_fit(model, None if weights is None else ROWS.w)


@pytest.mark.parametrize("apart", APART)
def test_columns_of_files_may_be_given_apart(read, apart):
    X, y = read.persist()[["x"]], APART[apart](read.y)
    assert_the_true_fit(fastclf.dask.fit(fastclf.LogisticRegression(), X, y))


def test_the_way_out_of_a_refused_fit_works(read):
    frame = SHUFFLES["hash join"](read).persist()
    assert_the_true_fit(fastclf.dask.fit(fastclf.LogisticRegression(), frame[["x"]], frame.y))


@pytest.mark.parametrize("name", ["offset", "clusters", "ids", "by"])
def test_other_values_for_each_row_are_refused_by_name(read, name):
    with pytest.raises(TypeError, match=f"takes no {name}="):
        fastclf.dask.fit(fastclf.LogisticRegression(), read[["x"]], read.y, **{name: read.w})


def test_shards_number_the_rows_that_were_dropped():
    rows = ROWS[["x"]].mask(ROWS.k % 5 == 0)
    sharded = fastclf.dask.fit(
        fastclf.NearestNeighbors(n_neighbors=1, missing="drop"), dd.from_pandas(rows, 4)
    )
    present = np.flatnonzero(rows.x.notna())
    assert sharded.rows_.tolist() == sharded.kneighbors(rows.dropna())[1][:, 0].tolist() == present.tolist()
    assert sharded.kneighbors(rows.dropna(), where=np.arange(N) == present[-1])[1].max() == present[-1]


def test_rows_of_a_shuffle_have_no_numbers(read):
    sharded = fastclf.dask.fit(fastclf.NearestNeighbors(), read.shuffle("g")[["x"]])
    with pytest.raises(ValueError, match="have no numbers"):
        sharded.kneighbors(ROWS[["x"]])


def test_a_sharded_model_gives_probabilities_and_bad_rows():
    past = dd.from_pandas(frames.PAST[frames.FEATURES], 3)
    sharded = fastclf.dask.fit(fastclf.KNeighborsClassifier(4), past, frames.TARGETS["text"])
    local = fastclf.KNeighborsClassifier(4).fit(past.compute(), frames.TARGETS["text"])
    options = {"proba": True, "threshold": 0.3, "on_error": "null"}
    expected = fastclf.with_predictions(local, frames.UNTIDY, **options).iloc[:, -4:]
    for table in (frames.UNTIDY, dd.from_pandas(frames.UNTIDY, 3)):
        (scored,) = dask.compute(fastclf.with_predictions(sharded, table, **options))
        pd.testing.assert_frame_equal(scored.iloc[:, -4:], expected)


def test_only_the_columns_that_are_wanted_are_read(read, echo):
    query = fastclf.with_predictions(echo, read)[["k", "prediction"]].simplify()
    assert [step.columns for step in query.expr.walk() if not step.dependencies()] == [["k", "x"]]
