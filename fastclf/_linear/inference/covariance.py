"""The covariance of a fit's coefficients: as a matrix, or in factors where the matrix would be too large.

Positions are those of an array (equations, 1 + terms), flattened. A coefficient that was held fixed has a row
and a column of zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix, centred, dense, quadratic_forms
from fastclf._core.memory import require_memory
from fastclf._core.state import State
from fastclf.kernels._runtime.compile import Array

MAX_JOINT_SIZE = 5000  # the most coefficients whose covariance a statistic will form and factorise
SPARSE_SHARE = 0.04  # of a matrix's entries: with more, a dense product is quicker
LinearMap = Callable[[Array], Array]  # of the last axis


class Meat(NamedTuple):
    """The middle of a sandwich: scores' @ weights @ scores, or without scores `weights` itself."""

    weights: Any
    scores: Any = None

    def matrix(self) -> Any:
        return self.weights if self.scores is None else self.scores.T @ (self.weights @ self.scores)


def _map_rows(rows: Array, mapping: LinearMap, size: int) -> Array:
    return mapping(rows.reshape(-1, size)).reshape(rows.shape)


def _row_products(a: Any, b: Any) -> Array:
    return np.einsum("ij,ij->i", a, b) if isinstance(b, np.ndarray) else np.ravel(b.multiply(a).sum(axis=1))


