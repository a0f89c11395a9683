import itertools
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastclf
from fastclf._io.tables.overlap import overlapped

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(90, 3)), columns=[*"abc"])
y = rng.integers(0, 3, 90)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize("name", ["LogisticRegression", "KNeighborsClassifier"])
def test_batches_of_any_kind_give_the_bits_of_the_whole(name, method):
    model = getattr(fastclf, name)().fit(X, y)
    batches = [
        X[:10].to_numpy(),
        X[10:10],
        X[10:30][["c", "a", "b"]],
        pl.from_pandas(X[30:50]),
        pa.RecordBatch.from_pandas(X[50:89]),
        X[89:].to_numpy().tolist(),
    ]
    results = list(fastclf.predict_batches(model, iter(batches), method))
    assert list(map(len, results)) == list(map(len, batches))
    np.testing.assert_array_equal(np.concatenate(results), getattr(model, method)(X))


def test_an_endless_stream_is_read_only_as_far_as_it_is_used():
    model, counter = fastclf.KNeighborsRegressor(1).fit([[0], [1]], [5, 6]), itertools.count()
    results = fastclf.predict_batches(model, ([[number]] for number in counter))
    assert [next(results)[0], next(results)[0], next(counter)] == [5, 6, 2]


def test_a_bad_cell_names_its_batch():
    model = fastclf.LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match=r"batch 1: .*NaN.* column 'b', row 0"):
        list(fastclf.predict_batches(model, [X, X.assign(b=np.nan)]))


def test_a_wrong_call_is_refused_before_any_batch_is_read():
    model = fastclf.LogisticRegression()
    with pytest.raises(fastclf.NotFittedError):
        fastclf.predict_batches(model, [])
    for method in ("kneighbors", "fit", "coef_"):
        with pytest.raises(ValueError, match="no method"):
            fastclf.predict_batches(model.fit(X, y), [], method)
    for table in (X, X.to_numpy(), sparse.csr_array(X)):
        with pytest.raises(TypeError, match="not one table"):
            fastclf.predict_batches(model, table)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "C"), ("f8", "F"), ("i2", "C")])
def test_a_mapped_array_is_fitted_and_scored_without_a_whole_copy(tmp_path, monkeypatch, dtype, order):
    monkeypatch.setattr("fastclf._data.design.rows.BLOCK_ELEMENTS", 1 << 15)
    values = np.random.default_rng(1).integers(-9, 9, (60_000, 64)).astype(dtype, order=order)
    labels = values[:, 0] + np.random.default_rng(2).normal(0, 9, len(values)) > 0
    np.save(tmp_path / "X.npy", values)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")

    def scores(rows):
        return fastclf.LogisticRegression().fit(rows, labels).predict_proba(rows)

    expected = scores(np.ascontiguousarray(values, float))
    scores(mapped)  # so that compiling is not counted
    tracemalloc.start()
    try:
        found, peak = scores(mapped), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * values.size  # the smallest copy that kernels could read
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_overlapped_work_keeps_its_order_and_reads_little_ahead():
    second_is_done, counter = threading.Event(), itertools.count()

    def work(number):
        if number == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return number

    results = overlapped(work, counter, threads=2)
    assert [next(results), next(results), next(counter)] == [0, 1, 4]
    results.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fastclf-batches")]
