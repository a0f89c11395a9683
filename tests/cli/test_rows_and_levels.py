"""A score stays with its row, a level is the same in every file, and what is left out is counted."""

import datetime
import gzip
import io
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf

FEATURES = ["age", "ldl", "town"]
PREDICT = "predict heart.fastclf --proba --keep id"


def scores_of(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), dtype={"id": str})


@pytest.mark.parametrize("columns", [FEATURES, ["ldl"]])
@pytest.mark.parametrize("rows", [[0], [3], range(60, 130)], ids=["first", "one", "a batch"])
def test_a_row_of_missing_values_keeps_its_line(run, patients, small_batches, columns, rows):
    table = patients[columns].copy()
    strict = fastclf.LogisticRegression().fit(table, patients.chd)
    table.loc[list(rows)] = None
    filling = fastclf.LogisticRegression(missing="impute").fit(table, patients.chd)
    fastclf.save(strict, "strict"), fastclf.save(filling, "filling")
    Path("t.csv").write_text(table.to_csv(index=False) + "\n" + "," * (len(columns) - 1) + "\n\n", "utf-8")

    found = scores_of(run("predict filling t.csv --proba")).proba_yes
    np.testing.assert_allclose(found, filling.predict_proba(table)[:, 1])
    expected = strict.predict_proba(patients)[:, 1]
    expected[list(rows)] = np.nan
    np.testing.assert_allclose(
        scores_of(run("predict strict t.csv --proba --on-error null")).proba_yes, expected
    )
    result = run("predict strict t.csv --proba")
    np.testing.assert_allclose(scores_of(result).proba_yes, np.delete(expected, rows))
    assert f"{len(rows)} of 200 rows had nothing but separators and were left out" in result.err


@pytest.mark.parametrize(
    "command", ["fit --target chd --exclude id -o m", "evaluate heart.fastclf --target chd"]
)
def test_an_empty_row_is_counted_by_every_command(run, patients, command):
    Path("t.csv").write_bytes(Path("patients.csv").read_bytes().replace(b"\n150,", b"\n,,,,\n150,"))
    status, _, err = run(f"{command} t.csv")
    assert (status, err) == (0, "fastclf: 1 of 201 rows had nothing but separators and were left out.\n")


@pytest.mark.parametrize("data", ["parts", "parts/*/part.*.parquet"])
def test_numbers_in_the_names_of_parts_sort_as_numbers(run, patients, data):
    for number in range(100):
        Path(f"parts/day={number // 12 + 8}").mkdir(parents=True, exist_ok=True)
        patients[2 * number :][:2].to_parquet(f"parts/day={number // 12 + 8}/part.{number % 12}.parquet")
    assert scores_of(run(f"{PREDICT} {data}")).id.tolist() == patients.id.tolist()


def test_named_inputs_keep_their_order(run, patients):
    patients[:50].to_csv("west.csv"), patients[50:].to_csv("east.csv")
    assert scores_of(run(f"{PREDICT} west.csv east.csv")).id.tolist() == patients.id.tolist()


@pytest.mark.parametrize(
    "data", ["lake", "lake/*/*.parquet", "lake/data", "lake/data/0.parquet lake/data/1.parquet"]
)
@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/00000000000000000001.json", "Delta"),
        ("metadata/00001-a1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-2", "Paimon"),
    ],
)
def test_a_table_with_a_log_of_its_files_is_refused(run, patients, log, name, data):
    for folder in ("data", Path(log).parent):
        Path("lake", folder).mkdir(parents=True)
    Path("lake", log).write_text("{}")
    patients.to_parquet("lake/data/0.parquet"), patients.to_parquet("lake/data/1.parquet")
    for command in (PREDICT, "fit --target chd -o m"):
        status, out, err = run(f"{command} {data}")
        assert (status, out, f"{name} table" in err) == (1, "", True)


@pytest.mark.parametrize("pattern", ["*", "**/*.parquet"])
def test_a_shell_s_pattern_reads_no_uncommitted_part(run, patients, pattern):
    Path("job/_temporary/0").mkdir(parents=True)
    Path("job/_SUCCESS").touch()
    patients[:90].to_parquet("job/part-0.parquet"), patients[90:].to_parquet("job/part-1.parquet")
    patients.to_parquet("job/_temporary/0/part-2.parquet")
    expected = run(f"{PREDICT} patients.csv")
    assert run(PREDICT, *sorted(map(str, Path("job").glob(pattern)))) == run(f"{PREDICT} job") == expected


