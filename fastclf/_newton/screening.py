"""The gradient in every coefficient of a wide lasso, which shows the zeros that should move."""

import numpy as np

from .._memory import memory_limit
from ..kernels._compile import Array
from ..kernels._linear.screening import ROW_GROUP, TASK_COLUMNS, column_products, quantise
from ..kernels._threads import run_tasks
from .likelihood import Likelihood

LEVELS = 32_000  # of a rounded copy, on each side of zero
EXACT_PASSES = 2  # making the copy costs about so many, so a short fit never does
MIN_ROUNDED_BYTES = 16 << 20  # a smaller X is read from the cache
MAX_ROUNDED_ROWS = 10_000  # beyond which the error of float32 sums would hide too much


def centred_products(X: Array, centre: Array, factors: Array, n_jobs: int | None) -> Array:
    """factors (X - centre), in the precision of the factors. They may run past the rows, as zeros."""
    padded = np.zeros((len(factors), -(-factors.shape[1] // ROW_GROUP) * ROW_GROUP), factors.dtype)
    padded[:, : factors.shape[1]] = factors
    out, tasks = np.zeros((len(factors), X.shape[1]), factors.dtype), -(-X.shape[1] // TASK_COLUMNS)
    run_tasks(column_products, tasks, (X, centre, padded, out), work=X.size, n_jobs=n_jobs)
    return out


class GradientScreen:
    """For a dense X. Reading it is the whole cost, so a long fit reads a copy in 16 bits instead."""

    def __init__(self, likelihood: Likelihood, X: Array) -> None:
        self._likelihood, self._X, self._passes = likelihood, X, 0
        self._rounded: Array | None = None

    def gradient(self, residuals: Array) -> Array:
        """Z' residuals, or values near it that are never smaller in magnitude."""
        X, reader = self._X, self._likelihood.reader
        self._passes += 1
        is_worthwhile = MIN_ROUNDED_BYTES < X.nbytes < memory_limit() and len(X) <= MAX_ROUNDED_ROWS
        if self._rounded is None and self._passes > EXACT_PASSES and is_worthwhile:
            self._rounded = self._round()
        gradient = np.empty((len(residuals), 1 + X.shape[1]))
        gradient[:, 0] = residuals.sum(axis=1)
        if self._rounded is None:
            gradient[:, 1:] = centred_products(X, reader.centre, residuals, reader.n_jobs) * reader.gain
        else:
            gradient[:, 1:] = self._overestimate(self._rounded, residuals)
        return gradient

    def _round(self) -> Array:
        reader, extent = self._likelihood.reader, self._likelihood.extent[1:]
        scale = np.where(extent > 0, LEVELS / extent * reader.gain, 0.0)
        rounded = np.empty(self._X.shape, np.int16)
        args, tasks = (self._X, reader.centre, scale, rounded), -(-len(scale) // TASK_COLUMNS)
        run_tasks(quantise, tasks, args, work=rounded.size, n_jobs=reader.n_jobs)
        return rounded

    def _overestimate(self, rounded: Array, residuals: Array) -> Array:
        """Each value is off by half a level at most, and a float32 sum by one rounding for each term."""
        unit = abs(residuals).max(axis=1, keepdims=True) + 1e-300
        factors = (residuals / unit).astype(np.float32)
        no_centre = np.zeros(rounded.shape[1], np.float32)
        products = centred_products(rounded, no_centre, factors, self._likelihood.reader.n_jobs)
        levels_off = 1 + LEVELS * (len(rounded) + 2) * float(np.finfo(np.float32).epsneg)
        error = levels_off * abs(factors).sum(axis=1, keepdims=True, dtype=np.float64)
        return (products + np.copysign(error, products)) * (unit / LEVELS) * self._likelihood.extent[1:]
