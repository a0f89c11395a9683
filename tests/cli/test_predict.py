import csv
import datetime
import decimal
import functools
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf

# The float parser of pandas 3.0 can miss the last bit.
read_exactly = functools.partial(pd.read_csv, converters={"id": str, "proba_no": float, "proba_yes": float})
READERS = {
    "out.csv": read_exactly,
    "out.csv.gz": read_exactly,
    "out.tsv": functools.partial(read_exactly, sep="\t"),
    "out.parquet": pd.read_parquet,
}


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("output", READERS)
@pytest.mark.parametrize("data", ["patients.csv", "patients.parquet"])
def test_the_output_is_the_library_s_answer_in_input_order(run, patients, small_batches, data, output):
    patients.to_parquet("patients.parquet", row_group_size=30)
    assert run(f"predict heart.fastclf {data} -o {output} --proba --keep id") == (0, "", "")
    scores, model = READERS[output](output), fastclf.load("heart.fastclf")
    assert list(scores) == ["id", "prediction", "proba_no", "proba_yes"]
    assert scores.id.tolist() == patients.id.tolist()
    assert scores.prediction.tolist() == model.predict(patients).tolist()
    np.testing.assert_array_equal(scores[["proba_no", "proba_yes"]], model.predict_proba(patients))


@pytest.mark.parametrize("tie_break", [{}, {"tie_break": "nearest"}])
def test_tied_votes_follow_the_model_s_rule(run, tie_break):
    rng = np.random.default_rng(1)
    X, queries = rng.normal(size=(2, 60, 2))
    model = fastclf.KNeighborsClassifier(4, **tie_break).fit(X, rng.integers(0, 3, 60))
    fastclf.save(model, "m")
    np.save("queries.npy", queries)
    predicted = [int(row[0]) for row in rows(run("predict m queries.npy --proba").out)[1:]]
    assert predicted == model.predict(queries).tolist()


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "i1", "f2", "?"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_are_matched_by_position(run, small_batches, dtype, order):
    rng = np.random.default_rng(2)
    X = rng.integers(0, 3, (150, 3)).astype(dtype, order=order)
    model = fastclf.LinearRegression().fit(
        pd.DataFrame(X.astype(float), columns=[*"abc"]), rng.random((150, 2))
    )
    fastclf.save(model, "m")
    np.save("X.npy", X)
    header, *scores = rows(run("predict m X.npy").out)
    assert header == ["prediction_0", "prediction_1"]
    np.testing.assert_array_equal(np.array(scores, float), model.predict(X))
    np.save("X.npy", X[:, :2])
    assert "has 2 columns" in run("predict m X.npy").err


def test_a_model_without_names_passes_over_kept_columns(run):
    fastclf.save(fastclf.KNeighborsRegressor(1).fit([[0, 0], [5, 5]], [1, 2]), "m")
    Path("named.csv").write_text("A title\na,id,b\n4,p,4\n1,q,0\n")
    Path("bare.csv").write_text("\ufeff4,4\n1,0\n", "utf-8")
    assert run("predict m named.csv --keep id").out == "id,prediction\np,2\nq,1\n"
    assert "--no-header" in run("predict m bare.csv").err
    assert run("predict m bare.csv --no-header").out == "prediction\n2\n1\n"
    assert run("predict m bare.csv --header").out == "prediction\n1\n"


def test_levels_and_flags_from_a_frame_are_found_in_text(run):
    frame = pd.DataFrame({"grade": pd.Categorical([3, 1, 2, 1]), "flag": [True, False, True, True]})
    frame["code"] = pd.Categorical(["01", "1", " a", "1"])
    fastclf.save(fastclf.KNeighborsRegressor(1).fit(frame, [1, 2, 3, 4]), "m")
    frame.astype({"grade": float}).to_csv("frame.csv", index=False)
    frame.to_parquet("frame.parquet")
    assert run("predict m frame.csv").out == run("predict m frame.parquet").out == "prediction\n1\n2\n3\n4\n"


def test_kept_columns_are_unchanged(run, patients):
    kept = {
        "big": [2**63 - 1, None],
        "when": pa.array([1, 2], pa.timestamp("ns", "Europe/Paris")),
        "day": [datetime.date(2020, 2, 1), None],
        "span": pa.array([1, 2], pa.duration("s")),
        "price": [decimal.Decimal("1" * 40 + ".10"), None],
        "kind": pa.array(["z", "b"]).dictionary_encode(),
        "Kind": pa.array([" =1 ", ""], pa.large_string()),
        "key": pa.array([b"0123456789abcdef", None], pa.uuid()),
        "tags": [[1, 2], []],
        "point": [{"x": 0.5}, None],
    }
    table = pa.table({**kept, "age": [30, 60], "ldl": pa.array([4, 5], pa.float32()), "town": ["Oslo"] * 2})
    pq.write_table(table, "in.parquet")
    assert run(f"predict heart.fastclf in.parquet -o out.parquet --keep {','.join(kept)}") == (0, "", "")
    assert pq.read_table("out.parquet", columns=list(kept)) == pq.read_table("in.parquet", columns=list(kept))
    assert "Write Parquet" in run("predict heart.fastclf in.parquet --keep tags").err


def test_formulas_stay_text_and_all_else_is_left_alone(run):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =cmd|' /C calc'!A0", '=HYPERLINK("a","b")']
    others = ["+", "-", "+/-", "-1", "+1.5e3", "007", "1.50", " a ", "a=b", 'a,"b"\r\nc', "a;=1", "NULL", ""]
    with open("notes.csv", "w", newline="") as file:
        csv.writer(file).writerows([["=note", "x"], *([note, 0] for note in formulas + others)])
    fastclf.save(fastclf.KNeighborsClassifier(1).fit(pd.DataFrame({"x": [0, 1]}), ["=A1", "+"]), "m")
    guarded = rows(run("predict m notes.csv --keep =note").out)
    assert [row[0] for row in guarded] == ["'" + note for note in ["=note", *formulas]] + others
    assert guarded[1][1] == "'=A1"
    raw = rows(run("predict m notes.csv --keep =note --no-formula-guard").out)
    assert raw[1:] == [[note, "=A1"] for note in formulas + others]