@dataclass(frozen=True, eq=False)
class DenseCovariance:
    matrix: Array

    def by_term(self, equations: int) -> Array:
        """(equations, equations, size): the covariances among each term's own coefficients."""
        return np.einsum("kjlj->klj", self.matrix.reshape((equations, len(self.matrix) // equations) * 2))

    def among(self, positions: Array) -> Array:
        return self.matrix[np.ix_(positions, positions)]

    def times(self, vector: Array) -> Array:
        return np.einsum("ij,j->i", self.matrix, vector)

    def variances(self, weights: Any) -> Array:
        """Of the sums of the coefficients that the rows of `weights`, dense or sparse, stand for."""
        return _row_products(weights @ self.matrix, weights)

    def row_variances(self, matrix: Matrix, centre: Array) -> Array:
        """The same for the rows of [1 | matrix - centre]. Indicators have no centre."""
        return quadratic_forms(matrix, centre, self.matrix)

    def mapped(self, mapping: LinearMap, size: int) -> Self:
        """Of the images of each equation's `size` coefficients."""
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = _map_rows(_map_rows(self.matrix, mapping, size).T, mapping, size)
            matrix = np.add(matrix, matrix.T, order="C")
            matrix /= 2
        return type(self)(matrix)

    def widened(self, is_present: Array) -> "FactoredCovariance":
        """Among more coefficients, of which the others are held fixed."""
        basis = np.zeros((len(is_present), len(self.matrix)))
        basis[is_present] = np.eye(len(self.matrix))
        return FactoredCovariance(basis, self.matrix)

    def sandwich(self, meat: Meat) -> Self:
        """With this as the bread."""
        middle = meat.matrix()
        if not isinstance(middle, np.ndarray) and middle.nnz > SPARSE_SHARE * self.matrix.size:
            middle = middle.toarray()
        return type(self)(self.matrix @ (middle @ self.matrix))

    def export(self) -> dict[str, Any]:
        return {"matrix": self.matrix}


@dataclass(frozen=True, eq=False)
class FactoredCovariance:
    """basis @ core @ basis' + loadings @ middle @ loadings'. The methods are those of `DenseCovariance`.

    The second part is sparse, and concerns only the levels of a large category. So memory and time grow in
    proportion to their number.
    """

    basis: Array
    core: Any  # a matrix, or a number that multiplies the identity
    loadings: Any = None
    middle: Any = None

    def by_term(self, equations: int) -> Array:
        size = len(self.basis) // equations
        left, right = (part.reshape(equations, size, -1) for part in (self._weighted(), self.basis))
        blocks = np.einsum("kjr,ljr->klj", left, right)
        if self.loadings is not None:
            parts = [self.loadings[start : start + size] for start in range(0, len(self.basis), size)]
            blocks += [[_row_products(first @ self.middle, second) for second in parts] for first in parts]
        return blocks

    def _weighted(self, positions: Any = slice(None)) -> Array:
        return np.dot(self.basis[positions], self.core)

    def among(self, positions: Array) -> Array:
        count, hint = len(positions), "std_err and contrast() do without it."
        require_memory(24 * count**2, f"The covariance of {count:,} coefficients", hint)
        matrix = self._weighted(positions) @ self.basis[positions].T
        if self.loadings is not None:
            matrix += (self.loadings[positions] @ self.middle @ self.loadings[positions].T).toarray()
        return (matrix + matrix.T) / 2

    def times(self, vector: Array) -> Array:
        product = self.basis @ np.dot(self.core, vector @ self.basis)
        if self.loadings is None:
            return product
        return product + self.loadings @ (self.middle @ (self.loadings.T @ vector))

    def variances(self, weights: Any) -> Array:
        along = weights @ self.basis
        variances = _row_products(np.dot(along, self.core), along)
        if self.loadings is None:
            return variances
        along = weights @ self.loadings
        return variances + _row_products(along @ self.middle, along)

    def row_variances(self, matrix: Matrix, centre: Array) -> Array:
        ones = np.ones((matrix.shape[0], 1))
        if not isinstance(matrix, Coded):
            return self.variances(np.hstack([ones, dense(matrix) - centre]))
        from scipy.sparse import csr_array, hstack

        return self.variances(hstack([csr_array(ones), centred(matrix, centre).tocsr()], format="csr"))

    def mapped(self, mapping: LinearMap, size: int) -> Self:
        """The map must leave a change in a level of the large category as it is."""
        with np.errstate(over="ignore", invalid="ignore"):
            return replace(self, basis=np.ascontiguousarray(_map_rows(self.basis.T, mapping, size).T))

    def sandwich(self, meat: Meat) -> Self:
        """For an inverse Hessian R R' + D, whose `core` and `loadings` are identities.

        With a meat S, the sandwich is R (R'SR) R' + R (DSR)' + (DSR) R' + D S D.
        """
        from scipy.sparse import csr_array

        scores = self.loadings if meat.scores is None else csr_array(meat.scores)
        weights, identity = csr_array(meat.weights), np.eye(self.basis.shape[1])
        product = scores.T @ (weights @ (scores @ self.basis))
        core = np.block([[self.basis.T @ product, identity], [identity, 0 * identity]])
        basis = np.hstack([self.basis, self.middle @ product])
        if meat.scores is None:
            return type(self)(basis, core, self.loadings, self.middle @ weights @ self.middle)
        return type(self)(basis, core, csr_array(self.middle @ scores.T), weights)

    def export(self) -> dict[str, Any]:
        sparse = {name: _exported(getattr(self, name)) for name in ("loadings", "middle")}
        return {"basis": self.basis, "core": np.dot(np.eye(self.basis.shape[1]), self.core), **sparse}


Covariance = DenseCovariance | FactoredCovariance


def _exported(matrix: Any) -> dict[str, Any] | None:
    if matrix is None:
        return None
    entries = matrix.tocoo()
    return {
        "width": int(matrix.shape[1]),
        "rows": entries.row,
        "columns": entries.col,
        "values": entries.data,
    }


def _restored(state: State, height: int, width: int) -> Any:
    from scipy.sparse import csr_array

    values = state.array("values", (None,), np.float64, finite=False)
    rows, columns = state.indices("rows", values.shape, height), state.indices("columns", values.shape, width)
    return csr_array((values, (rows, columns)), (height, width))


def restore_covariance(state: State, count: int) -> Covariance:
    """Of `count` coefficients."""
    if state.has("matrix"):
        return DenseCovariance(state.array("matrix", (count, count), np.float64, finite=False))
    basis = state.array("basis", (count, None), np.float64, finite=False)
    core = state.array("core", basis.shape[1:] * 2, np.float64, finite=False)
    if not state.has("loadings"):
        return FactoredCovariance(basis, core)
    loadings, middle = state.group("loadings"), state.group("middle")
    width = loadings.integer("width")
    state.require(width <= count + middle.value("values", np.ndarray).size, "has too wide a covariance")
    return FactoredCovariance(basis, core, _restored(loadings, count, width), _restored(middle, width, width))
