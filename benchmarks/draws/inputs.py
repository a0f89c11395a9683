"""The table and the target of a draw."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..data import Data, random_rows
from .space import Draw

INTEGER_STEPS = 10  # to one standard deviation, when numbers are drawn as integers
DECAY = 0.7  # a level's or a sparse column's share falls as its rank to this power


def _ranks(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    shares = np.arange(1, count + 1) ** -DECAY
    return rng.choice(count, size, p=shares / shares.sum())


def _numbers(job: Draw, rng: np.random.Generator, rows: int) -> Any:
    values = random_rows(job.kind, rng, rows, job.entries, "float64")
    if job.dtype == "int64" and job.kind != "binary":
        values = np.round(INTEGER_STEPS * values)
    values = values.astype(job.dtype)
    if job.container != "sparse":
        return values
    parts = (values.ravel(), _ranks(rng, job.columns, values.size), np.arange(rows + 1) * job.entries)
    X = sparse.csr_matrix(parts, shape=(rows, job.columns))
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def _target(job: Draw, rng: np.random.Generator, X: Any, codes: list[np.ndarray]) -> np.ndarray:
    """From a linear or softmax model whose scores have a deviation near 2."""
    outputs = job.classes if job.has_classes else 1
    slopes = rng.standard_normal((job.columns, outputs))
    if not sparse.issparse(X):
        slopes /= np.maximum(X.std(axis=0), 1e-9)[:, None]
    scores = X @ slopes
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0) * (math.sqrt(2) if job.has_classes else 2)
    for count, column in zip(job.levels, codes, strict=True):
        scores += rng.normal(0, 0.5, (count, outputs))[column]
    if job.has_classes:
        return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    return rng.normal(scores[:, 0])


def make(job: Draw) -> Data:
    rng, rows = np.random.default_rng([job.seed, job.index, 1]), job.rows + job.queries
    X = _numbers(job, rng, rows)
    # Every level occurs in the training rows.
    codes = [np.append(np.arange(count), _ranks(rng, count, rows - count)) for count in job.levels]
    y = _target(job, rng, X, codes)[: job.rows]
    if job.container == "array":
        return Data(np.array(X[: job.rows], order=job.order), y, np.array(X[job.rows :], order=job.order))
    if job.container == "sparse":
        return Data(X[: job.rows], y, X[job.rows :])
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(job.columns)])
    for c, (count, column) in enumerate(zip(job.levels, codes, strict=True)):
        levels = pd.Categorical.from_codes(column, [f"level {k:03}" for k in range(count)])
        frame[f"c{c}"] = levels.astype(str) if c % 2 else levels  # users bring both
    return Data(frame[: job.rows].copy(), y, frame[job.rows :].copy())
