"""A design from facts encodes as the scikit-learn steps that the facts were read from."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastclf._core.matrices import dense
from fastclf._core.state import State
from fastclf._data.design.design import Design
from fastclf._data.design.given import GivenCategory, GivenNumber, given_design
from fastclf._data.design.input_faults import GOOD, bad_rows
from fastclf._data.design.options import DesignOptions

KNOWN = ["Bonn"] * 4 + ["Oslo"] * 5 + ["Riga"] * 3 + ["Graz", "Linz"]
UNKNOWN = {"error": "raise", "ignore": "zeros", "infrequent_if_exist": "infrequent"}


def reopened(design):
    return Design.restore(State(pickle.loads(pickle.dumps(design.export()))))


def encoded(design, X):
    return dense(design.rows(X, "the model").read())


def attempt(encode, cell):
    try:
        return encode(np.array([[cell]], object)).tolist()
    except ValueError:
        return None


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("handle_unknown", UNKNOWN)
@pytest.mark.parametrize("n_missing", [0, 1, 6])
def test_a_category_is_encoded_as_by_one_hot_encoder(handle_unknown, n_missing):
    training = np.array(KNOWN + [np.nan] * n_missing, object)[:, None]
    drops = [None, "first", ["Oslo"], *[np.array([np.nan], object)] * (n_missing == 6)]
    for drop, least, fill in itertools.product(drops, [None, 3], [None, "Riga", "Linz", "none"]):
        if fill and isinstance(drop, np.ndarray):
            continue
        encoder = OneHotEncoder(drop=drop, min_frequency=least, handle_unknown=handle_unknown)
        imputers = [SimpleImputer(strategy="constant", fill_value=fill)] * bool(fill)
        steps = make_pipeline(*imputers, encoder.set_params(sparse_output=False)).fit(training)
        levels = encoder.categories_[0].tolist()
        rare = encoder.infrequent_categories_[0] if least else []
        given = GivenCategory(
            levels,
            None if drop is None else encoder.drop_idx_[0],
            list(map(levels.index, rare)),
            fill,
            UNKNOWN[handle_unknown],
        )
        design, (terms,) = given_design([given], None, DesignOptions())
        design = reopened(design)
        assert sorted(terms) == list(range(design.n_terms))
        for cell in [*set(KNOWN), np.nan, "OSLO", "Oslo ", "graz", "", "Rome"]:
            ours = attempt(lambda X: encoded(design, X)[:, terms], cell)  # noqa: B023
            assert ours == attempt(steps.transform, cell)


def test_each_number_has_its_own_fill_and_scale():
    columns = [GivenNumber(5, 1, 2), None, GivenNumber(), GivenCategory([1.0, 2.0], dropped=0)]
    design, terms = given_design(columns, ["a", "id", "b", "g"], DesignOptions())
    design = reopened(design)
    assert [list(part) for part in terms] == [[0], [], [1], [2]]
    X = pd.DataFrame({"g": ["2", "1.0", "1"], "b": [1, 2, None], "a": [None, 3, 3]})
    assert dense(design.scaling.apply(design.rows(X[:2], "it").read())).tolist() == [[2, 1, 1], [1, 2, 0]]
    assert (bad_rows(design, X, "it").codes != GOOD).tolist() == [False, False, True]
    with pytest.raises(ValueError, match=r"missing value.*column 'b', row 2"):
        encoded(design, X)


def test_an_array_may_hold_categories_where_columns_have_no_names():
    design, _ = given_design([None, GivenCategory([3, 7]), GivenNumber()], None, DesignOptions())
    assert encoded(design, np.array([[9, 7, 0.5], [9, 3, 1]])).tolist() == [[0, 1, 0.5], [1, 0, 1]]
    with pytest.raises(ValueError, match=r"unknown category 4\.0 in column 1, row 0"):
        encoded(design, np.array([[9, 4, 0.5]]))
