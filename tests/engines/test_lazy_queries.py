"""Scores as one step of a Polars or DuckDB query, and of a stream of Arrow batches."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import fastclf
from tests.engines.frames import CLEAN, IS_BAD, UNTIDY, assert_own_scores, drawn, fitted

MANY = drawn(3, 5000)  # more than one of DuckDB's batches


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_polars_moves_no_score_to_another_row(engine):
    model, rows = fitted("two classes"), pl.from_pandas(MANY).lazy()
    keys = pl.LazyFrame({"id": np.random.default_rng(0).permutation(5000)[:3000]})

    def mixed(frame):
        return frame.join(keys, on="id").filter(pl.col("dose") > 2).unique("id").sort("town")

    scored = fastclf.with_predictions(model, mixed(rows), proba=True)
    for query in (scored, mixed(scored), scored.filter(pl.col("prediction") == "no").slice(5, 50)):
        assert_own_scores(query.select("id", "^pr.*$").collect(engine=engine).to_pandas(), model, MANY)


def test_polars_reads_only_what_is_needed_and_only_when_asked(tmp_path):
    UNTIDY.assign(unused=1).to_parquet(tmp_path / "rows.parquet")
    model, rows = fitted("formula"), pl.scan_parquet(tmp_path / "rows.parquet")
    lazy = fastclf.with_predictions(model, rows, proba=True).select("id", "^pr.*$")
    assert "PROJECT 4/7 COLUMNS" in lazy.explain()
    with pytest.raises(ValueError, match="In a batch of the frame"):
        lazy.collect()
    good = rows.filter(pl.col("id").is_in(UNTIDY.id[~IS_BAD].tolist()))
    fastclf.with_predictions(model, good, proba=True).sink_parquet(tmp_path / "scores.parquet")
    assert_own_scores(pl.read_parquet(tmp_path / "scores.parquet").to_pandas(), model, UNTIDY)


def test_duckdb_moves_no_score_to_another_row():
    model, connection = fitted("two classes"), duckdb.connect()
    keys = connection.sql("SELECT range * 2 AS id FROM range(2400) ORDER BY hash(range)")

    def mixed(relation):
        return relation.join(keys, "id").filter("dose > 2 AND random() < 0.9").order("random()")

    scored = fastclf.with_predictions(model, mixed(connection.from_df(MANY)), proba=True)
    scored.create_view("scored")
    for query in (scored, scored.order("random()"), connection.sql("FROM scored WHERE prediction = 'no'")):
        assert_own_scores(query.df(), model, MANY)
    assert_own_scores(
        mixed(fastclf.with_predictions(model, connection.from_df(MANY), proba=True)).df(), model, MANY
    )


def test_duckdb_scores_no_row_that_an_earlier_step_takes_out():
    model, connection = fitted("two classes"), duckdb.connect()
    good = connection.from_df(UNTIDY).join(connection.from_df(UNTIDY[~IS_BAD][["id"]]), "id")
    scored = fastclf.with_predictions(model, good, proba=True)
    assert_own_scores(scored.filter("prediction = 'yes'").df(), model, UNTIDY)


def test_duckdb_reads_only_what_is_needed_and_only_when_asked():
    model = fitted("formula")
    rows = duckdb.connect().from_df(CLEAN).select("*, error('it was read') || id AS unused")
    scored = fastclf.with_predictions(model, rows, proba=True)
    assert_own_scores(scored.select("* EXCLUDE (unused)").df(), model, CLEAN)


def test_duckdb_keeps_the_other_columns_as_they_are():
    others = (
        "if(id > 0, 9007199254740993, NULL) AS big, 0.1::DECIMAL(38, 30) AS exact, DATE '9999-12-31' AS day"
    )
    rows = duckdb.connect().from_df(CLEAN).select(f"* REPLACE (age::DECIMAL(5, 2) AS age), {others}")
    scored = fastclf.with_predictions(fitted("two classes"), rows)
    assert scored.types[:-1] == rows.types
    assert [row[:-1] for row in scored.fetchall()] == rows.fetchall()


def test_duckdb_keeps_an_open_transaction():
    connection = duckdb.connect()
    connection.begin()
    connection.from_df(CLEAN).create("rows")
    fastclf.with_predictions(fitted("two classes"), connection.table("rows"), proba=True).create("scored")
    connection.commit()
    assert_own_scores(connection.table("scored").df(), fitted("two classes"), CLEAN)


def test_duckdb_refuses_names_that_differ_only_in_case():
    rows = duckdb.connect().from_df(CLEAN.assign(Prediction=1))
    with pytest.raises(ValueError, match="'Prediction' already"):
        fastclf.with_predictions(fitted("two classes"), rows)
    model = fastclf.LogisticRegression().fit(CLEAN[["age"]], np.where(CLEAN.smokes, "a", "A"))
    with pytest.raises(ValueError, match="ignores the case of names"):
        fastclf.with_predictions(model, rows.select("age"), proba=True)


def test_an_arrow_reader_is_read_a_batch_at_a_time():
    table = pa.Table.from_pandas(CLEAN.assign(age=CLEAN.age.mask(CLEAN.id == 205)))
    batches = iter(table.to_batches(100))
    reader = pa.RecordBatchReader.from_batches(table.schema, batches)
    scored = fastclf.with_predictions(fitted("two classes"), reader)
    assert [len(scored.read_next_batch()) for _ in range(2)] == [100, 100]
    with pytest.raises(ValueError, match="column 'age', row 205"):
        scored.read_next_batch()
