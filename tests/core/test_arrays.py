from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from tests.designs import learn

VALUES = np.arange(12.0).reshape(4, 3) % 5


def read(X):
    return learn(X)[1].read()


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "list": np.ndarray.tolist,
    "tuples": lambda a: tuple(map(tuple, a)),
    "list of rows": list,
    "Fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "other byte order": lambda a: a.astype(a.dtype.newbyteorder()),
    "nothing masked": np.ma.masked_invalid,
    "objects": lambda a: a.astype(object),
    "matrix": lambda a: a.view(np.matrix),
    "buffer": memoryview,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [bool, "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_any_array_like_is_read_exactly_and_ready_for_kernels(layout, dtype):
    X = VALUES.astype(dtype)
    matrix = read(LAYOUTS[layout](X))
    assert type(matrix) is np.ndarray
    assert matrix.dtype in (np.float32, np.float64)
    assert matrix.flags.c_contiguous and matrix.flags.aligned
    assert np.array_equal(matrix, X)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_the_extremes_of_an_integer_type_survive(dtype):
    limits = [[np.iinfo(dtype).min, np.iinfo(dtype).max]]
    assert read(np.array(limits, dtype)).tolist() == limits


def test_other_real_numbers():
    assert read([[Decimal("1.5"), Fraction(1, 4), True, 2**60]]).tolist() == [[1.5, 0.25, 1, 2.0**60]]
    assert read(np.array([[1.5]], np.longdouble)).tolist() == [[1.5]]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_in_memory_or_mapped_are_not_copied(dtype, tmp_path):
    np.save(tmp_path / "X.npy", VALUES.astype(dtype))
    for X in (VALUES.astype(dtype), np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert np.shares_memory(read(X), X)


def test_other_input_is_converted_in_blocks_and_errors_name_the_row_of_the_whole(monkeypatch):
    monkeypatch.setattr("fastclf._data.design.rows.BLOCK_ELEMENTS", 6)
    X = np.asfortranarray(VALUES)
    X[3, 1] = np.nan
    rows = learn(X)[1]
    assert list(rows.spans()) == [(0, 2), (2, 4)]
    assert np.array_equal(rows.read(0, 2), VALUES[:2])
    with pytest.raises(ValueError, match="column 1, row 3"):
        rows.read(2, 4)


@pytest.mark.parametrize(
    "kind", ["csr_matrix", "csr_array", "csc_array", "coo_array", "lil_array", "bsr_array"]
)
@pytest.mark.parametrize("dtype", [bool, "i8", "f4"])
def test_sparse_input_stays_sparse(kind, dtype):
    matrix = read(getattr(sparse, kind)(VALUES.astype(dtype)))
    assert (matrix.format, matrix.dtype) == ("csr", np.float64)
    assert np.array_equal(matrix.toarray(), VALUES.astype(dtype))


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    matrix = read(X)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 2], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_index_out_of_range_never_reaches_a_kernel(kind):
    X = kind(VALUES)
    X.indices[0] = 99
    with pytest.raises(ValueError, match=r"ind(ices|ex values) must be <"):
        read(X)


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, np.ndarray.tolist, sparse.csc_array])
@pytest.mark.parametrize(
    ("value", "found", "hint"),
    [
        (np.nan, "NaN", "Fill or drop"),
        (-np.inf, "infinity", "Replace or drop"),
        (1e200, "too large to square", "Rescale"),
        (2**60 + 1, "float64 cannot hold", "Subtract an offset"),
        (2**63 - 1, "float64 cannot hold", "Subtract an offset"),
    ],
)
def test_a_bad_cell_is_named_with_its_hint(container, value, found, hint):
    X = VALUES.astype(type(value))
    X[2, 1] = value
    with pytest.raises(ValueError, match=f"{found}.* column 1, row 2. {hint}"):
        read(container(X))


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("1.5", "a string"),
        (b"x", "a string"),
        (None, "NaN"),
        (2**60 + 1, "cannot hold"),
        (10**400, "cannot hold"),
        (np.int64(2**60 + 1), "cannot hold"),
        ({}, "a dict"),
    ],
)
def test_a_bad_cell_among_the_floats_of_a_list_is_named(value, found):
    with pytest.raises((ValueError, TypeError), match=f"{found}.* column 0, row 1"):
        read([[0.5, 1.5], [value, 2.5]])


def test_a_masked_cell_is_missing():
    with pytest.raises(ValueError, match="masked value in column 1, row 1"):
        read(np.ma.masked_equal(VALUES, 4))


def test_a_bad_cell_is_found_far_into_a_large_array():
    X = np.zeros((400_000, 3), np.float32)
    X[399_998, 2] = np.inf
    with pytest.raises(ValueError, match="column 2, row 399998"):
        read(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1, 2, 3], "Reshape your data"),
        (np.zeros((2, 2, 2)), "2D array"),
        (None, "2D array"),
        ("data.csv", "2D array"),
        ({1.0, 2.0}, "2D array"),
        ([[1, 2], [3]], "rectangular"),
        (np.zeros((0, 3)), "0 sample"),
        (np.zeros((3, 0)), "0 feature"),
        (sparse.coo_array([1.0, 2]), "2D array"),
        ([[1j]], "Complex"),
        (np.zeros((1, 1), "datetime64[s]"), "not numbers"),
        (np.zeros((1, 1), "f8,f8"), "not numbers"),
    ],
)
def test_input_of_the_wrong_shape_or_kind_is_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(X)


def test_later_input_must_be_as_wide_and_may_be_empty():
    fitted = learn(VALUES)[0]
    assert fitted.rows(VALUES[:0], "Model").read().shape == (0, 3)
    with pytest.raises(ValueError, match="2 features, but Model is expecting 3"):
        fitted.rows(VALUES[:, :2], "Model")
