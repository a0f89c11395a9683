"""Gram matrices and Hessians of a design with categories, without the zeros of its largest category.

No row has two levels of one category, so that category's part of the matrix is block diagonal:

    | blocks   border |     the *inner* terms, which are its levels: one block (outputs, outputs) for each
    | border'  corner |     the *outer* terms, which are all the others

Eliminating the blocks leaves a Schur complement of the corner's size. So a solve takes time and memory in
proportion to the number of levels, and not to its cube and square.

Vectors and masks are flat, in the order of an array (outputs, terms).
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastclf._core.memory import require_memory
from fastclf.kernels._linear.factors import cholesky
from fastclf.kernels._linear.passes.cross_products import cross_products
from fastclf.kernels._runtime.compile import Array

from .cholesky import DAMPINGS, SINGULAR_PIVOT, factor, invert

ROOT_ELEMENTS = 1 << 20  # of a product of some rows with the root of the inverse: 8 MB


@dataclass(frozen=True, eq=False)
class Bordered:
    inner: Array  # (levels, outputs): positions in a vector
    outer: Array  # (others,)
    blocks: Array  # (levels, outputs, outputs)
    border: Array  # (levels, outputs, others)
    corner: Array  # (others, others)

    @classmethod
    def of_classes(cls, grams: list[Self], pairs: Array, classes: int) -> Self:
        """A softmax's Hessian: block (k, l) is minus that pair's matrix, and each row of blocks sums to 0."""

        def assemble(parts: list[Array]) -> Array:
            full, (first, second) = np.zeros((classes, classes, *parts[0].shape)), pairs.T
            full[first, second] = full[second, first] = np.negative(parts)
            full[range(classes), range(classes)] = -full.sum(axis=1)
            return full

        inner, outer, starts = grams[0].inner, grams[0].outer, len(grams[0]) * np.arange(classes)
        others = classes * len(outer)
        blocks = assemble([gram.blocks[:, 0, 0] for gram in grams]).transpose(2, 0, 1)
        border = assemble([gram.border[:, 0] for gram in grams]).transpose(2, 0, 1, 3)
        corner = assemble([gram.corner for gram in grams]).transpose(0, 2, 1, 3)
        border, corner = border.reshape(len(inner), classes, others), corner.reshape(others, others)
        return cls(inner + starts, np.add.outer(starts, outer).ravel(), blocks, border, corner)

    def __len__(self) -> int:
        return self.inner.size + self.outer.size

    def __add__(self, other: Self) -> Self:
        blocks, border = self.blocks + other.blocks, self.border + other.border
        return replace(self, blocks=blocks, border=border, corner=self.corner + other.corner)

    def __truediv__(self, divisor: float) -> Self:
        blocks, border, corner = (part / divisor for part in (self.blocks, self.border, self.corner))
        return replace(self, blocks=blocks, border=border, corner=corner)

    def plus_ridge(self, between: Array, ridge: Array) -> Self:
        """Plus the Kronecker product of `between` (outputs, outputs) and the diagonal `ridge` (terms,)."""
        blocks = self.blocks + np.multiply.outer(ridge[self.inner[:, 0]], between)
        outer = self.outer[: len(self.outer) // len(between)]
        return replace(self, blocks=blocks, corner=self.corner + np.kron(between, np.diag(ridge[outer])))

    def diagonal(self) -> Array:
        return self._joined(self.blocks.diagonal(axis1=1, axis2=2), self.corner.diagonal())

    def rows(self, positions: Array) -> Array:
        """Of outer terms."""
        where = np.argsort(self.outer)[np.searchsorted(np.sort(self.outer), positions)]
        return self._joined(self.border[..., where].transpose(2, 0, 1), self.corner[where])

    def _joined(self, inner: Array, outer: Array) -> Array:
        vectors = np.empty((*outer.shape[:-1], len(self)))
        vectors[..., self.inner], vectors[..., self.outer] = inner, outer
        return vectors

    def toarray(self) -> Array:
        full, inner = np.zeros((len(self), len(self))), self.inner[..., None]
        full[inner, inner.swapaxes(1, 2)] = self.blocks
        full[inner, self.outer] = full[self.outer, inner] = self.border
        full[self.outer[:, None], self.outer] = self.corner
        return full

    def tocsr(self) -> Any:
        inner, outer = self.inner[..., None], self.outer
        parts = (self.blocks, inner, inner.swapaxes(1, 2)), (self.corner, outer[:, None], outer)
        return _sparse(len(self), *parts, (self.border, inner, outer), (self.border, outer, inner))

    def null_space(self, free: Array, tolerance: float) -> Array:
        """Rows that span the vectors v, zero where not `free`, with v'Av <= tolerance * v' diag(A) v.

        A term whose diagonal entry is zero has a row to itself, and is zero in the others.
        """
        from scipy.linalg import eigh

        diagonal = self.diagonal()
        empty, used = np.flatnonzero(free & (diagonal == 0)), free & (diagonal != 0)
        reduced = _Reduced(self, used, tolerance)
        levels, axes = np.nonzero(reduced.is_flat)
        count, hint = len(empty) + len(levels), "Pool rare levels with min_level_count, or use a penalty."
        require_memory(48 * count * len(self), f"Examining {count:,} separated levels", hint)
        own = np.zeros((count, len(self)))
        own[range(len(empty)), empty] = 1
        own[np.arange(len(empty), len(own))[:, None], self.inner[levels]] = reduced.axes[levels, axes]
        if not len(reduced.outer):
            return own
        # Each outer term with the change in the inner ones that best cancels it, at a length of 1.
        lifted = reduced.lift(np.eye(len(reduced.outer)))
        lengths = cross_products(np.ascontiguousarray((lifted * np.sqrt(diagonal)).T))
        scale = 1 / np.sqrt(lengths.diagonal())
        values, vectors = eigh(*(part * np.outer(scale, scale) for part in (reduced.schur, lengths)))
        return np.concatenate([own, (vectors[:, values <= tolerance].T * scale) @ lifted])


def plus_diagonal(gram: Array | Bordered, values: Array) -> Any:
    """Of the same kind as `gram`."""
    if isinstance(gram, np.ndarray):
        return gram + np.diag(values)
    blocks = gram.blocks + values[gram.inner, None] * np.eye(gram.inner.shape[1])
    return replace(gram, blocks=blocks, corner=gram.corner + np.diag(values[gram.outer]))


def _sparse(size: int, *parts: tuple[Array, Array, Array]) -> Any:
    """A square CSR array. Each part is some values, and their rows and columns, which broadcast to them."""
    from scipy.sparse import csr_array

    entries = zip(*(map(np.ravel, np.broadcast_arrays(*part)) for part in parts), strict=True)
    values, rows, columns = map(np.concatenate, entries)
    return csr_array((values, (rows, columns)), (size, size))


class _Reduced:
    """The `free` part of a matrix, with its blocks eliminated. They are not inverted where they are flat."""

    def __init__(self, matrix: Bordered, free: Array, tolerance: float) -> None:
        self.matrix, is_free, kept = matrix, free[matrix.inner], np.flatnonzero(free[matrix.outer])
        self.outer, outputs = matrix.outer[kept], is_free.shape[1]
        diagonal = matrix.blocks.diagonal(axis1=1, axis2=2)
        scale = is_free / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        unit = matrix.blocks * scale[:, :, None] * scale[:, None] + ~is_free[:, None] * np.eye(outputs)
        values, vectors = (unit[:, 0], np.ones(unit.shape)) if outputs == 1 else _eigh(unit)
        self.is_flat = ~(values > tolerance)
        self.axes = vectors.swapaxes(1, 2) * scale[:, None]  # (levels, axes, outputs)
        # For each level, root' root is the inverse of its block.
        self.roots = self.axes / np.sqrt(np.where(self.is_flat, np.inf, values))[..., None]
        self.least_value = float(values.min(initial=1))
        self.log_determinant = float(np.log(values[~self.is_flat]).sum() - 2 * np.log(scale[is_free]).sum())
        whitened = np.einsum("lak,lko->lao", self.roots, matrix.border.take(kept, axis=2), order="C")
        self.whitened = whitened.reshape(is_free.size, len(kept))
        self.schur = matrix.corner[kept[:, None], kept] - cross_products(self.whitened)

    def lift(self, outer: Array, whitened_sides: Array | float = 0.0) -> Array:
        """Whole solutions, from their outer parts (count, outer) and the inner parts of their sides."""
        product = np.einsum("io,co->ci", self.whitened, outer) if len(outer) == 1 else outer @ self.whitened.T
        left = (whitened_sides - product).reshape(len(outer), *self.matrix.inner.shape)
        vectors = np.zeros((len(outer), len(self.matrix)))
        vectors[:, self.matrix.inner] = np.einsum("lak,cla->clk", self.roots, left)
        vectors[:, self.outer] = outer
        return vectors


def _eigh(blocks: Array) -> tuple[Array, Array]:
    """A block that overflowed counts as zero."""
    return np.linalg.eigh(np.where(np.isfinite(blocks).all(axis=(1, 2), keepdims=True), blocks, 0))


class BorderedFactor:
    """Solves with the `free` rows and columns of a matrix. The other entries of every result are zero."""

    def __init__(self, matrix: Bordered, free: Array) -> None:
        self._reduced = reduced = _Reduced(matrix, free, SINGULAR_PIVOT)
        self._lower = factor(reduced.schur)
        pivots, diagonal = self._lower.diagonal() ** 2, matrix.diagonal()[reduced.outer]
        # The least 1 - R² of any term, given those that were eliminated before it.
        self.unexplained = min(reduced.least_value, (pivots / np.maximum(diagonal, 1e-300)).min(initial=1))
        self.is_singular = not self.unexplained > SINGULAR_PIVOT

    @classmethod
    def damped(cls, matrix: Bordered, free: Array) -> tuple[Self, bool]:
        """With a little added to the diagonal if the matrix is singular; and whether it is."""
        factored = cls(matrix, free)
        if not factored.is_singular:
            return factored, False
        diagonal = matrix.diagonal()
        diagonal += 1e-20 * diagonal.max() + 1e-100
        for damping in DAMPINGS:
            factored = cls(plus_diagonal(matrix, damping * diagonal), free)
            if not factored.is_singular:
                break
        return factored, True

    @property
    def log_determinant(self) -> float:
        return self._reduced.log_determinant + 2 * float(np.log(self._lower.diagonal()).sum())

    def solve(self, sides: Array) -> Array:
        """For each row of `sides`."""
        reduced = self._reduced
        inner = np.einsum("lak,clk->cla", reduced.roots, sides[:, reduced.matrix.inner])
        inner = inner.reshape(len(sides), len(reduced.whitened))
        outer = np.subtract(
            sides[:, reduced.outer], np.einsum("ci,io->co", inner, reduced.whitened), order="C"
        )
        cholesky.solve(self._lower, outer)
        return reduced.lift(outer, inner)

    def _block_inverses(self) -> Array:
        return np.einsum("lak,laj->lkj", self._reduced.roots, self._reduced.roots)

    def _outer_root(self) -> Array:
        """R for which the inverse is R'R plus the inverses of the blocks."""
        return self._reduced.lift(self._lower.T @ invert(self._lower))

    def inverse(self) -> Array:
        root, inner = self._outer_root(), self._reduced.matrix.inner[..., None]
        inverse = root.T @ root
        inverse[inner, inner.swapaxes(1, 2)] += self._block_inverses()
        return inverse

    def sparse_inverse(self) -> tuple[Array, Any]:
        """R (terms, others) and a block diagonal CSR array D, for which the inverse is R R' + D."""
        matrix, inner = self._reduced.matrix, self._reduced.matrix.inner[..., None]
        blocks = _sparse(len(matrix), (self._block_inverses(), inner, inner.swapaxes(1, 2)))
        return np.ascontiguousarray(self._outer_root().T), blocks

    def inverse_parts(self) -> tuple[Array, Array]:
        """For one output: `root` (terms, others) and `diagonal`, as `leverages` takes them."""
        diagonal = np.zeros(len(self._reduced.matrix))
        diagonal[self._reduced.matrix.inner[:, 0]] = self._block_inverses()[:, 0, 0]
        return np.ascontiguousarray(self._outer_root().T), diagonal


def leverages(root: Array, diagonal: Array, Z: Any) -> Array:
    """z' (root root' + diagonal) z for each row of Z, whose entries are 0 or 1 where `diagonal` is not 0."""
    forms, height = Z @ diagonal, max(1, ROOT_ELEMENTS // max(1, root.shape[1]))
    for top in range(0, len(forms), height):
        whitened = Z[top : top + height] @ root
        forms[top : top + height] += np.einsum("ij,ij->i", whitened, whitened)
    return forms
