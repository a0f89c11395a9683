"""A model's coefficients and their covariance, in the two forms that its statistics need."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastclf._core.arrays import Matrix, is_ready
from fastclf._core.coded import quadratic_forms
from fastclf._core.parameters import check_number
from fastclf._data.design.design import Design
from fastclf._linear.prediction import DesignMatrix, Predictor
from fastclf.kernels._runtime.compile import Array

from .coefficient_table import list_terms
from .results import Equations

FIT_AGAIN = "This model's file is from an earlier fastclf, which did not keep {}. Fit the model again."


class Estimates(NamedTuple):
    """As the user sees them. Arrays are (equations, 1 + terms); the intercept always has the first place.

    `covariance` is that of `coef.ravel()`. For least squares it is instead that of one row of `coef` if the
    noise had variance 1, and `variances` has the noise of each output.
    """

    design: Design
    equations: Equations
    coef: Array
    covariance: Array
    collinear: Array
    separated: Array
    remarks: list[str]  # that hold for everything made of them
    variances: Array | None = None
    df_resid: float = math.inf

    def why_unknown(self, is_concerned: Array) -> list[str]:
        """Notes on those of these terms that have no standard error."""
        names, notes = np.array(["intercept", *self.design.terms], object), []
        if len(separated := names[is_concerned & self.separated.any(axis=0)]):
            notes.append(f"No figure for what depends on a separated term: {list_terms(separated)}.")
        if len(collinear := names[is_concerned & self.collinear]):
            notes.append(f"Set aside as collinear with earlier terms: {list_terms(collinear)}.")
        return notes


class RowModel(NamedTuple):
    """A logistic model in the coordinates that keep most digits: those of [1 | design matrix - centre].

    `theta` is of the design matrix itself, with a row for each class after the first. `covariance` is 0 for
    a term that is collinear or separated.
    """

    design: Design
    theta: Array
    centre: Array
    covariance: Array
    separated: Array  # like theta

    def log_odds(self, matrix: Matrix) -> Array:
        """(rows, classes - 1)"""
        coef, intercept = self.theta[:, 1:].copy(), self.theta[:, 0].copy()
        if is_ready(matrix):
            return Predictor(self.design, coef, intercept, "the model").scores(DesignMatrix(matrix))
        # Effects score coded rows once for each level. Through `Predictor`, that takes several times as long.
        return matrix @ coef.T + intercept

    def row_variances(self, matrix: Matrix) -> Array:
        """Of the log odds, for two classes. NaN for a row that a separated term acts on."""
        variances = np.maximum(quadratic_forms(matrix, self.centre, self.covariance), 0)
        if self.separated.any():
            probe = self.separated[0] * np.random.default_rng(0).uniform(1, 2, len(self.centre) + 1)
            variances[matrix @ probe[1:] + probe[0] != 0] = np.nan
        return variances


def critical_value(level: float, df: float = math.inf) -> float:
    """The half-width of a central interval of Student's distribution, or by default of the normal one."""
    return _upper_quantile((1 - check_number("level", level, 0, 1, ends="()")) / 2, float(df))


@functools.lru_cache(maxsize=16)
def _upper_quantile(tail: float, df: float) -> float:
    if math.isinf(df):
        from statistics import NormalDist

        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return -float(stdtrit(df, tail))


def wald(estimate: Array, std_err: Array, level: float, df: float = math.inf) -> tuple[Array, Array, Array]:
    """The statistic, its two-sided p-value and the confidence interval."""
    from scipy.special import ndtr, stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / std_err
    tails = ndtr(-abs(statistic)) if math.isinf(df) else stdtr(df, -abs(statistic))
    return (
        statistic,
        2 * tails,
        estimate[..., None] + critical_value(level, df) * std_err[..., None] * [-1, 1],
    )
