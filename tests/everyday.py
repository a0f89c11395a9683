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
