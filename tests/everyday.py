"""Common calls, written apart from those that `warmup` makes. As a program, it prints a digest of the
neighbours that it found, and then the kernels that it had to compile."""

import hashlib
import sys

import numpy as np
import pandas as pd
from scipy import sparse

import fastclf
from fastclf.kernels._runtime.compile import KERNELS

METRICS = ("cosine", "manhattan", "inner_product", "correlation", "haversine", "hamming", "jaccard")


def linear_models(X, rng):
    amounts = rng.normal(size=X.shape[0])
    for labels in (amounts > 0.5, rng.integers(0, 4, X.shape[0])):
        for options in ({}, {"penalty": "l1", "C": 0.1}):
            model = fastclf.LogisticRegression(**options).fit(X, labels)
            model.predict(X), model.predict_proba(X)
    fastclf.Ridge().fit(X, amounts).predict(X)
    if not sparse.issparse(X):
        fastclf.LogisticRegression(penalty=None).fit(X, amounts > 0).summary()
        fastclf.LinearRegression().fit(X, amounts).predict(X)


def neighbours(X, rng, **options):
    labels = rng.integers(0, 3, X.shape[0])
    model = fastclf.KNeighborsClassifier(**options).fit(X, labels)
    model.predict_proba(X[:1]), model.predict(X[:2000])
    return model.kneighbors(X[:2000])


def common_calls():
    rng = np.random.default_rng(1)
    for dtype in (np.float32, np.float64):
        for shape in [(300, 2), (3000, 40), (50_000, 7)]:
            X = rng.random(shape).astype(dtype)
            frame = pd.DataFrame(X).add_prefix("x")
            for rows in (X, frame, frame.assign(town=pd.Categorical(rng.choice(list("abcdef"), len(X))))):
                linear_models(rows, rng)
                yield neighbours(rows, rng)
            fastclf.KNeighborsClassifierCV().fit(X[:2000], X[:2000, 0] > 0.5)
            fastclf.KNeighborsRegressor(weights="distance").fit(frame, X[:, 0]).predict(frame[:3000])
    for metric in METRICS:
        X = rng.random((20_000, 2 if metric == "haversine" else 32))
        X = X > 0.5 if metric in ("hamming", "jaccard") else X
        yield neighbours(X.astype(np.float32) if metric == "inner_product" else X, rng, metric=metric)
    words = sparse.random_array((5000, 3000), density=0.01, format="csr", rng=rng)
    linear_models(words, rng)
    yield neighbours(words, rng, metric="cosine")
    yield from production_calls(rng)


def production_calls(rng):
    import polars as pl  # it crashes without AVX2, where `one_row` must run

    n = 300_000
    X, groups = rng.normal(size=(n, 6)), rng.integers(0, 500, n)
    y, plain = (X[:, 0] > rng.logistic(size=n)).astype(int), fastclf.LogisticRegression(penalty=None)
    fastclf.fit_groups(plain, X, y, by=groups).predict_proba(X, by=groups)
    fastclf.screen_features(plain, X[:5000], y[:5000], rng.integers(0, 3, (5000, 80), np.int8))
    fastclf.bootstrap(plain, X[:5000], y[:5000], n=50)
    frame = pl.DataFrame(X).with_columns(store=pl.Series([f"store {group}" for group in groups]))
    model = fastclf.LogisticRegression(penalty=None, bounds={"column_0": (0, None)}).fit(frame, y)
    model.summary(), fastclf.with_predictions(model, frame.lazy(), proba=True, reasons=2).collect()
    search = fastclf.NearestNeighbors().fit(X.astype(np.float32), by=groups).remove([3, 4])
    yield search.kneighbors(X[:5000].astype(np.float32), by=groups[:5000])
    search = fastclf.NearestNeighbors(radius=0.05).fit(X[:, :3]).prepare()
    search.radius_neighbors_graph()
    yield search.kneighbors(X[:1, :3], where=y == 1)


def one_search():
    yield neighbours(np.random.default_rng(1).random((5000, 12)), np.random.default_rng(1))


def one_row():
    yield fastclf.NearestNeighbors().fit(np.random.default_rng(1).random((50, 3))).kneighbors([[0.0, 0, 0]])


if __name__ == "__main__":
    digest = hashlib.sha256()
    for distances, rows in globals()[sys.argv[1]]():
        digest.update(distances.tobytes() + rows.tobytes())
    print(digest.hexdigest())
    for name, kernel in KERNELS.items():
        for signature in kernel._dispatcher.overloads:
            print(name, signature)
