"""Several files, folders and patterns as one table."""

import gzip
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf

PREDICT = "predict heart.fastclf --proba --keep id"
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "crlf.csv": lambda table, path: table.to_csv(
        path, index=False, lineterminator="\r\n", encoding="utf-8-sig"
    ),
    "titled.csv": lambda table, path: Path(path).write_text(
        "Title\n" + table.to_csv(index=False).rstrip(), "utf-8"
    ),
    "parquet": lambda table, path: table.to_parquet(path),
    "feather": lambda table, path: table.to_feather(path),
}


def write_parts(table, kinds, height=30):
    """Every third part has its columns in another order, and the last has no rows."""
    Path("parts").mkdir()
    for number, top in enumerate(range(0, len(table) + height, height)):
        part, kind = table[top : top + height], kinds[number % len(kinds)]
        WRITERS[kind](part.iloc[:, ::-1] if number % 3 == 2 else part, f"parts/part-{number:02}.{kind}")


@pytest.mark.parametrize("kinds", [*([kind] for kind in WRITERS), list(WRITERS)], ids="+".join)
@pytest.mark.parametrize("small_bytes", [0, 1 << 20])
def test_parts_are_one_table(run, patients, small_batches, monkeypatch, kinds, small_bytes):
    for name in ("SMALL_BYTES", "RUN_BYTES"):
        monkeypatch.setattr(f"fastclf._io.tables.dataset.{name}", small_bytes)
    write_parts(patients, kinds)
    Path("parts/_temporary").mkdir()
    for marker in ("_SUCCESS", ".part-00.crc", "_temporary/part-00.csv", "Thumbs.db"):
        Path("parts", marker).write_bytes(b"\xff\x00")
    expected = run(f"{PREDICT} patients.csv")
    assert run(f"{PREDICT} parts") == run(f"{PREDICT} parts/*") == run(f"{PREDICT} **/part-*") == expected
    assert run(PREDICT, *map(str, sorted(Path("parts").iterdir()))) == expected
    assert run("fit parts --target chd --exclude id -o m") == (0, "", "")
    np.testing.assert_array_equal(fastclf.load("m").coef_, fastclf.load("heart.fastclf").coef_)
    assert run("evaluate m parts") == run("evaluate m patients.csv")


def test_small_parquet_parts_keep_their_own_keys(run, patients):
    patients["lot"] = [f"{row**2 // 2000:03}" for row in range(len(patients))]  # of unequal lengths
    patients.to_parquet("whole.parquet")
    patients.to_parquet("parts", partition_cols=["lot"], index=False)
    expected = run(f"{PREDICT},lot whole.parquet")
    assert expected.status == 0 and run(f"{PREDICT},lot parts") == expected


