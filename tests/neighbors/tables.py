"""Rows of the kinds that defeat a careless search."""

import numpy as np


def _with_outliers(rng, shape):
    rows = rng.normal(size=shape)
    rows[rng.integers(shape[0], size=3)] = [[1e6], [-1e12], [50]]
    return rows


def _clusters(rng, shape):
    centres = rng.normal(size=(4, shape[1])) * 1000
    return centres[np.sort(rng.integers(4, size=shape[0]))] + rng.normal(size=shape) * 1e-3


def _low_rank(rng, shape):
    return rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])) + 0.01 * rng.normal(size=shape)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "binary": lambda rng, shape: rng.integers(2, size=shape) * 1.0,
    "pixels": lambda rng, shape: rng.integers(256, size=shape) * (rng.random(shape) < 0.5) * 1.0,
    "tenths": lambda rng, shape: rng.integers(4, size=shape) * 0.1,  # ties that rounding breaks
    "offset": lambda rng, shape: 4096 + rng.integers(-3, 4, size=shape) / 8,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "mixed scales": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7, size=shape[1]),
    "outliers": _with_outliers,
    "clusters": _clusters,
    "low rank": _low_rank,
    "copies": lambda rng, shape: rng.normal(size=(3, shape[1]))[rng.integers(3, size=shape[0])],
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.1),
    "constant": lambda rng, shape: np.full(shape, 7.0),
}
EXTREME_SCALES = {np.float32: [1e-42, 1e-25, 1e20], np.float64: [1e-320, 1e-160, 1e-100, 1e130]}


def rows_and_queries(kind, n, m, d, seed=0, dtype=np.float64, scale=1.0):
    """Some of the queries are training rows."""
    rng = np.random.default_rng(seed)
    largest = float(np.finfo(dtype).max)
    table = (KINDS[kind](rng, (n + m, d)) * scale).clip(-largest, largest).astype(dtype)
    is_query = rng.permutation(n + m) < m
    X, Q = table[~is_query], table[is_query]
    Q[2::5] = X[rng.integers(n, size=len(Q[2::5]))]
    return X, Q


def assert_same_bits(found, expected):
    for ours, theirs in zip(found[::-1], expected[::-1], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
