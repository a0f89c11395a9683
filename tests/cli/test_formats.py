"""What each format can hold, and the ways in which it can be damaged."""

import bz2
import csv
import decimal
import gzip
import lzma
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf

PREDICT = "predict heart.fastclf --proba --keep id"
FIT = "fit --target chd --exclude id -o m"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


def write_ipc(table, path, opener=pa.ipc.new_file):
    with opener(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def assert_reads_as_the_clean_file(run, data):
    assert run(f"{PREDICT} {data}") == run(f"{PREDICT} patients.csv")
    assert run(f"{FIT} {data}").status == 0
    np.testing.assert_array_equal(fastclf.load("m").coef_, fastclf.load("heart.fastclf").coef_)


def assert_refused_by_all(run, data, message):
    for command in (f"{PREDICT} -o out.csv", FIT, "evaluate heart.fastclf --target chd"):
        status, out, err = run(f"{command} {data}")
        assert (status, out, Path("out.csv").exists(), Path("m").exists()) == (1, "", False, False)
        assert message in err


@pytest.mark.parametrize("name", [*COMPRESSORS, "zst"])
def test_compressed_text_is_read(run, patients, name):
    compress = COMPRESSORS.get(name, lambda content: pa.compress(content, "zstd", asbytes=True))
    content = Path("patients.csv").read_bytes()
    Path(f"t.csv.{name}").write_bytes(compress(content[:999]) + compress(content[999:]))
    assert_reads_as_the_clean_file(run, f"t.csv.{name}")


def test_a_changed_digit_in_gzip_is_refused(run, patients):
    text = pd.concat([patients] * 100).to_csv(index=False).encode()
    stored = bytearray(gzip.compress(text, compresslevel=0))
    stored[stored.rindex(b"\n150,") + 5] ^= 1
    Path("t.csv.gz").write_bytes(stored)
    assert_refused_by_all(run, "t.csv.gz", "corrupt")


@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_damaged_compressed_text_is_refused(run, patients, name, damage):
    stored = bytearray(COMPRESSORS[name](pd.concat([patients] * 100).to_csv(index=False).encode()))
    stored[-6] ^= 0x10 * (damage == "changed")
    Path("t.csv").write_bytes(stored[:-3] if damage == "cut" else stored)
    assert_refused_by_all(run, "t.csv", "corrupt")


@pytest.mark.parametrize("data", ["t.parquet", "t.parquet intact.parquet"])
def test_a_parquet_page_must_match_its_checksum(run, patients, data):
    patients.loc[7, "ldl"] = 1.2345
    patients.to_parquet("intact.parquet", compression=None, write_page_checksum=True)
    before, after = np.float64(1.2345).tobytes(), np.float64(9.2345).tobytes()
    Path("t.parquet").write_bytes(Path("intact.parquet").read_bytes().replace(before, after))
    assert_refused_by_all(run, data, "corrupt")


@pytest.mark.parametrize("opener", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files_and_streams_are_read(run, patients, opener):
    write_ipc(pa.table(patients), "t.arrow", opener)
    assert_reads_as_the_clean_file(run, "t.arrow")


def test_an_arrow_stream_that_was_never_closed_is_refused(run, patients):
    write_ipc(pa.table(patients), "t.arrow", pa.ipc.new_stream)
    Path("t.arrow").write_bytes(Path("t.arrow").read_bytes()[:-8])
    assert_refused_by_all(run, "t.arrow", "cut short")


@pytest.mark.parametrize("write", [pq.write_table, write_ipc])
def test_arrow_s_other_ways_to_store_values(run, patients, write):
    pytest.importorskip("pyarrow", minversion="22")  # earlier ones cannot write this table to Parquet
    table = pa.table(
        {
            "id": pa.array(patients.id.tolist(), pa.string_view()),
            "age": pa.array(patients.age.to_numpy(np.float16)),
            "ldl": pa.array([decimal.Decimal(str(ldl)) for ldl in patients.ldl], pa.decimal64(8, 2)),
            "town": pa.array(patients.town.tolist(), pa.string_view()),
            "chd": pa.array(patients.chd.tolist(), pa.large_string()).dictionary_encode(),
        }
    )
    write(table, "t")
    assert_reads_as_the_clean_file(run, "t")
    assert run("predict heart.fastclf t --keep ldl").out.split()[1].startswith(f"{patients.ldl[0]:.2f},")


@pytest.mark.parametrize(
    ("content", "name"),
    [(pickle.dumps([1]), "a pickle"), (b"FEA1\0\0", "version 1 of Feather"), (b'{"age": 1}\n', "JSON")],
)
def test_another_format_is_named(run, patients, content, name):
    Path("t").write_bytes(content)
    assert_refused_by_all(run, "t", name)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("__index_level_0__", lambda table: table.to_parquet("t")),
        ("key", lambda table: table.rename_axis("key").to_parquet("t")),
        ("__index_level_0__", lambda table: table.to_feather("t")),
        ("__null_dask_index__", lambda table: table.to_csv("t", index_label="__null_dask_index__")),
        ("Unnamed: 0", lambda table: table.to_csv("t", index_label="Unnamed: 0")),
        ("the column without a name", lambda table: table.to_csv("t")),
    ],
)
def test_an_index_is_no_feature_unless_named(run, patients, name, write):
    table = patients[["age", "ldl", "chd"]].sample(frac=0.75, random_state=0)
    write(table)
    status, _, err = run("fit t --target chd -o m")
    assert (status, fastclf.load("m").terms_) == (0, ["age", "ldl"])
    assert "left out" in err
    assert name in err
    if not name.startswith("the"):
        assert run("fit t --target chd -o m --features", name) == (0, "", "")
        assert fastclf.load("m").terms_ == [name]
    unnamed = fastclf.LinearRegression().fit(table[["age", "ldl"]].to_numpy(), table.age)
    fastclf.save(unnamed, "m")
    write(table[["age", "ldl"]])
    np.testing.assert_allclose(np.array(run("predict m t").out.split()[1:], float), table.age)
    write(table[["age"]])
    assert "has 1 columns" in run("predict m t").err