@pytest.mark.parametrize(
    ("column", "cell", "complaint"),
    [
        ("ldl", "high", "holds 'high'. It is not a number"),
        ("ldl", "", "missing"),
        ("age", "1e999", "too large"),
        ("town", "Rome", "holds 'Rome'. It is an unknown category"),
        ("town", "", "missing"),
    ],
)
def test_a_bad_cell_stops_the_run_or_leaves_a_gap(run, patients, small_batches, column, cell, complaint):
    expected = rows(run("predict heart.fastclf patients.csv --proba --keep id").out)
    bad_rows = [70, *range(128, 192)]  # the third batch has no good row
    patients = patients.astype(str)
    patients.loc[bad_rows, column] = cell
    patients.to_csv("bad.csv", index=False)
    Path("out.csv").write_text("earlier")
    before = set(Path().iterdir())

    status, _, err = run("predict heart.fastclf bad.csv -o out.csv")
    assert status == 1
    assert f"bad.csv, row 71, column '{column}'" in err
    assert complaint in err
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("earlier", before)

    status, out, err = run("predict heart.fastclf bad.csv --proba --keep id --on-error null")
    for row in bad_rows:
        expected[1 + row][1:] = ["", "", ""]
    assert (status, rows(out)) == (0, expected)
    assert "65 of 200 rows" in err
    assert run("predict heart.fastclf bad.csv --on-error null -o out.parquet").status == 0
    assert np.flatnonzero(pd.read_parquet("out.parquet").prediction.isna()).tolist() == bad_rows
    assert len(pd.read_csv(io.StringIO(run("predict heart.fastclf bad.csv --on-error null").out))) == 200


@pytest.mark.parametrize("cells", [[1.0, None], [1.0, np.nan], [1, None], [1, 2**60 + 1], ["1", "x"]])
def test_bad_cells_in_parquet(run, patients, cells):
    pq.write_table(pa.table({"age": cells, "ldl": [4.0, 5.0], "town": ["Oslo"] * 2}), "in.parquet")
    assert "row 2, column 'age'" in run("predict heart.fastclf in.parquet").err
    assert rows(run("predict heart.fastclf in.parquet --on-error null").out)[1:] == [["no"], [""]]


def test_a_row_that_overflows_only_in_the_model_is_a_bad_row(run):
    fastclf.save(fastclf.LinearRegression(degree=4).fit(np.arange(9.0)[:, None], np.arange(9.0) % 2), "m")
    np.save("x.npy", [1, 2, 1e100, 3])
    assert "row 3" in run("predict m x.npy").err
    assert [row == [""] for row in rows(run("predict m x.npy --on-error null").out)[1:]] == [0, 0, 1, 0]


def test_a_table_without_rows_gives_a_header(run, patients):
    patients[:0].to_csv("none.csv", index=False)
    patients[:0].to_parquet("none.parquet")
    for data in ("none.csv", "none.parquet"):
        assert run(f"predict heart.fastclf {data} --keep id") == (0, "id,prediction\n", "")
        assert run(f"predict heart.fastclf {data} --proba -o out.parquet").status == 0
        assert pd.read_parquet("out.parquet").shape == (0, 3)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("predict heart.fastclf", 2, "required: data"),
        ("predict heart.fastclf patients.csv --encoding klingon", 2, "not an encoding"),
        ("predict heart.fastclf absent.csv", 1, "absent.csv: No such file"),
        ("predict patients.csv heart.fastclf", 1, "not a fastclf model file"),
        ("predict heart.fastclf empty", 1, "empty has no file to read"),
        ("predict heart.fastclf *.tsv", 1, "matches no file"),
        ("predict heart.fastclf patients.csv --threshold 50", 2, "not a probability"),
        ("predict line.fastclf patients.csv --threshold 0.5", 1, "--threshold needs a classifier"),
        ("predict heart.fastclf patients.csv --keep name", 1, "no column 'name'. Its columns are 'id'"),
        ("predict heart.fastclf patients.csv -o patients.csv", 1, "also an input"),
        ("predict heart.fastclf patients.csv -o out.xlsx", 1, "must end in"),
        ("predict heart.fastclf patients.csv -o absent/out.csv", 1, f"absent{os.sep}out.csv: No such file"),
        ("predict heart.fastclf cut.parquet", 1, "cut short"),
        ("predict heart.fastclf cut.npy", 1, "cut short"),
        ("predict heart.fastclf objects.npy", 1, "pickled"),
        ("predict line.fastclf patients.csv --proba", 1, "--proba needs a classifier"),
        ("predict index.fastclf patients.csv", 1, "makes no predictions"),
    ],
)
def test_a_mistake_gets_a_message(run, patients, line, status, message):
    Path("empty").mkdir()
    Path("cut.parquet").write_bytes(patients.to_parquet()[:-50])
    np.save("objects.npy", patients.to_numpy())
    np.save("cut.npy", np.zeros((9, 3)))
    Path("cut.npy").write_bytes(Path("cut.npy").read_bytes()[:-8])
    fastclf.save(fastclf.LinearRegression().fit(patients[["age"]], patients.ldl), "line.fastclf")
    fastclf.save(fastclf.NearestNeighbors().fit(patients[["age"]]), "index.fastclf")
    result = run(line)
    assert (result.status, result.out) == (status, "")
    assert message in result.err
