"""The basis of a design with categories. Only its numeric columns are rotated, so the codes stay codes.

Indicators are whole numbers, and so are either exactly collinear or well apart. A numeric column may be
nearly a combination of them, and is then replaced by what they leave of it.
"""

import numpy as np

from fastclf._linear.algebra.aliases import indicator_relations, last_terms
from fastclf._linear.algebra.bordered import Bordered, BorderedFactor
from fastclf._linear.algebra.cholesky import factor
from fastclf.kernels._runtime.compile import Array

from .basis import COLLINEAR, SHIFT, WELL_CONDITIONED, Basis, Rotation
from .likelihood import Likelihood
from .plan import MAX_PENALISED_SIZE
from .source import Block


def is_well_conditioned(gram: Bordered, columns: Array) -> bool:
    return BorderedFactor(gram, columns).unexplained > WELL_CONDITIONED


def conditioned_basis(likelihood: Likelihood, gram: Bordered, columns: Array, is_penalised: bool) -> Basis:
    """`gram` includes any ridge. Without one, collinear columns are left out."""
    # A rotation would make a ridge a dense matrix.
    if (is_penalised and len(columns) > MAX_PENALISED_SIZE) or is_well_conditioned(gram, columns):
        return Basis(likelihood.standardiser, columns)
    numeric = 1 + likelihood.source.every(1 << 62).matrix.layout.numeric
    kept = columns if is_penalised else _independent(likelihood, gram, columns, numeric)
    numeric = numeric[kept[numeric]]
    if not len(numeric) or is_well_conditioned(gram, kept):
        return Basis(likelihood.standardiser, kept)
    return Basis(likelihood.standardiser, kept, _orthogonalising(gram, kept, numeric))


def _residuals(gram: Bordered, columns: Array, numeric: Array) -> tuple[Array, Array]:
    """The coefficients that leave what the other columns do not explain of these; and its Gram matrix."""
    others, products = columns.copy(), gram.rows(numeric)
    others[numeric] = False
    coefficients = -BorderedFactor.damped(gram, others)[0].solve(products)
    coefficients[range(len(numeric)), numeric] = 1
    return coefficients, coefficients @ products.T


def _orthogonalising(gram: Bordered, columns: Array, numeric: Array) -> Rotation:
    """A rotation that makes the numeric columns nearly orthogonal to each other and to the rest."""
    coefficients, left = _residuals(gram, columns, numeric)
    diagonal = gram.diagonal()
    lower = np.linalg.cholesky(
        (left + np.diag(SHIFT * diagonal[numeric] + (diagonal[numeric] == 0))) / diagonal[0]
    )
    return Rotation(numeric, coefficients.T @ np.triu(np.linalg.inv(lower.T)))


def _counted_once(block: Block) -> Block:
    return block if block.weights is None else block._replace(weights=1.0 * (block.weights > 0))


def _independent(likelihood: Likelihood, gram: Bordered, columns: Array, numeric: Array) -> Array:
    """Of these columns, each that the earlier ones do not explain."""
    indicators, diagonal = columns.copy(), gram.diagonal()
    indicators[numeric] = False
    spread = np.maximum(diagonal - columns[0] * gram.rows(np.array([0]))[0] ** 2 / diagonal[0], 0)
    counts = Likelihood(likelihood.source.lazily(_counted_once), likelihood.standardiser).gram()
    relations = indicator_relations(counts, indicators)
    kept = columns & ~last_terms(relations, np.sqrt(counts.diagonal()))
    if not len(numeric) or is_well_conditioned(gram, kept):
        return kept
    # A Gram matrix squares the condition number, so look again at columns that are nearly orthogonal.
    rotation = _orthogonalising(gram, kept, numeric)
    rotated = Basis(likelihood.standardiser, kept, rotation).apply(likelihood).gram()
    coefficients, left = _residuals(rotated, kept, numeric)
    least = COLLINEAR * spread[numeric] * rotation.diagonal()[numeric] ** 2
    is_kept = factor(left - np.diag(least), COLLINEAR).diagonal() > 0
    if is_kept.all():
        return kept
    by_kept = np.linalg.solve(left[np.ix_(is_kept, is_kept)], left[np.ix_(is_kept, ~is_kept)])
    more = rotation.times(coefficients[~is_kept] - by_kept.T @ coefficients[is_kept])
    return kept & ~last_terms(more, np.sqrt(diagonal))