@pytest.mark.parametrize("write", [pq.write_table, write_ipc])
@pytest.mark.parametrize("kind", [pa.duration("us"), pa.duration("ns"), pa.timestamp("s"), pa.time64("us")])
def test_times_are_not_numbers(run, patients, write, kind):
    write(pa.table(patients).set_column(1, "age", pa.array(patients.age).cast(kind)), "t")
    assert_refused_by_all(run, "t", "not numbers")


@pytest.mark.parametrize("kind", [pa.timestamp, lambda unit: pa.timestamp(unit, "Asia/Tokyo"), pa.duration])
def test_times_can_be_categories_in_any_unit(run, kind):
    times = pa.array([0, 1000, 86_400_500] * 2).cast(kind("ms"))
    for unit in ("ms", "ns"):
        pq.write_table(pa.table({"when": times.cast(kind(unit)), "y": [1.0, 2.0, 4.0] * 2}), unit)
    assert (
        run("fit ms --target y --categorical when --model knn-regression --set n_neighbors=1 -o m").status
        == 0
    )
    assert run("predict m ms").out == run("predict m ns").out == "prediction\n" + "1\n2\n4\n" * 2
    frame = pd.read_parquet("ns")
    fastclf.save(fastclf.KNeighborsRegressor(1).fit(frame[["when"]].astype("category"), frame.y), "m")
    assert run("predict m ms").out == "prediction\n" + "1\n2\n4\n" * 2


@pytest.mark.parametrize("cells", [[[1], [2]], [{"a": 1}, {"a": 2}], [b"\xff", b"\x00"], [["a"], ["b"]]])
def test_nested_cells_are_no_categories_or_classes(run, cells):
    pq.write_table(pa.table({"odd": cells, "y": [0, 1]}), "t")
    for options in ("--target y --categorical odd", "--target odd"):
        status, _, err = run(f"fit t -o m {options}")
        assert status == 1
        assert "Column 'odd' of t holds" in err


