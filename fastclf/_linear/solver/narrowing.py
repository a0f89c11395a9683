"""An unpenalised fit with more terms than rows sets aside every term after those that span the rows."""

import numpy as np

from fastclf._core.arrays import check_finite
from fastclf._core.matrices import dense
from fastclf._linear.algebra.cholesky import factor
from fastclf._linear.algebra.packing import packing_of

from .basis import WELL_CONDITIONED
from .shared_state import SharedState, Training
from .source import InMemory

SPARE_TERMS = 16  # beyond one for each row, so that a few constant or repeated ones do no harm


def narrowed(shared: SharedState) -> Training | None:
    """The same rows with only their first terms, if those are few and leave nothing to the others."""
    training, source, standardiser = shared.training, shared.training.source, shared.likelihood.standardiser
    if not isinstance(source, InMemory) or training.bounds is not None:
        return None
    block, count = source.block, training.n_rows + SPARE_TERMS
    rows = slice(None) if block.weights is None else block.weights > 0
    while count + SPARE_TERMS < training.n_terms:
        matrix = packing_of(block.matrix).with_columns(block.matrix, np.arange(count))
        X = dense(matrix)
        Z = ((X - standardiser.centre[:count]) * standardiser.gain[:count])[rows]
        if factor(Z @ Z.T + shared.columns[0], WELL_CONDITIONED).diagonal().all():
            check_finite(block.matrix, block.place, standardiser.n_jobs)
            return training._replace(source=InMemory(block._replace(matrix=matrix)), n_terms=count)
        count *= 2
    return None
