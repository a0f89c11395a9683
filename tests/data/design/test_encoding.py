import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastclf._core.state import State
from fastclf._data.design.design import Design
from tests.designs import LINEAR, learn, spelled_out

LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas nullable": np.errstate(invalid="ignore")(lambda columns: pd.DataFrame(columns).convert_dtypes()),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas reindexed": lambda columns: pd.DataFrame(columns).rename(index=lambda i: 10 - i // 2),
    "Polars": pl.DataFrame,
    "Arrow": pa.table,
    "Arrow in chunks": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(2)),
    "Arrow batch": pa.record_batch,
}
COLUMNS = {
    "size": [0.5, 1.5, 2.5],
    "colour": ["red", "blue", "green"],
    "ok": [True, False, True],
    "n": [7, 8, 9],
}
ENCODED = [[0.5, 0, 0, 1, 1, 7], [1.5, 1, 0, 0, 0, 8], [2.5, 0, 1, 0, 1, 9]]


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def read(X):
    return spelled_out(learn(X)[1].read())


def read_later(X):
    return spelled_out(learn(pd.DataFrame(COLUMNS))[0].rows(X, "Model").read())


def test_indicators_take_their_columns_place_with_sorted_levels(frame):
    design, rows = learn(frame(COLUMNS))
    assert design.terms == ["size", "colour[blue]", "colour[green]", "colour[red]", "ok", "n"]
    assert design.encoding.is_indicator.tolist() == [False, True, True, True, False, False]
    assert spelled_out(rows.read()).tolist() == ENCODED
    assert spelled_out(rows.read(1, 3)).tolist() == ENCODED[1:]


def test_linear_models_drop_the_first_level(frame):
    design, rows = learn(frame(COLUMNS), **LINEAR)
    assert design.terms == ["size", "colour[green]", "colour[red]", "ok", "n"]
    assert np.array_equal(spelled_out(rows.read()), np.delete(ENCODED, 1, axis=1))


ORDER, CELLS = ["low", "unused", "mid", "high"], ["high", "low", "mid"]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": pd.Categorical(CELLS, ORDER)}),
        pl.DataFrame({"c": pl.Series(CELLS, dtype=pl.Enum(ORDER))}),
        pa.table({"c": pa.DictionaryArray.from_arrays([3, 0, 2], ORDER)}),
        pa.table({"c": pa.DictionaryArray.from_arrays([3, 0, 2], ORDER)}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
    ],
)
def test_levels_follow_a_categoricals_order(X):
    design, rows = learn(X)
    assert design.terms == ["c[low]", "c[mid]", "c[high]"]
    assert spelled_out(rows.read()).tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    "cells", [pd.Categorical([30, 10, 30]), pd.Categorical(["3", "1", "3"]), pd.cut([9, 1, 8], [0, 5, 10])]
)
def test_codes_and_intervals_are_categories_when_typed_so_and_survive_saving(cells):
    X = pd.DataFrame({"c": cells})
    restored = Design.restore(State(learn(X)[0].export()))
    assert spelled_out(restored.rows(X, "Model").read()).tolist() == [[0, 1], [1, 0], [0, 1]]


def test_later_columns_are_matched_by_name_and_extra_ones_ignored(frame):
    extra = {"when": [datetime.date(2020, 1, 1)] * 3, "gaps": [None, "a", None]}
    assert read_later(frame(extra | dict(reversed(COLUMNS.items())))).tolist() == ENCODED


def test_later_rows_need_not_hold_every_level(frame):
    assert read_later(frame({name: cells[2:] for name, cells in COLUMNS.items()})).tolist() == ENCODED[2:]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(COLUMNS).astype({"colour": pd.CategoricalDtype(["red", "pink", "green", "blue"])}),
        pl.DataFrame(COLUMNS).cast({"colour": pl.Categorical}),
        pa.table(COLUMNS | {"colour": pa.array(COLUMNS["colour"]).dictionary_encode()}),
    ],
)
def test_later_categories_are_matched_by_value_not_by_code(X):
    assert read_later(X).tolist() == ENCODED
    assert read_later(X[:0]).shape == (0, 6)


def test_a_missing_column_is_named(frame):
    with pytest.raises(ValueError, match=r"lacks the column\(s\) 'colour', 'ok'"):
        read_later(frame({"n": [1], "size": [1.0]}))


def test_without_names_columns_go_by_position(frame):
    named, plain = frame({"a": [1.0], "b": [2.0]}), np.array([[1.0, 2.0]])
    for fitted, later in [(named, plain), (plain, named), (named, pd.DataFrame(plain))]:
        assert spelled_out(learn(fitted)[0].rows(later, "Model").read()).tolist() == [[1, 2]]
    with pytest.raises(TypeError, match="must be a frame too"):
        read_later(np.zeros((1, 4)))


@pytest.mark.parametrize("labels", [["a", 0], [2019, 2020], [1, 0], [("a", "x"), ("a", "y")]])
def test_labels_that_are_not_text_are_names_too(labels):
    X = pd.DataFrame([[1.0, 2.0]], columns=pd.Index(labels))
    design = learn(X)[0]
    assert design.terms == list(map(str, labels))
    assert spelled_out(design.rows(X.iloc[:, ::-1], "Model").read()).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="lacks the column"):
        design.rows(X.set_axis([7, 8], axis=1), "Model")


def test_labels_that_differ_only_in_type_are_refused():
    with pytest.raises(ValueError, match="the same as text"):
        read(pd.DataFrame([[1.0, 2.0]], columns=[1, "1"]))


