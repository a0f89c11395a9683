import os

import numpy as np
import pyarrow as pa
import pytest

import fastclf
from tests.engines import frames
from tests.engines.frames import CLEAN, FEATURES, IS_BAD, PAST, TARGETS, UNTIDY, assert_own_scores, fitted


@pytest.fixture
def engine(spark):
    def given(table):
        plain = table.astype({name: str for name in table.select_dtypes("category")})
        return spark.createDataFrame(pa.Table.from_pandas(plain, preserve_index=False))

    return frames.Engine(given, lambda frame: frame.toArrow().to_pandas())


@pytest.mark.parametrize("name", frames.MODELS)
def test_scores_are_the_models_own(engine, name):
    frames.check_own_scores(engine, name)


@pytest.mark.parametrize("name", ["formula", "votes"])
def test_a_bad_row_gets_nulls_and_says_why(engine, name):
    frames.check_bad_rows(engine, name)


@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
def test_cells_are_counted(engine):
    frames.check_counts(engine)


def test_reasons_names_and_labels_stay_text(engine):
    names = {"age": "a.b", "town": "O'Hare\"; --", "dose": "`*`"}
    labels = np.where(TARGETS["flags"], 'a"b', "c.`d")
    model = fastclf.LogisticRegression().fit(PAST[list(names)].rename(columns=names), labels)
    table = CLEAN.rename(columns=names)
    scored = frames.scored_by(engine, model, table, proba=True, reasons=2).sort_values("id")
    assert_own_scores(scored, model, table)
    assert scored.iloc[:, -2:].to_numpy().tolist() == frames.own_reasons(model, table, 2)


def test_a_shuffle_join_or_filter_moves_no_score_and_brings_back_no_bad_row(engine):
    model, keys = fitted("two classes"), engine.given(UNTIDY[~IS_BAD][["id"]])

    def mixed(frame):
        return frame.repartition(3).join(keys, "id").filter("dose > 2").orderBy("town")

    scored = fastclf.with_predictions(model, mixed(engine.given(UNTIDY)), proba=True)
    assert_own_scores(engine.collected(mixed(scored.filter("prediction = 'no'"))), model, UNTIDY)


def test_only_what_is_needed_is_read_and_only_when_asked(spark, engine, tmp_path, capsys):
    UNTIDY.to_parquet(tmp_path / "rows.parquet")
    scored = fastclf.with_predictions(fitted("formula"), spark.read.parquet(str(tmp_path)), proba=True)
    scored.select("id", "prediction", "proba_True").explain("formatted")
    plan = capsys.readouterr().out
    assert "ReadSchema: struct<id:bigint,age:double,dose:bigint,town:string>" in plan
    assert plan.count("fastclf_scores(") == 1
    with pytest.raises(Exception, match=r"In a batch of the frame.* column '(age|town)'"):
        engine.collected(scored)


def test_a_wrong_frame_is_refused_at_the_call(engine):
    with pytest.raises(ValueError, match="'Prediction' already"):
        fastclf.with_predictions(fitted("two classes"), engine.given(CLEAN.assign(Prediction=1)))
    with pytest.raises(ValueError, match=r"lacks the column\(s\) 'town'"):
        fastclf.with_predictions(fitted("two classes"), engine.given(CLEAN.drop(columns="town")))


def test_each_worker_opens_the_model_once_and_keeps_to_its_core(engine, tmp_path):
    class Logged(fastclf.LogisticRegression):
        def __setstate__(self, state):
            from fastclf.kernels._runtime.threads import thread_count

            super().__setstate__(state)
            with open(tmp_path / str(os.getpid()), "a") as log:
                log.write(f"{thread_count(self.n_jobs)} thread")

    model = Logged().fit(PAST[FEATURES], TARGETS["text"])
    scored = fastclf.with_predictions(model, engine.given(CLEAN).repartition(12), proba=True)
    assert_own_scores(engine.collected(scored), model, CLEAN)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"1 thread"}
