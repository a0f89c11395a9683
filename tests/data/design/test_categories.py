"""What a model makes of the levels of a category, and what it keeps of them."""

import pickle

import numpy as np
import pandas as pd
import pytest

from fastclf import LinearRegression

EMAILS = [f"person{i}@example.org" for i in range(300)]


def fitted(cells, y, **options):
    return LinearRegression(**options).fit(pd.DataFrame({"g": cells}), y)


@pytest.mark.parametrize("cells", [[1, 2, 10], [1.0, 2.0, 10.0], ["1", "2", "10"], ["1.0", "2.0", "10.0"]])
def test_codes_are_known_as_numbers_and_as_text(cells):
    model = fitted(pd.Categorical(cells), [5, 6, 7], unknown="average")
    for later in ([10, 1], [10.0, 1.0], ["10", "1.0"]):
        np.testing.assert_allclose(model.predict(pd.DataFrame({"g": later})), [7, 5])
        np.testing.assert_allclose(model.predict({"g": later[0]}), [7])


def test_spellings_are_counted_together_before_pooling():
    cells = pd.Categorical(["1", "1.0", "007", "007", "7", "7.0", "x"])
    model = fitted(cells, np.arange(7), min_level_count=2)
    assert model.categories_ == {"g": ["007", "1", "7", "other"]}
    np.testing.assert_allclose(model.predict({"g": [1, "007", 7, "X"]}), [0.5, 2.5, 4.5, 6])


def test_blank_text_is_missing_unless_it_was_a_level():
    assert fitted(["a", "b", None], [1, 2, 6], missing="impute").predict({"g": " "}) == pytest.approx(6)
    assert fitted(["a", "", None], [1, 2, 6], missing="impute").predict({"g": " "}) == pytest.approx(2)
    with pytest.raises(ValueError, match="missing value in column 'g'"):
        fitted(["a", "b"], [1, 2], unknown="average").predict({"g": ""})


@pytest.mark.parametrize("unknown", ["raise", "average"])
def test_a_pooled_level_stays_pooled_though_it_resembles_a_kept_one(unknown):
    model = fitted(["Oslo", "Oslo", "oslo", ""], [1, 1, 4, 6], min_level_count=2, unknown=unknown)
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(model.predict({"g": ["Oslo", "oslo", ""]}), [1, 5, 5])
