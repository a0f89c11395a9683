import numpy as np
import pytest
from scipy.sparse import csr_array

from fastclf._core import matrices
from tests.core.test_coded import CODED, DENSE

KINDS = {"dense": DENSE, "sparse": csr_array(DENSE), "coded": CODED}
HELD_DENSELY = {"dense": [0, 1, 2, 3, 4], "sparse": [], "coded": [0, 3]}

pytestmark = pytest.mark.parametrize("kind", KINDS)


def centre_for(kind):
    return np.isin(np.arange(5), HELD_DENSELY[kind]) * np.arange(1.0, 6)


def test_the_numeric_part_is_read_and_replaced(kind):
    numbers, terms = matrices.numeric_part(KINDS[kind])
    assert terms.tolist() == HELD_DENSELY[kind] and np.array_equal(numbers, DENSE[:, terms])
    expected = DENSE.copy()
    expected[:, terms] *= 2
    assert np.array_equal(matrices.dense(matrices.with_numeric_part(KINDS[kind], 2 * numbers)), expected)


def test_centring_leaves_zeros_unstored(kind):
    centred = matrices.centred(KINDS[kind], np.arange(1.0, 6))
    assert type(centred) is type(KINDS[kind])
    assert np.array_equal(matrices.dense(centred), DENSE - centre_for(kind))


def test_each_stored_float_knows_its_cell(kind):
    values = matrices.stored_floats(KINDS[kind]).ravel()
    assert [DENSE[matrices.cell_of(KINDS[kind], at)] for at in range(len(values))] == values.tolist()


@pytest.mark.parametrize("rows", [2, 3])  # the third has averaged cells
def test_products_are_those_of_the_dense_matrix(kind, rows):
    matrix, X, centre = KINDS[kind][:rows], DENSE[:rows], centre_for(kind)
    rng = np.random.default_rng(0)
    coef, columns, root = rng.normal(size=(5, 2)), rng.normal(size=(rows, 2)), rng.normal(size=(6, 6))
    Z = np.column_stack([np.ones(rows), X - centre])
    assert np.allclose(matrices.centred_product(matrix, centre, coef), (X - centre) @ coef)
    assert np.allclose(matrices.transposed_product(matrix, columns), X.T @ columns)
    assert np.allclose(matrices.quadratic_forms(matrix, centre, root @ root.T), ((Z @ root) ** 2).sum(axis=1))
