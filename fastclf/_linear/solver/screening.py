"""The gradient in every coefficient of a wide lasso, which shows the zeros that should move."""

import math
from typing import Any, cast

import numpy as np

from fastclf._core.memory import memory_limit
from fastclf.kernels._linear.passes.screening import MAX_SPAN, ROW_GROUP, WIDTH, column_products, quantise
from fastclf.kernels._runtime.compile import Array, Kernel
from fastclf.kernels._runtime.threads import run_tasks, thread_count

from .likelihood import Likelihood, check_columns, class_probabilities
from .source import InMemory

LEVELS = 32_000  # of a rounded copy, on each side of zero
EXACT_PASSES = 2  # making the copy costs about so many, so a short fit never does
MAX_PANEL_COLUMNS = 2000  # a panel of more overflows L2, and a pass by columns is several times quicker
MIN_ROUNDED_BYTES = 16 << 20  # a smaller X is read from the cache
MAX_ROUNDED_ROWS = 10_000  # beyond which the error of float32 sums would hide too much


def _run_by_columns(task: Kernel, X: Array, args: tuple[Array, ...], n_jobs: int | None) -> None:
    """In as many tasks of equal width as keep every thread busy."""
    threads, d = thread_count(n_jobs), X.shape[1]
    span = WIDTH * math.ceil(d / (WIDTH * threads * math.ceil(d / (MAX_SPAN * threads))))
    run_tasks(task, -(-d // span), (span, X, *args), work=X.size, n_jobs=n_jobs)


def centred_products(
    X: Array, centre: Array, factors: Array, n_jobs: int | None, extent: Array | None = None
) -> Array:
    """factors (X - centre), in the precision of the factors. They may run past the rows, as zeros.

    The same pass raises any `extent` to the largest magnitude of each column of X - centre.
    """
    padded = np.zeros((len(factors), -(-factors.shape[1] // ROW_GROUP) * ROW_GROUP), factors.dtype)
    padded[:, : factors.shape[1]] = factors
    out = np.zeros((len(factors), X.shape[1]), factors.dtype)
    extent = np.empty(0, factors.dtype) if extent is None else extent
    _run_by_columns(column_products, X, (centre, padded, out, extent), n_jobs)
    return out


def null_gradient(likelihood: Likelihood, theta: Array) -> Array:
    """At a `theta` that has only intercepts. It may be the likelihood's first pass."""
    source, standardiser = likelihood.source, likelihood.standardiser
    is_dense = isinstance(source, InMemory) and isinstance(source.block.matrix, np.ndarray)
    if not is_dense or len(standardiser.gain) <= MAX_PANEL_COLUMNS:
        return likelihood.derivatives(theta, False).gradient
    block: Any = cast(InMemory, source).block
    n = len(block.codes)
    errors = class_probabilities(block, np.ones((n, 1)), theta[:, :1])
    errors[np.arange(n), block.codes] -= 1
    factors = np.vstack([errors.T[-len(theta) :], np.ones(n)]) * (
        1 if block.weights is None else block.weights
    )
    extent = np.zeros(len(standardiser.gain))
    products = (
        centred_products(block.matrix, standardiser.centre, factors, standardiser.n_jobs, extent)
        * standardiser.gain
    )
    sums, extent = (
        np.column_stack([factors.sum(axis=1), products]),
        np.append(1.0, extent * standardiser.gain),
    )
    check_columns(standardiser, block, sums, extent)
    likelihood.extent, likelihood.totals = extent, sums[-1]
    return sums[:-1]


class GradientScreen:
    """For a dense X. Reading it is the whole cost, so a long fit reads a copy in 16 bits instead."""

    def __init__(self, likelihood: Likelihood, X: Array, least_passes: int) -> None:
        self._likelihood, self._X = likelihood, X
        self._passes_until_copy = 0 if least_passes > EXACT_PASSES else EXACT_PASSES
        self._rounded: Array | None = None

    def gradient(self, residuals: Array) -> Array:
        """Z' residuals, or values near it that are never smaller in magnitude."""
        X, standardiser = self._X, self._likelihood.standardiser
        is_due = self._passes_until_copy == 0 and len(X) <= MAX_ROUNDED_ROWS
        self._passes_until_copy -= 1
        if is_due and MIN_ROUNDED_BYTES < X.nbytes < memory_limit():
            self._rounded = self._round()
        gradient = np.empty((len(residuals), 1 + X.shape[1]))
        gradient[:, 0] = residuals.sum(axis=1)
        if self._rounded is None:
            gradient[:, 1:] = (
                centred_products(X, standardiser.centre, residuals, standardiser.n_jobs) * standardiser.gain
            )
        else:
            gradient[:, 1:] = self._overestimate(self._rounded, residuals)
        return gradient

    def _round(self) -> Array:
        standardiser, extent = self._likelihood.standardiser, self._likelihood.extent[1:]
        scale = np.where(extent > 0, LEVELS / extent * standardiser.gain, 0.0)
        rounded = np.empty(self._X.shape, np.int16)
        _run_by_columns(quantise, self._X, (standardiser.centre, scale, rounded), standardiser.n_jobs)
        return rounded

    def _overestimate(self, rounded: Array, residuals: Array) -> Array:
        """Each value is off by half a level at most, and a float32 sum by one rounding for each term."""
        unit = abs(residuals).max(axis=1, keepdims=True) + 1e-300
        factors = (residuals / unit).astype(np.float32)
        no_centre = np.zeros(rounded.shape[1], np.float32)
        products = centred_products(rounded, no_centre, factors, self._likelihood.standardiser.n_jobs)
        levels_off = 1 + LEVELS * (len(rounded) + 2) * float(np.finfo(np.float32).epsneg)
        error = levels_off * abs(factors).sum(axis=1, keepdims=True, dtype=np.float64)
        return (products + np.copysign(error, products)) * (unit / LEVELS) * self._likelihood.extent[1:]
