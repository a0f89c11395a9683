"""Each option for real tables equals doing it by hand in pandas, and fitting the numbers that result."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import fastclf
from fastclf import KNeighborsRegressor, LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge
from fastclf._linear.logistic.estimator import fit_in_batches
from fastclf._linear.logistic.training import Batch

LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "Polars": pl.from_pandas,
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
TOWNS = ["Bonn", "Graz", "Oslo", "Riga", "Split", "Turku"]


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def people(seed, n=120, gaps=0.1, towns=TOWNS):
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, len(towns) + 1) ** 1.5
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n),
            "town": rng.choice(towns, n, p=shares / shares.sum()),
            "dose": rng.gamma(2, size=n),
            "sex": rng.choice(["f", "m"], n),
        }
    )
    y = (frame.age / 10 + rng.logistic(size=n) > 5).to_numpy() * 1
    for name in ("age", "town"):
        frame[name] = frame[name].mask(rng.random(n) < gaps)
    return frame, y


def by_hand(train, later, least, is_linear):
    """The numeric twin of `later`, under missing="impute" and unknown="average"."""
    columns = {}
    for name in train:
        if train[name].dtype.kind == "f":
            columns[name] = later[name].fillna(train[name].mean())
            if is_linear and train[name].hasnans:
                columns[f"{name}[missing]"] = later[name].isna()
            continue
        counts = train[name].value_counts()
        kept = sorted(counts.index[counts >= least])
        levels = kept + ["other"] * (len(kept) < len(counts)) + ["missing"] * int(train[name].hasnans)
        fitted, cells = (
            c.where(c.isin(kept), "other").mask(c.isna(), "missing") for c in (train[name], later[name])
        )
        for level in levels[is_linear:]:
            columns[f"{name}[{level}]"] = (1.0 * (cells == level)).where(
                cells.isin(levels), (fitted == level).mean()
            )
    return pd.DataFrame(columns).astype(float)


def answer(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    library=st.sampled_from(list(LIBRARIES)),
    kind=st.sampled_from([LogisticRegression, Ridge, KNeighborsRegressor]),
    gaps=st.sampled_from([0, 0.1]),
    least=st.sampled_from([1, 8, 1000]),
)
def test_imputing_pooling_and_averaging_equal_doing_it_by_hand(seed, library, kind, gaps, least):
    (train, y), later = people(seed, gaps=gaps), people(seed + 1, 30, 0.2, ["New", *TOWNS])[0]
    later.loc[3, "dose"] = later.loc[4, "sex"] = None
    convert, is_linear = LIBRARIES[library], kind is not KNeighborsRegressor
    model = kind(missing="impute", unknown="average", min_level_count=least).fit(convert(train), y)
    twin = kind().fit(by_hand(train, train, least, is_linear), y)
    expected = answer(twin, by_hand(train, later, least, is_linear))
    if is_linear:
        assert model.terms_ == twin.terms_
    for copy in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(answer(copy, convert(later)), expected, atol=1e-8)
    records = later.astype(object).where(later.notna(), None).to_dict("records")
    np.testing.assert_array_equal(
        np.concatenate([answer(model, row) for row in records]), answer(model, later)
    )


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression, KNeighborsRegressor])
def test_dropping_equals_dropna(convert, kind):
    train, y = people(0)
    target = pd.Series(y, dtype=float).mask(np.arange(len(y)) % 17 == 0)
    is_kept = train.notna().all(axis=1) & target.notna()
    model, twin = (
        kind(missing="drop").fit(convert(train), target),
        kind().fit(train[is_kept], target[is_kept]),
    )
    np.testing.assert_array_equal(answer(model, train[is_kept]), answer(twin, train[is_kept]))
    if hasattr(model, "summary"):
        summary = pickle.loads(pickle.dumps(model)).summary()
        assert (summary.n, summary.n_dropped) == (is_kept.sum(), (~is_kept).sum())
        assert f"missing value: {(~is_kept).sum()} rows" in repr(summary)
    with pytest.raises(ValueError, match="missing='impute'"):
        model.predict(convert(train))


def test_dropping_takes_weights_and_clusters_along_and_keeps_the_rows_numbers():
    (train, y), weights, clusters = people(1), np.arange(120) % 3 + 1, [f"c{i % 9}" for i in range(120)]
    is_kept = train.notna().all(axis=1).to_numpy()
    model = LogisticRegression(missing="drop").fit(train, y, weights, clusters=clusters)
    twin = LogisticRegression().fit(
        train[is_kept], y[is_kept], weights[is_kept], clusters=np.array(clusters)[is_kept]
    )
    np.testing.assert_array_equal(model.summary().std_err, twin.summary().std_err)
    last = np.flatnonzero(is_kept)[-1]
    train.loc[last, "dose"] = 1e200
    with pytest.raises(ValueError, match=f"column 'dose', row {last}"):
        model.fit(train, y)


@pytest.mark.parametrize("missing", ["impute", "drop"])
@pytest.mark.parametrize("make", [np.array, pd.DataFrame, sparse.csr_array])
def test_infinity_is_always_refused(missing, make):
    X = make(np.array([[1.0, 2], [np.nan, np.inf], [3, 4], [5, 0]]))
    with pytest.raises(ValueError, match="infinity in column 1, row 1"):
        Ridge(missing=missing).fit(X, [0, 1, 2, 3])


@pytest.mark.parametrize("make", [np.array, np.asfortranarray, np.ma.masked_invalid, sparse.csr_array])
def test_arrays_are_imputed_too(make):
    X, y = np.array([[1.0, 0], [np.nan, 2], [3, 0], [8, 5], [np.nan, 1]]), [0, 1, 2, 3, 5]
    model = Ridge(missing="impute").fit(make(X), y)
    twin = Ridge().fit([[1, 0, 0], [4, 1, 2], [3, 0, 0], [8, 0, 5], [4, 1, 1]], y)
    assert model.terms_ == ["x0", "x0[missing]", "x1"]
    later = make(np.array([[np.nan, np.nan], [2, np.nan]]))
    np.testing.assert_allclose(model.predict(later), twin.predict([[4, 1, 1.6], [2, 0, 1.6]]))


def test_weights_are_repeated_rows_for_means_shares_and_pooling():
    (train, y), weights = people(2), np.arange(120) % 3 + 1
    model = LogisticRegression(missing="impute", unknown="average", min_level_count=12)
    later, repeated = people(3, 30, 0.3, ["New", *TOWNS])[0], np.arange(120).repeat(weights)
    later.loc[0, "sex"] = "x"
    expected = model.fit(train.iloc[repeated], y[repeated]).predict_proba(later)
    np.testing.assert_allclose(model.fit(train, y, weights).predict_proba(later), expected, atol=1e-9)


@pytest.mark.parametrize("options", [{"missing": "drop"}, {"missing": "impute", "min_level_count": 9}])
@pytest.mark.parametrize("more", [{}, {"standardize": True}, {"degree": 2, "standardize": True}])
def test_batches_learn_what_the_whole_table_does(options, more):
    train, y = people(4, 300)
    train.loc[:19, "town"] = None
    batches = [Batch(train[a:b], y[a:b], first_row=a) for a, b in [(0, 20), (20, 27), (27, 300)]]
    batches[0] = batches[0]._replace(X=batches[0].X.assign(town=None))
    whole = LogisticRegression(**options, **more).fit(train, y)
    streamed = fit_in_batches(LogisticRegression(**options, **more), lambda function: map(function, batches))
    assert streamed.terms_ == whole.terms_
    assert streamed.summary().n_dropped == whole.summary().n_dropped
    np.testing.assert_allclose(streamed.coef_, whole.coef_, atol=1e-7)


def test_categories_list_the_reference_first_and_added_levels_last():
    X = pd.DataFrame({"c": ["other", "other", "b", "b", "rare", None], "x": range(6)})
    model = Ridge(missing="impute", min_level_count=2).fit(X, np.arange(6))
    assert model.categories_ == {"c": ["b", "other", "(other)", "missing"]}
    assert model.terms_ == ["c[other]", "c[(other)]", "c[missing]", "x"]
    assert not hasattr(Ridge(), "categories_")


def test_a_pooled_level_is_known_and_a_new_one_names_its_hint():
    model = Ridge(min_level_count=2).fit(pd.DataFrame({"c": list("aabbxy")}), np.arange(6))
    assert model.predict({"c": "x"}) == model.predict({"c": "y"})
    with pytest.raises(ValueError, match=r"unknown category 'z' in column 'c', row 0.*unknown='average'"):
        model.predict({"c": "z"})


@pytest.mark.parametrize("library", ["pandas", "Arrow"])
def test_a_declared_level_with_no_rows_is_averaged(library):
    X = pd.DataFrame({"c": pd.Categorical(list("aaab"), list("abc"))})
    model = LinearRegression().fit(LIBRARIES[library](X), [0, 0, 0, 8])
    np.testing.assert_allclose(model.predict({"c": ["a", "b", "c"]}), [0, 8, 2], atol=1e-12)


def test_without_an_intercept_the_first_category_keeps_its_levels():
    X = pd.DataFrame({"g": ["east", "east", "west", "west"]})
    model = LinearRegression(fit_intercept=False).fit(X, [9, 11, 19, 21])
    np.testing.assert_allclose(model.predict(X), [10, 10, 20, 20])
    both = LogisticRegression(fit_intercept=False).fit(X.assign(h=list("uvuv")), [0, 1, 1, 1])
    assert both.terms_ == ["g[east]", "g[west]", "h[v]"]


def test_a_null_in_an_arrow_dictionary_of_numbers_is_a_gap():
    model, later = (
        Ridge().fit(pa.table({"x": [1, 2, 6]}), [1, 2, 3]),
        pa.array([30, None, 10]).dictionary_encode(),
    )
    with pytest.raises(ValueError, match=r"missing value.*column 'x', row 1"):
        model.predict(pa.table({"x": later}))
    model.set_params(missing="impute").fit(pa.table({"x": [1, 2, 6]}), [1, 2, 3])
    np.testing.assert_array_equal(model.predict(pa.table({"x": later})), model.predict([[30], [3], [10]]))


LIST_TABLES = {
    "pandas lists": lambda cells: pd.DataFrame({"emb": cells}),
    "pandas arrays": lambda cells: pd.DataFrame({"emb": [c and np.array(c, float) for c in cells]}),
    "Polars": lambda cells: pl.DataFrame({"emb": cells}),
    "Polars array": lambda cells: pl.DataFrame({"emb": pl.Series(cells, dtype=pl.Array(pl.Float32, 2))}),
    "Arrow": lambda cells: pa.table({"emb": [[9.0, 9.0], *cells]})[1:],
    "Arrow fixed": lambda cells: pa.table({"emb": pa.array(cells, pa.list_(pa.float32(), 2))}),
}


@pytest.mark.parametrize("make", LIST_TABLES.values(), ids=LIST_TABLES)
def test_a_column_of_lists_is_as_many_columns(make):
    cells, y = [[1.0, 2.0], [0.0, 5.0], [2.0, 2.0], [5.0, 3.0]], [1, 2, 4, 3]
    model = Ridge().fit(make(cells), y)
    assert model.terms_ == ["emb[0]", "emb[1]"]
    np.testing.assert_allclose(model.predict(make(cells)), Ridge().fit(cells, y).predict(cells))
    assert model.predict({"emb": cells[1]}) == model.predict({"emb": cells})[1]
    with_gaps = [cells[0], None, [None, 4.0], cells[3]]
    with pytest.raises(ValueError, match=r"missing value.*column 'emb', row 1"):
        model.predict(make(with_gaps))
    model.set_params(missing="impute").fit(make(with_gaps), y)
    twin = Ridge().fit([[1, 2, 0], [3, 3, 1], [3, 4, 1], [5, 3, 0]], y)
    np.testing.assert_allclose(model.coef_, twin.coef_, atol=1e-12)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_lists_of_different_lengths_are_refused(make):
    with pytest.raises(ValueError, match=r"list of 1 values, where 2 are expected.*column 'emb', row 1"):
        Ridge().fit(make({"emb": [[1.0, 2.0], [3.0]]}), [0, 1])


def test_records_give_the_bits_of_a_frame():
    train, y = people(5, gaps=0)
    model, rows = LogisticRegression().fit(train, y), train[:4].assign(note=[[1], [2], [3], [4]])
    expected = model.predict_proba(rows)
    assert np.array_equal(model.predict_proba(rows.to_dict("records")), expected)
    assert np.array_equal(model.predict_proba(rows.to_dict("list")), expected)
    assert np.array_equal(model.predict_proba(rows.iloc[2].to_dict()), expected[2:3])
    assert np.array_equal(model.predict_proba(rows[2:3]), expected[2:3])
    assert model.predict(rows.iloc[2].to_dict()).tolist() == [model.predict(rows)[2]]
    for column in (pl.Series, pa.array, pd.Series):
        columns = {name: column(cells) for name, cells in rows.to_dict("list").items()}
        assert np.array_equal(model.predict_proba(columns), expected)
    assert model.predict_proba([]).shape == (0, 2)


def test_records_that_cannot_be_read_safely_are_refused():
    X, y = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6)
    with pytest.raises(ValueError, match="fitted on unnamed columns, so the keys"):
        Ridge().fit(X, y).predict({"b": 1.0, "a": 2.0})
    with pytest.raises(TypeError, match=r"timedelta64\[ns\] in column 'a'"):
        Ridge().fit(pd.DataFrame(X, columns=["a", "b"]), y).predict({"a": np.timedelta64(5, "ns"), "b": 1})


@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_a_missing_target_names_the_option_that_drops_it(estimator):
    with pytest.raises(ValueError, match=r"row 2.*missing='drop'"):
        estimator().fit(np.eye(4), [0, 1, np.nan, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": None}, "missing value.*column 'age', row 0"),
        ({"age": "12"}, "a string.*column 'age'"),
        ({"age": np.inf}, "infinity"),
        ({"age": 2**60 + 1}, "cannot hold"),
        ({"town": None}, "missing value.*column 'town'"),
    ],
)
def test_a_bad_record_is_refused_as_a_frame_is(change, message):
    train, y = people(5, gaps=0)
    model, record = LogisticRegression().fit(train, y), train.iloc[0].to_dict()
    with pytest.raises(ValueError, match=message):
        model.predict(record | change)
    with pytest.raises(ValueError, match=r"lacks the column\(s\) 'age'"):
        model.predict({name: cell for name, cell in record.items() if name != "age"})
    with pytest.raises(ValueError, match="no cell in column 'age', row 1"):
        model.predict([record, {name: cell for name, cell in record.items() if name != "age"}])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("as_categories", [True, False])
def test_a_long_frame_is_scored_from_its_own_codes_with_the_same_bits(convert, classes, as_categories):
    train, _ = people(6)
    model = LogisticRegression(missing="impute", unknown="average").fit(train, np.arange(120) % classes)
    later = people(7, 20_003, 0.1, [f"t{i}" for i in range(200)] + TOWNS[::-1])[0]
    later = later.astype({"town": "category", "sex": "category"}) if as_categories else later
    in_parts = np.concatenate(
        [model.predict_proba(later[top : top + 7000]) for top in range(0, len(later), 7000)]
    )
    assert np.array_equal(model.predict_proba(convert(later)), in_parts)
    assert np.array_equal(model.predict(convert(later)), in_parts.argmax(axis=1))
    model.set_params(unknown="raise").fit(train, np.arange(120) % classes)
    with pytest.raises(ValueError, match=r"unknown category 't\d+' in column 'town', row 0"):
        model.predict_proba(convert(later))


def test_a_table_of_categories_alone_is_fitted_and_scored():
    train, y = people(8, 17_000, gaps=0)
    X, rates = train[["town"]], pd.Series(y).groupby(train.town).mean()
    model = LogisticRegression(penalty=None).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], rates[train.town])
    np.testing.assert_allclose(model.predict_proba({"town": "Oslo"})[:, 1], rates["Oslo"])


def test_a_threshold_moves_the_prediction_and_not_the_probability(tmp_path):
    train, y = people(9, gaps=0)
    fastclf.save(LogisticRegression(threshold=0.2).fit(train, y), tmp_path / "model")
    model = fastclf.load(tmp_path / "model")
    assert np.array_equal(
        model.predict(train), LogisticRegression().fit(train, y).predict_proba(train)[:, 1] > 0.2
    )
    with pytest.raises(ValueError, match="threshold is for two classes"):
        model.fit(train, np.arange(120) % 3)
    with pytest.raises(ValueError, match="'threshold' parameter"):
        LogisticRegression(threshold=2).fit(train, y)


def test_each_fold_learns_its_own_means_and_levels():
    (train, y), folds = people(10), KFold(4)
    options = {"missing": "impute", "unknown": "average", "min_level_count": 8}
    search = LogisticRegressionCV(
        Cs=[0.5], cv=folds, scoring="neg_log_loss", use_legacy_attributes=False, **options
    )
    expected = cross_val_score(
        LogisticRegression(C=0.5, **options), train, y, cv=folds, scoring="neg_log_loss"
    )
    np.testing.assert_allclose(search.fit(train, y).scores_.ravel(), expected, atol=1e-7)


def test_a_folds_coefficients_are_published_against_the_reference_of_the_whole():
    X = pd.DataFrame({"c": list("abbbccbbcccb")})
    y, (train, rest) = np.arange(12) % 2, (np.arange(1, 12), np.array([0, 1]))
    search = LogisticRegressionCV(Cs=[1.0], cv=[(train, rest)], refit=False).fit(X, y)
    fold = LogisticRegression(unknown="average").fit(X.iloc[train], y[train])
    np.testing.assert_allclose(search.predict_proba(X), fold.predict_proba(X), atol=1e-8)


def test_scikit_learns_tools_work_with_a_declared_level_of_one_row():
    train, y = people(11)
    train.loc[0, "town"] = "Lone"
    train, model = train.astype({"town": "category"}), LogisticRegression(missing="impute")
    assert np.isfinite(cross_val_score(model, train, y)).all()
    assert np.isfinite(
        GridSearchCV(model, {"min_level_count": [1, 9]}).fit(train, y).cv_results_["mean_test_score"]
    ).all()
    assert np.isfinite(CalibratedClassifierCV(model).fit(train, y).predict_proba(train)).all()


@pytest.mark.parametrize("dtype", ["category", "str"])
def test_many_levels_take_no_dense_matrix(dtype):
    rng, n = np.random.default_rng(0), 30_000
    X = pd.DataFrame({"x": rng.normal(size=n), "c": [f"level {i}" for i in rng.integers(6000, size=n)]})
    X, y = X.astype({"c": dtype}), X.x + rng.logistic(size=n) > 0
    LogisticRegression().fit(X, y).predict(X)  # loads the kernels
    tracemalloc.start()
    accuracy = LogisticRegression().fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.65
    assert peak < 8 * n * 6000 / 20


def test_sparse_rows_with_no_entries_can_be_searched_for_gaps():
    model = Ridge(missing="drop").fit(sparse.csr_array((4, 3)), [1, 2, np.nan, 3])
    assert model.intercept_ == pytest.approx(2)