def test_small_parquet_parts_keep_nested_and_extension_columns(run, patients):
    duckdb = pytest.importorskip("duckdb")
    patients.to_parquet("plain.parquet", index=False)
    added = "{'a': age, 'b': [ldl]} AS unused, md5(id)::UUID AS key, [age, age + 1] AS pair"
    duckdb.sql(f"COPY (SELECT {added}, * FROM 'plain.parquet') TO 'whole.parquet'")
    Path("parts").mkdir()
    for top in range(0, len(patients), 50):
        duckdb.sql(f"COPY (FROM 'whole.parquet' LIMIT 50 OFFSET {top}) TO 'parts/{top:03}.parquet'")
    assert run(f"{PREDICT},pair,key whole.parquet -o expected.parquet") == (0, "", "")
    assert run(f"{PREDICT},pair,key parts -o found.parquet") == (0, "", "")
    assert pq.read_table("found.parquet").equals(pq.read_table("expected.parquet"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep names as text")
@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_part_s_name_need_not_be_utf_8(run, patients, kind):
    write_parts(patients, [kind])
    expected = run(f"{PREDICT} parts")
    for number in ("00", "03"):
        Path(f"parts/part-{number}.{kind}").rename(f"parts/part-{number}\udce9.{kind}")
    assert expected.status == 0 and run(f"{PREDICT} parts") == expected


def test_a_small_parquet_part_with_a_spoiled_page_stops_the_run(run, patients):
    for number in range(3):
        table = pa.Table.from_pandas(patients.assign(ldl=4.25), preserve_index=False)
        pq.write_table(table, f"{number}.parquet", compression="none", write_page_checksum=True)
    path = Path("1.parquet")
    path.write_bytes(path.read_bytes().replace(np.float64(4.25).tobytes(), np.float64(5).tobytes(), 1))
    status, _, err = run(f"{PREDICT} ?.parquet")
    assert status == 1 and "1.parquet" in err and "corrupt" in err


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_bad_cell_is_named_by_its_own_file_and_row(run, patients, kind):
    patients.loc[94, "town"] = "Rome"
    write_parts(patients, [kind])
    assert f"{Path('parts', f'part-03.{kind}')}, row 5, column 'town'" in run(f"{PREDICT} parts").err


@pytest.mark.parametrize("command", [PREDICT, "fit --target chd --exclude id"])
@pytest.mark.parametrize(
    ("kind", "number", "spoil", "message"),
    [
        ("csv", 4, lambda content: content.replace(b"ldl", b"hdl"), "has no column 'ldl'"),
        ("csv", 0, lambda content: content.replace(b"ldl", b"hdl"), "no column"),
        ("csv", 4, lambda content: content.replace(b"\n125,", b'\n125,"'), "quote"),
        ("csv", 4, lambda content: content[: content.index(b"\n125,") + 7], "Row 6 of"),
        ("csv", 4, lambda content: b"", "is empty"),
        ("csv.gz", 4, lambda content: content[:-8] + bytes(4) + content[-4:], "corrupt"),
        ("parquet", 4, lambda content: content[:-20], "corrupt"),
        ("feather", 4, lambda content: content[:-20], "corrupt"),
    ],
)
def test_a_bad_part_stops_the_run_with_its_name(run, patients, command, kind, number, spoil, message):
    write_parts(patients, [kind])
    path = Path(f"parts/part-{number:02}.{kind}")
    path.write_bytes(spoil(path.read_bytes()))
    Path("out.csv").write_text("earlier")
    status, _, err = run(f"{command} parts -o out.csv --on-error {'null' if command is PREDICT else 'skip'}")
    assert (status, Path("out.csv").read_text()) == (1, "earlier")
    assert message in err
    assert str(path) in err or "hdl" in err


def test_a_column_that_the_first_part_lacks_is_not_lost(run, patients):
    write_parts(patients, ["csv"])
    patients[:30].drop(columns="ldl").to_csv("parts/part-00.csv", index=False)
    assert "part-00.csv has no column 'ldl'" in run("fit parts --target chd --exclude id -o m").err
    assert run("fit parts --target chd --features age -o m").status == 0


def test_parts_without_a_header_and_with_units(run, patients):
    Path("bare").mkdir(), Path("units").mkdir()
    for top in range(0, 200, 50):
        text = patients[top : top + 50][["age", "ldl", "town"]].to_csv(index=False)
        Path(f"bare/{top:03}.csv").write_text(text.partition("\n")[2], "utf-8")
        Path(f"units/{top:03}.csv").write_text(text.replace("\n", "\nyears,mmol/l,\n", 1), "utf-8")
    expected = run("predict heart.fastclf patients.csv --proba")
    assert run("predict heart.fastclf bare --proba --no-header") == expected
    assert run("predict heart.fastclf units --proba --skip-rows 1") == expected


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_folders_named_key_and_value_give_columns(run, patients, kind):
    for town, part in patients.groupby("town"):
        folder = Path("run=7/parts", f"town={town}".replace("ö", "%C3%B6"))
        folder.mkdir(parents=True)
        WRITERS[kind](part.drop(columns="town").reset_index(drop=True), folder / f"0.{kind}")
    patients.sort_values("town", kind="stable").assign(run=7).to_csv("sorted.csv", index=False)
    for data in ("run=7/parts", "run=7/parts/*/*"):
        assert run(f"{PREDICT},town,run {data}") == run(f"{PREDICT},town,run sorted.csv")
        assert run(f"fit {data} --target chd --exclude id -o m") == (0, "", "")
        assert fastclf.load("m").terms_ == ["age", "ldl", "town[Oslo]", "town[Évry]"]
    Path("run=7/parts/town=Oslo").rename("run=7/parts/town=__HIVE_DEFAULT_PARTITION__")
    assert "row 1, column 'town', holds nothing" in run(f"{PREDICT} run=7").err


@pytest.mark.parametrize("data", ["parts", "parts/*"])
def test_the_output_is_never_an_input(run, patients, data):
    write_parts(patients, ["csv"])
    shutil.move("heart.fastclf", "parts")
    line = f"predict parts/heart.fastclf {data} --keep id,age --on-error null --rejects parts/bad.csv -o"
    for _ in range(2):
        assert run(f"{line} parts/scores.csv") == (0, "", "")
        assert pd.read_csv("parts/scores.csv", dtype=str).id.tolist() == patients.id.tolist()
    part = Path("parts/part-01.csv").read_bytes()
    assert "is also an input" in run(f"{line} parts/part-01.csv").err
    assert Path("parts/part-01.csv").read_bytes() == part


def test_a_model_can_be_fitted_again_into_its_data_s_folder(run, patients):
    write_parts(patients, ["parquet"])
    for _ in range(2):
        assert run("fit parts --target chd --features age -o parts/model") == (0, "", "")


def test_parts_may_store_a_column_differently(run, patients):
    def write(name, key, age):
        pq.write_table(pa.table({"key": key, "age": age, "ldl": [4.0], "town": ["Oslo"]}), name)

    write("1.parquet", pa.nulls(1), pa.array([30], pa.int8()))
    write("2.parquet", pa.array([2], pa.int64()), [30.0])
    write("3.parquet", pa.array([3], pa.int32()), ["30"])
    assert run("predict heart.fastclf ?.parquet --keep key --proba -o out.parquet") == (0, "", "")
    scores = pq.read_table("out.parquet")
    assert (scores["key"].to_pylist(), len(scores["proba_no"].unique())) == ([None, 2, 3], 1)
    write("4.parquet", ["007"], [30])
    assert "holds string in 4.parquet" in run("predict heart.fastclf ?.parquet --keep key -o out.parquet").err
    assert run("predict heart.fastclf ?.parquet --keep key").out.split()[-1] == "007,no"


def test_each_part_may_have_its_own_categories(run):
    for number in range(4):
        codes = pd.Categorical([f"c{number}-{level}" for level in range(100)])
        pd.DataFrame({"code": codes, "y": float(number)}).to_parquet(f"{number}.parquet")
    assert run("fit ?.parquet --target y --model linear -o m") == (0, "", "")
    assert run("predict m ?.parquet --keep code -o out.parquet") == (0, "", "")
    scores = pd.read_parquet("out.parquet")
    assert scores.code.nunique() == 400
    np.testing.assert_allclose(scores.prediction, np.arange(400) // 100, atol=1e-9)


@pytest.mark.parametrize("nest", ["list", "struct", "map"])
def test_so_may_a_kept_column_s_items(run, patients, nest):
    expected = []
    for number in range(3):
        codes = pa.array(pd.Categorical([f"c{number}-{level}" for level in range(100)]))
        nested = pa.StructArray.from_arrays([codes], ["code"])
        if nest == "list":
            nested = pa.ListArray.from_arrays(np.arange(101), codes)
        elif nest == "map":
            nested = pa.MapArray.from_arrays(np.arange(101), ["key"] * 100, codes)
        table = pa.Table.from_pandas(patients[:100]).append_column("tags", nested)
        pq.write_table(table, f"{number}.parquet")
        expected += nested.to_pylist()
    assert run("predict heart.fastclf ?.parquet --keep tags -o out.parquet") == (0, "", "")
    assert pq.read_table("out.parquet")["tags"].to_pylist() == expected


def test_a_category_may_lie_beside_a_list_of_nulls(run, patients):
    fields = [pa.array(pd.Categorical(["x", "y"])), pa.array([[None, None]] * 2)]
    nested = pa.StructArray.from_arrays(fields, ["code", "nothing"])
    for number in range(2):
        pq.write_table(pa.Table.from_pandas(patients[:2]).append_column("tags", nested), f"{number}.parquet")
    assert run("predict heart.fastclf ?.parquet --keep tags -o out.parquet") == (0, "", "")
    assert pq.read_table("out.parquet")["tags"].to_pylist() == 2 * nested.to_pylist()


def test_a_column_s_kind_is_not_judged_by_a_part_of_gaps(run, patients):
    patients.loc[:29, "town"] = None
    write_parts(patients.astype({"town": object}), ["parquet"])
    assert run("fit parts --target chd --features town --on-error skip -o m").status == 0
    assert fastclf.load("m").terms_ == ["town[Oslo]", "town[Évry]"]


def test_a_small_file_that_unpacks_to_much_is_read_in_its_turn(run, patients, monkeypatch):
    monkeypatch.setattr("fastclf._io.tables.dataset.AHEAD_BYTES", 1000)
    for name in "ab":
        Path(f"{name}.gz").write_bytes(gzip.compress(Path("patients.csv").read_bytes()))
    header, *rows = run(f"{PREDICT} patients.csv").out.splitlines()
    assert run(f"{PREDICT} a.gz b.gz a.gz").out.splitlines() == [header, *rows, *rows]