def test_sparse_pandas_columns_are_numbers():
    X = pd.get_dummies(pd.DataFrame({"n": [3, 4], "c": ["a", "b"]}), sparse=True)
    assert read(X).tolist() == [[3, 1, 0], [4, 0, 1]]


@pytest.mark.parametrize("reader", [read, read_later])
@pytest.mark.parametrize("column", COLUMNS)
def test_a_missing_cell_names_its_column_and_row(frame, reader, column):
    with pytest.raises(ValueError, match=f"missing value.* column '{column}', row 2. Fill or drop"):
        reader(frame(COLUMNS | {column: [*COLUMNS[column][:2], None]}))


@pytest.mark.parametrize(
    ("column", "cells", "found"),
    [
        ("size", [0.5, np.inf, 1.5], "infinity"),
        ("size", [0.5, 1e200, 1.5], "too large"),
        ("n", [1, 2**60 + 1, 3], "cannot hold"),
        ("colour", ["red", "pink", "red"], "unknown category 'pink'"),
    ],
)
def test_a_bad_cell_names_its_column_and_row(frame, column, cells, found):
    with pytest.raises(ValueError, match=f"{found}.* column '{column}', row 1"):
        read_later(frame(COLUMNS | {column: cells}))


@pytest.mark.parametrize(
    ("cells", "row"), [(["1", "2.5", "n/a"], 2), (["1", "2", "3"], 0), (["1,5", "2", "3"], 0)]
)
def test_numbers_as_text_are_never_one_hot_encoded(frame, cells, row):
    X = frame(COLUMNS | {"size": cells})
    with pytest.raises(ValueError, match=f"numbers as text.* column 'size', row {row}"):
        read(X)
    with pytest.raises(ValueError, match=r"a string.* column 'size'"):
        read_later(X)


def test_one_word_among_numbers_is_named():
    with pytest.raises(ValueError, match=r"'\?'.* column 'x', row 1"):
        read(pd.DataFrame({"x": [1.5, "?", 2.5]}))


def test_float_bool_and_nullable_integers_together():
    X = pd.DataFrame({"x": [0.5, 1.5], "flag": [True, False], "count": pd.array([3, 4], "Int64")})
    assert read(X).tolist() == [[0.5, 1, 3], [1.5, 0, 4]]
    X.loc[1, "count"] = pd.NA
    with pytest.raises(ValueError, match="column 'count', row 1"):
        read(X)


def test_decimals_are_numbers(frame):
    assert read(frame({"price": [Decimal("1.25"), Decimal("2.50")]})).tolist() == [[1.25], [2.5]]


def test_a_narrow_float_does_not_round_its_neighbours():
    X = pd.DataFrame({"a": np.float32([1]), "b": np.int32([2**24 + 1]), "c": np.float16([0.5])})
    assert read(X).tolist() == [[1, 2**24 + 1, 0.5]]


def test_a_column_of_dates_is_refused_by_name(frame):
    with pytest.raises(TypeError, match="'when'"):
        read(frame({"when": [datetime.date(2020, 1, 1)]}))


def test_an_identifier_is_refused_with_its_size(frame):
    with pytest.raises(
        ValueError, match=r"'id' of X has 20,000 distinct values in 20,000 rows.* min_level_count"
    ):
        learn(frame({"id": [f"user{i}" for i in range(20_000)]}))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "same name"),
        (pa.table([[1], [2]], names=["a", "a"]), "same name"),
        (pl.LazyFrame({"a": [1]}), "lazy"),
        (pd.Series([1.0, 2.0]), "2D array"),
        (pl.Series([1.0, 2.0]), "2D array"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (pd.DataFrame({"a": [1j]}), "'a'"),
        (pl.DataFrame({"a": [["x", "y"]]}), "'a'"),
    ],
)
def test_unusable_frames_are_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(X)


@pytest.mark.parametrize("library", ["pandas", "Polars", "Arrow"])
def test_a_numeric_frame_costs_one_copy(library):
    values = np.random.default_rng(0).normal(size=(8, 100_000))
    X = LIBRARIES[library]({f"x{j}": column for j, column in enumerate(values)})
    read(X)  # loads the kernels
    tracemalloc.start()
    matrix = read(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(matrix, values.T)
    assert peak < 1.2 * values.nbytes


def test_numbered_columns_in_another_order_are_refused():
    frame = pd.DataFrame(np.eye(3))
    design = learn(frame)[0]
    with pytest.raises(ValueError, match="numbered out of order"):
        design.rows(frame[[2, 0, 1]], "Model")
    assert (
        spelled_out(design.rows(frame[[2, 0, 1]].sort_index(axis=1), "Model").read()).tolist()
        == np.eye(3).tolist()
    )


def test_integers_of_128_bits_are_read_if_float64_holds_them():
    frame = pl.DataFrame({"a": pl.Series([3, 2**100 + 1], dtype=pl.Int128)})
    assert learn(frame[:1])[1].read().tolist() == [[3]]
    with pytest.raises(ValueError, match="column 'a', row 1"):
        learn(frame)[1].read()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("cells", [["n/a", "?", *"0101010"], [f"{weight} kg" for weight in range(50, 90)]])
def test_quantities_as_text_do_not_become_levels(make, cells):
    with pytest.raises(ValueError, match=r"numbers as text.*column 'a', row 0"):
        learn(make({"a": cells}))
