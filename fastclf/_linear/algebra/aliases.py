"""Collinear terms in a design with categories, found without a dense Gram matrix.

The rule is the usual one: of collinear terms the later is aliased. But it is quicker to eliminate the
terms in another order, so that finds the relations between them, and the relations then name the terms.
"""

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .bordered import Bordered

# An eigenvalue of the indicators' scaled counts. True ones are above 1 / rows, and rounding is near 1e-16.
FLAT_COUNTS = 1e-13
# A term counts in a relation if its part is above this share of the largest. Its square is a 1 - R².
NEGLIGIBLE_PART = 3e-7


def indicator_relations(counts: Bordered, indicators: Array) -> Array:
    """Rows that span the combinations of these terms which are zero. `counts` has only weights of 0 and 1."""
    return counts.null_space(indicators, FLAT_COUNTS)


def last_terms(relations: Array, norms: Array) -> Array:
    """A mask of the terms that some combination of the relations writes in earlier ones.

    `norms` gives the size of each term's column.
    """
    rows, is_last = relations * np.where(norms > 0, norms, 1), np.zeros(len(norms), bool)

    def normalise(chosen: Array) -> Array:
        """Returns where each ends."""
        rows[chosen] /= abs(rows[chosen]).max(axis=1, keepdims=True, initial=1e-300)
        counts = abs(rows[chosen, ::-1]) > NEGLIGIBLE_PART
        return np.where(counts.any(axis=1), len(norms) - 1 - counts.argmax(axis=1), -1)

    ends = normalise(np.arange(len(rows)))
    while (term := ends.max(initial=-1)) >= 0:  # Gaussian elimination, from the last term back
        sharing = np.flatnonzero(ends == term)
        pivot = sharing[abs(rows[sharing, term]).argmax()]
        others = sharing[sharing != pivot]
        rows[others] -= np.outer(rows[others, term] / rows[pivot, term], rows[pivot])
        rows[others, term:] = 0
        is_last[term], ends[pivot], ends[others] = True, -1, normalise(others)
    return is_last
