import numpy as np

from fastclf._core.coded import AVERAGED, NO_INDICATOR, Coded, TermLayout
from fastclf._core.matrices import concatenate

LAYOUT = TermLayout(np.array([0, 3]), np.array([1, 4]), np.array([2, 1]), np.array([0, 0.2, 0.3, 0, 0.6]))
CODES = np.array([[0, NO_INDICATOR], [1, 0], [AVERAGED, AVERAGED]], np.int32)
CODED = Coded(np.array([[5.0, 0], [6, 7], [8, 9]]), CODES, LAYOUT)
DENSE = np.array([[5, 1, 0, 0, 0], [6, 0, 1, 7, 1], [8, 0.2, 0.3, 9, 0.6]])


def test_codes_stand_for_indicators():
    assert np.array_equal(CODED.toarray(), DENSE)
    assert np.array_equal(CODED.tocsr().toarray(), DENSE)
    assert CODED.tocsr().has_canonical_format
    assert np.array_equal(CODED[::2].toarray(), DENSE[::2])


def test_products_are_those_of_the_dense_matrix():
    coef = np.arange(10.0).reshape(5, 2)
    assert np.allclose(CODED @ coef, DENSE @ coef)
    assert np.allclose(CODED @ coef[:, 0], DENSE @ coef[:, 0])


def test_terms_can_be_chosen_and_rows_joined():
    rows = concatenate([CODED[:1], CODED[1:2]])
    for terms in ([], [0, 2], [1, 3, 4], [4], [0, 1, 2, 3, 4]):
        assert np.array_equal(rows.with_terms(np.array(terms, int)).toarray(), DENSE[:2, terms])


def test_categories_can_become_numbers():
    assert np.array_equal(CODED[:2].with_numeric(np.array([True, True])), DENSE[:2])
    for chosen in ([True, False], [False, True]):
        mixed = CODED[:2].with_numeric(np.array(chosen))
        assert mixed.codes.shape == (2, 1) and np.array_equal(mixed.toarray(), DENSE[:2])
