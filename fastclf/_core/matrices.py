"""One interface to a design matrix, whether it is dense, sparse or `Coded`.

All three have `shape`, `matrix[rows]` and `matrix @ coef`, and these functions give the rest. A test of a
matrix's kind belongs here, unless it chooses between algorithms.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .coded import AVERAGED, Coded

Matrix = Any  # a C-ordered float32 or float64 array, a canonical CSR array of float64, or a `Coded`


def dense(matrix: Matrix) -> Array:
    """An array as it is; a sparse or coded matrix with all its zeros."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def dense_if_sparse(matrix: Matrix) -> Matrix:
    """Such that `numeric_part` holds every numeric term."""
    return matrix if isinstance(matrix, Coded) else dense(matrix)


def numeric_part(matrix: Matrix) -> tuple[Array, Array]:
    """The columns that are held densely, and their positions among the terms. A sparse matrix has none."""
    if isinstance(matrix, np.ndarray):
        return matrix, np.arange(matrix.shape[1])
    if isinstance(matrix, Coded):
        return matrix.numbers, matrix.layout.numeric
    return np.empty((matrix.shape[0], 0)), np.arange(0)


def with_numeric_part(matrix: Matrix, numbers: Array) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return numbers
    return replace(matrix, numbers=numbers) if isinstance(matrix, Coded) else matrix


def centred(matrix: Matrix, centre: Array) -> Matrix:
    """Only the numeric part moves, so that zeros still take no memory."""
    numbers, terms = numeric_part(matrix)
    return with_numeric_part(matrix, numbers - centre[terms])


def working_width(matrix: Matrix) -> int:
    """The entries in a row of a working copy, which keeps one for each category and all of a sparse row."""
    return matrix.numbers.shape[1] + matrix.codes.shape[1] if isinstance(matrix, Coded) else matrix.shape[1]


def concatenate(parts: Sequence[Matrix]) -> Matrix:
    """The rows of dense matrices, or of coded ones with one layout."""
    if not isinstance(parts[0], Coded):
        return np.concatenate(parts)
    numbers, codes = zip(*((part.numbers, part.codes) for part in parts), strict=True)
    return Coded(np.concatenate(numbers), np.concatenate(codes), parts[0].layout)


def stored_floats(matrix: Matrix) -> Array:
    if isinstance(matrix, np.ndarray):
        return matrix
    return matrix.numbers if isinstance(matrix, Coded) else matrix.data


def cell_of(matrix: Matrix, at: int) -> tuple[int, ...]:
    """The row and term of `stored_floats(matrix).flat[at]`. A vector has only the row."""
    if isinstance(matrix, np.ndarray):
        return tuple(map(int, np.unravel_index(at, matrix.shape)))
    if isinstance(matrix, Coded):
        row, column = divmod(at, matrix.numbers.shape[1])
        return row, int(matrix.layout.numeric[column])
    return int(np.searchsorted(matrix.indptr, at, side="right")) - 1, int(matrix.indices[at])


def centred_product(matrix: Matrix, centre: Array, coef: Array) -> Array:
    """(matrix - centre) @ coef. A sparse matrix has no centre."""
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,jk->ik", matrix - centre, coef)  # BLAS's threads would spin beside our kernels
    return centred(matrix, centre) @ coef


def transposed_product(matrix: Matrix, columns: Array) -> Array:
    """`matrix.T @ columns`, for a matrix of any kind."""
    if isinstance(matrix, np.ndarray) and columns.shape[1] == 1:
        # BLAS gains little on one column, and its threads would go on spinning while our next kernel runs.
        return np.einsum("ij,j->i", matrix.T, columns[:, 0])[:, None]
    if not isinstance(matrix, Coded):
        return matrix.T @ columns
    product = np.empty((matrix.shape[1], columns.shape[1]))
    product[matrix.layout.numeric] = matrix.numbers.T @ columns
    for codes, terms in matrix.categories():
        slots, count = codes - AVERAGED, terms.stop - terms.start - AVERAGED
        sums = np.column_stack([np.bincount(slots, column, count) for column in columns.T])
        product[terms] = sums[-AVERAGED:] + np.outer(matrix.layout.shares[terms], sums[0])
    return product


def quadratic_forms(matrix: Matrix, centre: Array, form: Array) -> Array:
    """z' form z for each row z of [1 | matrix - centre]. Only a column that is held densely has a centre."""
    if isinstance(matrix, np.ndarray):
        Z = np.column_stack([np.ones(len(matrix)), matrix - centre])
        return np.einsum("ij,ij->i", Z @ form, Z)
    if not isinstance(matrix, Coded) or (matrix.codes == AVERAGED).any():
        return quadratic_forms(matrix.toarray(), centre, form)
    numeric = np.append(0, 1 + matrix.layout.numeric)
    Z = np.column_stack([np.ones(len(matrix)), matrix.numbers - centre[matrix.layout.numeric]])
    forms = np.einsum("ij,ij->i", Z @ form[np.ix_(numeric, numeric)], Z)
    is_set = matrix.codes >= 0
    terms = (1 + matrix.layout.starts + matrix.codes) * is_set
    for c in range(terms.shape[1]):
        with_numbers = np.einsum("ij,ij->i", form[terms[:, c, None], numeric], Z)
        with_levels = (form[terms[:, c, None], terms] * is_set).sum(axis=1)
        forms += is_set[:, c] * (2 * with_numbers + with_levels)
    return forms