@pytest.mark.parametrize("nested", [False, True])
def test_int96_times_are_kept_unchanged(run, patients, nested):
    def kept(times):
        column = pa.ListArray.from_arrays([0, 1, 2], times) if nested else times
        table = pa.Table.from_pandas(patients[:2]).append_column("until", column)
        pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
        assert run("predict heart.fastclf t.parquet --keep until -o out.parquet") == (0, "", "")
        found = pq.read_table("out.parquet")["until"].combine_chunks()
        return found.flatten() if nested else found

    # Old releases of pyarrow write a time before 1970 wrongly, unless it is a midnight.
    far = pa.array([datetime.datetime(9999, 12, 31, 0, 0, 0, 5), datetime.datetime(1, 1, 1)])
    fine = pa.array([1, 10**18 + 1], pa.timestamp("ns"))
    assert kept(far) == far and kept(fine) == fine


@pytest.fixture
def coded(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300).round(3), "g": rng.choice([1, 2, 10], 300)})
    return table.assign(y=(table.x + 2 * (table.g == 2) + rng.logistic(size=300) > 1).astype(int))


@pytest.mark.parametrize("stream", ["", "--stream"])
@pytest.mark.parametrize("parts", ["whole.csv", "a.csv b.csv", "a.csv b.parquet", "a.parquet b.csv"])
def test_a_code_is_one_level_however_it_is_stored(run, coded, parts, stream):
    coded.to_csv("whole.csv", index=False)
    for name, part in (("a", coded[:150]), ("b", coded[150:].astype({"g": float}))):
        part.to_csv(f"{name}.csv", index=False), part.to_parquet(f"{name}.parquet", index=False)
    assert run(f"fit {parts} --target y --categorical g --set unknown=average -o m {stream}") == (0, "", "")
    X = coded[["x", "g"]].astype({"g": "category"})
    model, expected = fastclf.load("m"), fastclf.LogisticRegression().fit(X, coded.y)
    assert model.terms_ == expected.terms_ == ["x", "g[2]", "g[10]"]
    for frame in (coded, coded.astype({"g": float}), coded.astype({"g": str})):
        np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(X), rtol=1e-7)
    found = scores_of(run(f"predict m {parts} --proba")).proba_1
    np.testing.assert_allclose(found, expected.predict_proba(X)[:, 1], rtol=1e-7)


def test_a_leading_zero_makes_another_level(run):
    Path("t.csv").write_text("g,y\n007,1\n7,2\n7.0,4\n")
    assert run("fit t.csv --target y --categorical g --model linear -o m") == (0, "", "")
    np.testing.assert_allclose(scores_of(run("predict m t.csv")).prediction, [1, 3, 3])
    Path("t.csv").write_text("g\n07\n")
    assert "unknown category" in run("predict m t.csv").err


def test_two_spellings_of_a_class_are_one_class(run):
    Path("t.csv").write_text("x,y\n1,TRUE\n2,True\n3,False\n4,FALSE\n")
    assert run("fit t.csv --target y -o m") == (0, "", "")
    assert len(fastclf.load("m").classes_) == 2
    assert re.search(r"error rate +0\.0000", run("evaluate m t.csv").out)


