"""Seeded synthetic data, and the public data sets. Each source has `load(scale)` and describes itself."""

import gzip
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
MIN_ROWS = 1000  # so that every class and every k still has rows at a small scale
NEIGHBOUR_CORRELATION = 0.7
CLUSTERS = 50


class Unavailable(NotImplementedError):
    """The data is not on this machine. asv takes a NotImplementedError to mean a skip."""


class Data(NamedTuple):
    X: Any
    y: Any = None
    queries: Any = None


def scaled_rows(rows: int, scale: float) -> int:
    return max(min(rows, MIN_ROWS), round(rows * scale))


def count_text(n: int) -> str:
    for unit, suffix in ((10**6, "M"), (10**3, "k")):
        if n >= unit and n % (unit // 10) == 0:
            return f"{n / unit:g}{suffix}"
    return f"{n:,}"


def random_rows(kind: str, rng: np.random.Generator, rows: int, columns: int, dtype: str) -> np.ndarray:
    if kind == "binary":
        return rng.integers(0, 2, (rows, columns), np.int8).astype(dtype)
    X = rng.standard_normal((rows, columns), dtype)
    if kind == "outlier":
        X[0] = 1e6
    elif kind == "skewed":
        np.exp(X, out=X)
    elif kind == "clustered":
        X += 5 * rng.standard_normal((CLUSTERS, columns), dtype)[rng.integers(CLUSTERS, size=rows)]
    elif kind == "mixed scales":
        X *= np.geomspace(1, 1e3, columns, dtype=dtype)
    elif kind == "correlated":
        for block in np.array_split(X, 1 + X.size // 100_000):  # small enough to stay in cache
            block[:, 1:] *= math.sqrt(1 - NEIGHBOUR_CORRELATION**2)
            for j in range(1, columns):
                block[:, j] += NEIGHBOUR_CORRELATION * block[:, j - 1]
    elif kind != "normal":
        raise ValueError(f"There is no kind of data called {kind!r}.")
    return X


def _outcomes(rng: np.random.Generator, scores: np.ndarray) -> np.ndarray:
    return (rng.logistic(size=len(scores)) < scores).astype(np.int64)


@dataclass(frozen=True)
class Points:
    """Training rows and queries from one distribution. A scale above 1 adds no queries."""

    rows: int
    columns: int
    queries: int
    kind: str = "normal"
    dtype: str = "float32"
    order: Any = "C"

    def load(self, scale: float) -> Data:
        rows, queries = scaled_rows(self.rows, scale), math.ceil(self.queries * min(scale, 1))
        both = random_rows(self.kind, np.random.default_rng(0), rows + queries, self.columns, self.dtype)
        return Data(
            np.asarray(both[:rows], order=self.order), None, np.asarray(both[rows:], order=self.order)
        )

    def __str__(self) -> str:
        unusual = [value for value in (self.kind, self.dtype) if value not in ("normal", "float32")]
        return ", ".join(
            [f"{count_text(self.rows)} x {self.columns}", f"{count_text(self.queries)} queries", *unusual]
        )


@dataclass(frozen=True)
class Observations:
    """y follows a logistic model (or a linear one) whose slopes have deviation 2 / sqrt(columns)."""

    rows: int
    columns: int
    kind: str = "correlated"
    dtype: str = "float64"
    order: Any = "C"
    intercept: float = -1
    continuous: bool = False

    def load(self, scale: float) -> Data:
        rng = np.random.default_rng(0)
        slopes = rng.normal(0, 2 / math.sqrt(self.columns), self.columns)
        X = random_rows(self.kind, rng, scaled_rows(self.rows, scale), self.columns, self.dtype)
        if self.kind != "correlated":
            X = _standardized(X)
        scores = X @ slopes.astype(self.dtype) + self.intercept
        y = rng.normal(scores) if self.continuous else _outcomes(rng, scores)
        return Data(np.asarray(X, order=self.order), y)

    def __str__(self) -> str:
        return f"{count_text(self.rows)} x {self.columns}"


@dataclass(frozen=True)
class SparseObservations:
    """Standard normal entries in uniformly random columns, with y from a logistic model."""

    rows: int
    columns: int
    entries: int  # in a row

    def load(self, scale: float) -> Data:
        from scipy.sparse import csr_matrix

        rng, rows = np.random.default_rng(0), scaled_rows(self.rows, scale)
        size = rows * self.entries
        starts = np.arange(0, size + 1, self.entries, np.int32)
        parts = (rng.standard_normal(size), rng.integers(self.columns, size=size, dtype=np.int32), starts)
        X = csr_matrix(parts, shape=(rows, self.columns))
        X.sum_duplicates()
        return Data(X, _outcomes(rng, X @ rng.normal(0, 2 / math.sqrt(self.entries), self.columns) - 1))

    def __str__(self) -> str:
        return f"sparse {count_text(self.rows)} x {count_text(self.columns)}, {self.entries} entries a row"


def _standardized(X: np.ndarray) -> np.ndarray:
    deviation = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(deviation > 0, deviation, 1)


def _read_fashion() -> Data:
    if not FASHION_FOLDER.is_dir():
        raise Unavailable(f"{FASHION_FOLDER} is missing: it is Debian's package dataset-fashion-mnist")
    files = (FASHION_FOLDER / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=16) for file in files]
    return Data(np.concatenate(pixels).reshape(-1, 28 * 28))


def _read_archive(name: str) -> Data:
    folder = os.environ.get("FASTCLF_DATA")
    if not folder or not (path := Path(folder, "data", f"{name}.npz")).is_file():
        raise Unavailable(f"FASTCLF_DATA does not name a folder that holds data/{name}.npz")
    with np.load(path) as archive:
        return Data(archive["X"], archive["y"].astype(np.int64))


@dataclass(frozen=True)
class Public:
    """The first rows of a public data set, and the next as queries: raw float32, or standardized float64."""

    name: str
    rows: int
    columns: int
    queries: int = 0
    standardize: bool = False

    def load(self, scale: float) -> Data:
        if scale > 1:
            raise Unavailable(f"{self.name} has no more rows")
        X, y, _ = _read_fashion() if self.name == "Fashion-MNIST" else _read_archive(self.name)
        # A smaller scale takes evenly spaced rows, because some files are sorted.
        rows = np.linspace(0, self.rows - 1, scaled_rows(self.rows, scale)).round().astype(np.int64)
        return Data(
            _standardized(X[rows].astype(np.float64)) if self.standardize else X[rows].astype(np.float32),
            None if y is None else y[rows],
            X[self.rows : self.rows + math.ceil(self.queries * scale)].astype(np.float32),
        )

    def __str__(self) -> str:
        queries = f", {count_text(self.queries)} queries" if self.queries else ""
        return f"{self.name} {count_text(self.rows)} x {self.columns}{queries}"
