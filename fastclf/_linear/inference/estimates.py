"""A model's coefficients and their covariance, in the two forms that its statistics need."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import is_ready
from fastclf._core.matrices import Matrix
from fastclf._core.parameters import check_number
from fastclf._data.design.design import Design
from fastclf._linear.prediction import DesignMatrix, Predictor
from fastclf._linear.solver.basis import Coordinates
from fastclf.kernels._runtime.compile import Array

from .coefficient_table import INTERCEPT, list_terms
from .covariance import Covariance
from .estimable import rows_not_estimable
from .record import FitRecord
from .results import Equations

# A penalty that moves an estimate by more standard errors than this leaves its interval without its coverage.
MAX_SHIFT = 0.5
SHIFTED = (
    "No test or interval where the penalty moved the estimate by over half its standard error: {}. "
    "Fit with penalty=None, or with standardize=True if a column's values are small."
)
NOT_ESTIMABLE = "the training rows lack such a combination of levels or values, so it cannot be estimated"


def is_shifted(shift: Array, std_err: Array) -> Array:
    """A `shift` of NaN is unknown, and counts."""
    return ~(abs(shift) <= MAX_SHIFT * std_err) & ~np.isnan(std_err)


def deviations(variances: Array) -> Array:
    """Two columns of clusters can give a negative variance, which has no meaning."""
    return np.sqrt(np.where(variances >= 0, variances, np.nan))


class Estimates(NamedTuple):
    """As the user sees them. `coef` is (equations, 1 + terms); the intercept always has the first place.

    There is one of `covariances` for each fit. A logistic model is one fit of all its equations, and least
    squares is one for each output. They mean nothing for a coefficient that the record gives no error.
    """

    design: Design
    record: FitRecord
    equations: Equations
    coef: Array
    covariances: list[Covariance]
    shift: Array  # like `coef`: about how far the penalty moved it
    null_direction: Array | None  # see `estimable`
    remarks: list[str]  # that hold for everything made of them
    df_resid: float = math.inf  # finite for least squares
    unit_covariance: Covariance | None = None  # of least squares: the inverse of its Gram matrix

    def why_unknown(self, is_concerned: Array) -> list[str]:
        """Notes on those of these terms that have no standard error."""
        record, notes = self.record, []
        for reason, applies in (
            ("No figure for what depends on a separated term", record.separated.any(axis=0)),
            ("Aliased, being collinear with earlier terms", record.aliased),
            ("No standard error for a term at its limit", record.at_limit),
        ):
            if len(terms := np.flatnonzero(is_concerned & applies)):
                names = [INTERCEPT, *self.design.terms]
                notes.append(f"{reason}: {list_terms([names[term] for term in terms])}.")
        return notes


class RowModel(NamedTuple):
    """A model in the coordinates that keep most digits: those of [1 | design matrix - centre].

    Only the `covariances` are centred. `theta` has a row for each class after the first, or for each output.
    """

    design: Design
    theta: Array
    centre: Array
    covariances: list[Covariance]
    separated: Array  # like theta
    shift: Array  # like theta
    null_direction: Array | None

    @staticmethod
    def centred(
        design: Design, coordinates: Coordinates, covariances: list[Covariance]
    ) -> tuple[Array, list[Covariance]]:
        """The `centre` and `covariances` for those in the coordinates of a fit, which may centre a level."""
        centre = coordinates.centre
        if design.encoding.categories and design.expansion is None:
            numeric = (design.formula or design.encoding).layout.numeric
            centre = centre * np.isin(np.arange(len(centre)), numeric)
        rest = coordinates._replace(centre=coordinates.centre - centre)
        return centre, [covariance.mapped(rest.to_design, 1 + len(centre)) for covariance in covariances]

    def scores(self, matrix: Matrix) -> Array:
        """The log odds against the first class, or the predictions: (rows, equations)."""
        coef, intercept = self.theta[:, 1:].copy(), self.theta[:, 0].copy()
        if is_ready(matrix):
            return Predictor(self.design, coef, intercept, "the model").scores(DesignMatrix(matrix))
        # Effects score coded rows once for each level. Through `Predictor`, that takes several times as long.
        return matrix @ coef.T + intercept

    def row_variances(self, matrix: Matrix, output: int = 0) -> Array:
        """Of the scores of a fit of one equation. NaN where a separated term acts, or if not estimable."""
        variances = self.covariances[output].row_variances(matrix, self.centre)
        if self.separated.any():
            probe = self.separated[0] * np.random.default_rng(0).uniform(1, 2, len(self.centre) + 1)
            variances[matrix @ probe[1:] + probe[0] != 0] = np.nan
        variances[rows_not_estimable(self.null_direction, matrix)] = np.nan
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


def wald(
    estimate: Array, std_err: Array, level: float, df: float = math.inf, withheld: Any = False
) -> tuple[Array, Array, Array]:
    """The statistic, its two-sided p-value and the confidence interval. All are NaN where `withheld`."""
    std_err = np.where(withheld, np.nan, std_err)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / std_err
    if math.isinf(df):  # without SciPy, whose import would take longer than a small fit and its summary
        tails = [math.erfc(abs(z) / math.sqrt(2)) for z in np.ravel(statistic).tolist()]
        p_value = np.reshape(tails, np.shape(statistic))
    else:
        from scipy.special import stdtr

        p_value = 2 * stdtr(df, -abs(statistic))
    return statistic, p_value, estimate[..., None] + critical_value(level, df) * std_err[..., None] * [-1, 1]
