import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastclf._core.targets import as_labels, as_numbers, as_weights, encode_labels

CONTAINERS = [list, tuple, np.array, pd.Series, pd.array, pd.Categorical, pl.Series, pa.array]
LABELS = [
    [2, 1, 2],
    [-7, 2**40, 0],
    [True, False, True],
    [3.0, -1.0, 3.0],
    ["b", "a", "ab"],
    [2**60 + 1, 2**60, 0],
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("y", LABELS)
def test_labels_keep_their_values_and_types(container, y):
    classes, codes = encode_labels(as_labels(container(y), 3))
    assert classes.tolist() == sorted(set(y))
    assert [(label, type(label)) for label in classes[codes].tolist()] == [
        (label, type(label)) for label in y
    ]


@given(
    st.lists(st.integers(-128, 127), min_size=1),
    st.sampled_from(["i1", ">i2", "i8", "f2", ">f8", "u1", "u8"]),
)
def test_counting_labels_equals_sorting_them(values, dtype):
    y = np.array(values).astype(dtype)
    for ours, expected in zip(encode_labels(y), np.unique(y, return_inverse=True), strict=True):
        assert np.array_equal(ours, expected)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("present", [1, 1.0, True, "a"])
def test_a_missing_label_names_its_row(container, present):
    with pytest.raises(ValueError, match=r"missing label.* row 1"):
        as_labels(container([present, None, present]), 3)


def test_an_arrow_dictionary_with_a_missing_label():
    with pytest.raises(ValueError, match=r"missing label.* row 1"):
        as_labels(pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()]), 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is None"),
        ([0, 1], "X has 3 rows and y has 2"),
        (np.zeros((3, 2)), "1d array"),
        (["a", 1, "b"], "both text and other labels"),
        (["a", np.nan, "b"], "missing label"),
        ([0, 0.5, 1], "continuous"),
        ([0, np.inf, 1], "infinity"),
        (sparse.csr_array(np.ones((3, 1))), "sparse"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encode_labels(as_labels(y, 3))


def test_a_column_of_labels_is_flattened_with_a_warning():
    with pytest.warns(UserWarning, match="column-vector"):
        assert as_labels(pd.DataFrame({"y": [1, 2]}), 2).tolist() == [1, 2]


@pytest.mark.parametrize("container", CONTAINERS)
def test_numeric_targets(container):
    assert as_numbers(container([1.5, 2.0]), 2).tolist() == [1.5, 2]
    with pytest.raises(ValueError, match=r"y contains NaN.* row 1"):
        as_numbers(container([1.5, None]), 2)
    with pytest.raises(ValueError, match=r"y contains a string.* row 0"):
        as_numbers(container(["1", "2"]), 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_several_outputs_from_a_frame(frame):
    assert as_numbers(frame({"a": [1, 2], "b": [0.5, 1.5]}), 2, several=True).tolist() == [[1, 0.5], [2, 1.5]]


def test_one_weight_serves_every_row():
    assert as_weights(2, 3).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1], "negative weight in row 1"), ([0, 0], "is zero"), ([1, np.nan], "NaN"), ([1], "inconsistent")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        as_weights(weights, 2)