@pytest.mark.parametrize("data", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("unknown", ["raise", "average"])
def test_case_and_the_kind_of_space_make_no_new_level(run, data, unknown):
    X = pd.DataFrame({"town": ["Oslo", "New York", "bath", "Bath"]})
    fastclf.save(fastclf.LinearRegression(unknown=unknown).fit(X, [1, 2, 4, 8]), "m")
    later = pd.DataFrame({"town": ["OSLO", "New\N{NO-BREAK SPACE}York", "bath", "Bath"] * 2})
    later.to_csv("t.csv", index=False), later.to_parquet("t.parquet")
    result = run(f"predict m {data}")
    np.testing.assert_allclose(scores_of(result).prediction, [1, 2, 4, 8] * 2)
    assert result.err == ""


@pytest.mark.parametrize("command", ["fit --target y --model linear -o m", "predict line", "neighbors index"])
def test_a_point_among_semicolons_must_show_what_it_marks(run, command):
    X = pd.DataFrame({"price": [0.0, 1.0]})
    fastclf.save(fastclf.LinearRegression().fit(X, X.price), "line")
    fastclf.save(fastclf.NearestNeighbors(n_neighbors=1).fit(X), "index")
    Path("t.csv").write_text("price;y\n950;0\n8.100;1\n12.450;2\n")
    status, out, err = run(f"{command} t.csv")
    assert (status, out) == (1, "")
    assert re.search(r"row 2, column 'price', holds '8.100'.*--decimal.*--thousands", err)
    for option, price in (("--decimal .", 8.1), ("--thousands .", 8100)):
        assert scores_of(run(f"predict line t.csv {option}")).prediction[1] == pytest.approx(price)
    Path("t.csv").write_text("price;y\n8.100;1\n12.450;2\n0.125;3\n")
    assert run(f"{command} t.csv").status == 0


@pytest.mark.parametrize("data", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("fitted", "given"),
    [(["No", "Yes"], [0, 1]), ([1, 2], [5, 6]), ([0, 1], ["No", "Yes"]), ([False, True], ["n", "y"])],
)
def test_labels_of_another_kind_cannot_be_evaluated(run, data, fitted, given):
    table = pd.DataFrame({"x": [0, 1], "y": given})
    fastclf.save(fastclf.LogisticRegression().fit(table[["x"]], fitted), "m")
    table.to_csv("t.csv"), table.to_parquet("t.parquet")
    status, out, err = run(f"evaluate m {data} --target y")
    assert (status, out, "'y'" in err) == (1, "", True)


def test_a_first_column_named_rownames_is_no_feature(run, patients):
    patients.drop(columns="id").to_csv("t.csv", index_label="rownames")
    assert "left out 'rownames'" in run("fit t.csv --target chd -o m").err
    assert fastclf.load("m").terms_ == fastclf.load("heart.fastclf").terms_


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_a_category_from_polars_can_be_kept(run, patients, output):
    if int(pa.__version__.partition(".")[0]) < 18:
        pytest.skip("this pyarrow cannot convert the string views that Polars writes")
    pl = pytest.importorskip("polars")
    pl.DataFrame(patients.to_dict("list")).cast({"town": pl.Categorical}).write_ipc("t.feather")
    assert run(f"predict heart.fastclf t.feather --keep town -o {output}") == (0, "", "")
    scores = pd.read_csv(output) if output.endswith("csv") else pd.read_parquet(output)
    assert scores.town.tolist() == patients.town.tolist()


@pytest.mark.parametrize("empty", ["0", "2"])
def test_an_empty_feather_part_may_have_a_category_without_a_type(run, patients, empty):
    patients.astype({"town": "category"}).to_feather("1.feather")
    patients[:0].assign(town=pd.Categorical([], pd.Index([], object))).to_feather(f"{empty}.feather")
    assert run(f"{PREDICT},town ?.feather") == run(f"{PREDICT},town patients.csv")
    assert run("fit ?.feather --target chd --exclude id -o m") == (0, "", "")


def test_text_stored_as_plain_binary_is_text(run, patients):
    table = pa.Table.from_pandas(patients)
    binary = {name: pa.binary() for name in ("id", "town", "chd")}
    pq.write_table(table.cast(pa.schema({f.name: binary.get(f.name, f.type) for f in table.schema})), "t")
    assert run(f"{PREDICT} t") == run(f"{PREDICT} patients.csv")
    assert run("fit t --target chd --exclude id -o m") == (0, "", "")
    model = fastclf.load("m")
    assert (model.terms_, model.classes_.tolist()) == (fastclf.load("heart.fastclf").terms_, ["no", "yes"])


@pytest.mark.parametrize("delimiter", ["\x01", "\x1f", "\\", "^", "§", "→"])
def test_any_character_can_part_quoted_cells(run, patients, delimiter):
    patients.loc[5, "id"] = f'a{delimiter}"b"\nc'
    patients.to_csv("t.txt", sep=delimiter, index=False), patients.to_csv("commas.csv", index=False)
    found = run(f"{PREDICT} t.txt --delimiter", delimiter)
    assert found.status == 0 and found == run(f"{PREDICT} commas.csv")


def gzip_with_fields(content):
    header = b"\x1f\x8b\x08\x1c" + bytes(6) + b"\x04\x00AB\x00\x00" + b"name\0" + b"a comment\0"
    return header + zlib.compress(content, wbits=-15) + struct.pack("<II", zlib.crc32(content), len(content))


def as_pzstd(content):
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (content[:999], content[999:])]
    return b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)


@pytest.mark.parametrize(
    "compress", [gzip_with_fields, lambda content: gzip.compress(content) + bytes(512), as_pzstd]
)
def test_every_form_of_a_compressed_file_is_read(run, patients, compress):
    Path("t.csv").write_bytes(compress(Path("patients.csv").read_bytes().replace(b"Oslo", b' "Oslo"')))
    assert run(f"{PREDICT} t.csv") == run(f"{PREDICT} patients.csv")


@pytest.mark.parametrize("name", ["PAR1", "PARENT", "FEA1", "ARROW1", "ORC", "BZh9"])
def test_a_first_name_may_look_like_a_format_s_mark(run, patients, name):
    patients.to_csv("t.csv", index_label=name)
    assert run(f"{PREDICT} t.csv") == run(f"{PREDICT} patients.csv")


@pytest.mark.parametrize("options", ["--target ldl --model linear", "--target chd --stream"])
def test_a_row_of_totals_is_not_fitted(run, patients, small_batches, options):
    table = patients[["age", "ldl", "chd"]]
    table.to_csv("t.csv", index=False)
    assert run(f"fit t.csv {options} -o clean.fastclf").status == 0
    with open("t.csv", "a") as file:
        file.write(f"{table.age.sum():.0f},{table.ldl.mean():.2f},Total\n")
    result = run(f"fit t.csv {options} -o m.fastclf")
    assert result.status == 1 and f"row {len(table) + 1} looks like a row of totals: its 'age'" in result.err
    assert not Path("m.fastclf").exists()