def test_a_null_in_a_dictionary_of_numbers_is_a_gap(run, patients):
    age = pa.array([30, None, 10]).dictionary_encode()
    write_ipc(pa.table({"age": age, "ldl": [4.0] * 3, "town": ["Oslo"] * 3}), "t")
    assert "row 2, column 'age', holds nothing" in run("predict heart.fastclf t").err


def write_as_r(table, path, separator=",", corner='"",'):
    """As write.csv does, or without a `corner` as write.table does."""

    def cell(value):
        return "NA" if pd.isna(value) else f'"{value}"' if isinstance(value, str) else str(value)

    lines = [separator.join(map(cell, [str(number), *row])) for number, *row in table.itertuples()]
    Path(path).write_text("\n".join([corner + separator.join(map(cell, table)), *lines, ""]), "utf-8")


@pytest.mark.parametrize("column", ["town", "chd"])
def test_a_bare_na_among_quoted_text_is_a_gap(run, patients, column):
    patients.loc[[3, 150], column] = None
    write_as_r(patients, "r.csv")
    assert f"row 4, column '{column}', holds 'NA'. The value is missing" in run(f"{FIT} r.csv").err
    assert run(f"{FIT} r.csv --on-error skip").status == 0
    rest = patients.dropna()
    expected = fastclf.LogisticRegression().fit(rest[["age", "ldl", "town"]], rest.chd)
    np.testing.assert_allclose(fastclf.load("m").coef_, expected.coef_)
    assert "on 198 rows" in run("evaluate m r.csv --on-error skip").out
    assert run(f"predict m r.csv --on-error null --keep {column}").out.split()[4].startswith("NA,")
    Path("r.csv").write_text(Path("r.csv").read_text("utf-8") + '"200","200",40,4\n', "utf-8")
    assert "Row 201 of r.csv has fewer cells" in run(f"{FIT} r.csv --on-error skip").err


def test_na_stays_a_level_where_it_is_quoted_or_known(run, patients):
    patients["town"] = patients.town.replace("Oslo", "NA")
    write_as_r(patients, "quoted.csv")
    write_as_r(patients.replace("NA", None), "bare.csv")
    with warnings.catch_warnings(action="default"):
        assert "pass --na 'NA'" in run(f"{FIT} quoted.csv").err
    assert "town[NA]" in fastclf.load("m").terms_
    assert run("predict m bare.csv --proba") == run("predict m quoted.csv --proba")
    assert run("predict m bare.csv").status == 0
    assert "missing" in run("predict m bare.csv --na NA").err


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_a_header_without_a_cell_for_row_names(run, patients, separator):
    write_as_r(patients, "r.txt", separator, corner="")
    assert_refused_by_all(run, "r.txt", "--row-names")
    assert_reads_as_the_clean_file(run, "r.txt --row-names")


def test_columns_aligned_with_spaces(run, patients):
    Path("t.txt").write_text(patients.to_string(index=False), "utf-8")
    assert_refused_by_all(run, "t.txt --delimiter space", "--delimiter whitespace")
    assert_reads_as_the_clean_file(run, "t.txt")
    Path("t.txt").write_text(patients.to_string(), "utf-8")
    assert_reads_as_the_clean_file(run, "t.txt --delimiter whitespace --row-names")


@pytest.mark.parametrize("row", [0, 150])
def test_a_huge_cell_is_read(run, patients, row):
    patients.loc[row, "id"] = "word, " * 500_000 + "end"
    patients.to_csv("t.csv", index=False)
    assert run(f"{PREDICT} t.csv -o out.parquet") == (0, "", "")
    assert pd.read_parquet("out.parquet").id.tolist() == patients.id.tolist()


def test_a_cell_beyond_the_limit_is_named(run, patients, monkeypatch):
    monkeypatch.setattr("fastclf._io.tables.csv_rows.MAX_ROW_BYTES", 1 << 20)
    monkeypatch.setattr("fastclf._io.tables.delimited.BLOCK_BYTES", 1 << 18)
    patients.loc[150, "id"] = "x" * 3_000_000
    patients.to_csv("t.csv", index=False, quoting=csv.QUOTE_MINIMAL)
    assert "longer than 1 MB" in run(f"{PREDICT} t.csv").err
