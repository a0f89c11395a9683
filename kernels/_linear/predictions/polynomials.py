"""Products of one-column polynomials, for every row."""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.threads import run_tasks

BLOCK_ELEMENTS = 1 << 16  # of output, for one task


class Products(NamedTuple):
    """Product 0 is 1, and product t + 1 is product `parent[t]` times P_`power[t]`(u[`column[t]`]).

    u = (x - centre) / width, and P_k is the Chebyshev polynomial of degree k, or else the plain power.
    """

    parent: Array
    column: Array
    power: Array
    centre: Array
    width: Array
    degree: int
    chebyshev: bool


@kernel
def _expand_block(block: int, X: Array, products: Products, height: int, out: Array) -> None:
    parent, column, power, centre, width, degree, chebyshev = products
    polynomials, values = np.empty((X.shape[1], degree + 1)), np.empty(len(parent) + 1)
    values[0] = 1.0
    for i in range(block * height, min(len(X), (block + 1) * height)):
        for j in range(X.shape[1]):
            u = (X[i, j] - centre[j]) / width[j]
            before, current = 1.0, u
            for k in range(1, degree + 1):
                polynomials[j, k] = current
                before, current = current, 2 * u * current - before if chebyshev else u * current
        for t in range(len(parent)):
            out[i, t] = values[t + 1] = values[parent[t]] * polynomials[column[t], power[t]]


def expand(X: Array, products: Products, n_jobs: int | None) -> Array:
    """The float64 matrix of all products but the constant one."""
    out = np.empty((len(X), len(products.parent)))
    height = max(1, BLOCK_ELEMENTS // out.shape[1])
    args = (X, products, height, out)
    run_tasks(_expand_block, -(-len(X) // height), args, work=4 * out.size, n_jobs=n_jobs)
    return out
