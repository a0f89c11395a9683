import contextlib
import sqlite3

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import fastclf
from fastclf import LogisticRegression
from tests.engines.export import cases


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_duckdb(query, table, name="later"):
    with duckdb.connect() as database:
        return database.register(name, table).sql(query).fetchall()


def in_sqlite(query, table, name="later"):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {quoted(name)} ({', '.join(map(quoted, table.column_names))})")
        rows = [tuple(row.values()) for row in table.to_pylist()]
        database.executemany(
            f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * table.num_columns)})", rows
        )
        return database.execute(query).fetchall()


RUN = {"duckdb": in_duckdb, "sqlite": in_sqlite}
in_each = pytest.mark.parametrize("dialect", RUN)


@in_each
@pytest.mark.parametrize("name", cases.MODELS)
def test_sql_gives_the_models_own_scores(name, dialect):
    cases.assert_agrees(name, RUN[dialect](cases.sql_for(name, dialect), cases.later_rows()))


@in_each
@pytest.mark.parametrize("table", [cases.HOSTILE, "later; DROP TABLE later", "later -- x", "a b", "f(1)"])
def test_a_tables_name_stays_text(table, dialect):
    rows = RUN[dialect](cases.sql_for("strict", dialect, table), cases.later_rows(), table)
    cases.assert_agrees("strict", rows)


def test_a_table_may_have_a_schema():
    cases.assert_agrees(
        "strict", in_sqlite(cases.sql_for("strict", "sqlite", 'main."later"'), cases.later_rows())
    )


@in_each
def test_many_columns_levels_and_classes(dialect):
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=3000) for j in range(45)}
    table = pa.table(columns | {"shop": pa.array([f"s{k}" for k in range(3000)]).dictionary_encode()})
    for X, classes in ((table, 2), (table.select(["x0"]), 130)):
        model = LogisticRegression().fit(X, np.arange(3000) % classes)
        query = fastclf.to_sql(model, "later", dialect=dialect, proba=True)
        scores = np.array(RUN[dialect](query, X[::30]))
        np.testing.assert_array_equal(scores[:, 0], model.predict(X[::30]))
        np.testing.assert_allclose(scores[:, 1:], model.predict_proba(X[::30]), atol=1e-12)


@in_each
def test_a_model_without_names_reads_x0_and_x1(dialect):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = LogisticRegression().fit(X, X[:, 0] > X[:, 1])
    rows = RUN[dialect](
        fastclf.to_sql(model, "later", dialect=dialect), pa.table({"x1": X[:, 1], "x0": X[:, 0]})
    )
    assert [label for (label,) in rows] == model.predict(X).tolist()


def test_sqlite_takes_no_text_for_a_number_and_no_absent_column_for_text():
    model = fastclf.LinearRegression(missing="impute").fit({"x": [1.0, 2, 3]}, [2.0, 4, 6])
    query = fastclf.to_sql(model, "later", dialect="sqlite")
    assert in_sqlite(query, pa.table({"x": ["5", "", "five"]})) == [
        pytest.approx((10,)),
        pytest.approx((4,)),
        (None,),
    ]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(query, pa.table({"z": [1]}))


@in_each
@pytest.mark.parametrize("cells", [[1, 2, 3], [1.0, 2.0, 3.0], ["1", "2.0", "3.00"]])
def test_a_numeric_level_is_known_in_any_type(cells, dialect):
    model = fastclf.LinearRegression(formula="C(g)").fit({"g": [1, 2, 3] * 2}, [10.0, 20, 30] * 2)
    rows = RUN[dialect](fastclf.to_sql(model, "later", dialect=dialect), pa.table({"g": cells}))
    np.testing.assert_allclose(np.ravel(rows), [10, 20, 30])


X = {"x": [1.0, 2, 3, 4], "g": ["a", "a", "b", "c"]}


@pytest.mark.parametrize(
    ("model", "fit", "options", "message"),
    [
        (fastclf.KNeighborsClassifier(1), {}, {}, "not KNeighborsClassifier"),
        (LogisticRegression(), {"offset": [0, 1, 0, 2]}, {}, "offset"),
        (LogisticRegression(min_level_count=2), {}, {}, "unknown='average'"),
        (fastclf.RidgeClassifier(), {}, {"proba": True}, "gives probabilities"),
        (LogisticRegression(), {}, {"dialect": "oracle"}, "dialect"),
        (LogisticRegression(), {}, {"keep": ["Prediction"]}, "apart"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(model, fit, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastclf.to_sql(model.fit(X, [0, 1, 0, 1], **fit), "t", **options)


def test_an_unfitted_model_is_refused():
    with pytest.raises(fastclf.NotFittedError):
        fastclf.to_sql(LogisticRegression(), "t")
