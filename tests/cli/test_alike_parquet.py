"""Small Parquet files, stitched into one, give the rows that each gives alone."""

import datetime
import decimal
import functools
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastclf._io.tables.alike_parquet import AlikeParquet
from fastclf._io.tables.binary import Parquet
from fastclf.kernels._data.parquet_footer import REFUSED, moved_row_groups


def rows(n, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 1000, n).tolist()
    columns = {
        "x": pa.array(rng.normal(size=n), mask=rng.random(n) < 0.1),
        "word": pa.array([f"w{count}" for count in counts], pa.string()),
        "flag": rng.random(n) < 0.5,
        "when": pa.array([datetime.datetime.fromordinal(730_000 + c) for c in counts], pa.timestamp("us")),
        "price": pa.array([decimal.Decimal(count) / 100 for count in counts], pa.decimal128(9, 2)),
        "items": pa.array([[0.5] * (count % 3) for count in counts], pa.list_(pa.float32())),
    }
    return pa.table(columns)


def with_polars(table, path):
    pytest.importorskip("polars").from_arrow(table).write_parquet(path)


WRITERS = {
    "pyarrow": pq.write_table,
    "row groups": functools.partial(pq.write_table, row_group_size=7),
    "plain": functools.partial(pq.write_table, use_dictionary=False, compression="none", version="1.0"),
    "indexed": functools.partial(pq.write_table, write_page_index=True, data_page_version="2.0"),
    "notes": lambda table, path: pq.write_table(table.replace_schema_metadata({"n": str(len(table))}), path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    "polars": with_polars,
}


@pytest.fixture
def written(tmp_path):
    def write(table, writer=pq.write_table):
        writer(table, tmp_path / "part")
        return (tmp_path / "part").read_bytes()

    return write


def group_of(content):
    first = Parquet(Path("first"), content)
    return AlikeParquet(first, list(range(len(first.names))))


def read_alone(contents):
    return pa.concat_tables(pq.ParquetFile(pa.BufferReader(content)).read() for content in contents)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("counts", [[1], [0, 0], [0, 3, 200, 0, 1, 2000, 15], [2] * 130])
def test_stitched_files_give_their_own_rows(written, writer, counts):
    contents = [written(rows(n, seed), WRITERS[writer]) for seed, n in enumerate(counts)]
    group = group_of(contents[0])
    assert all(group.add(content, 2000) for content in contents) and group.counts == counts
    assert pa.table(group.joined()).equals(read_alone(contents))


def test_a_file_that_would_be_read_otherwise_is_not_taken(written):
    def times(kind):
        return written(pa.table({"t": pa.array([1, 2], kind)}))

    first = times(pa.duration("s"))  # Parquet has no such type, so only the footer's notes tell the unit
    group = group_of(first)
    assert group.add(first, 2)
    assert not any(group.add(other, 2) for other in (times(pa.duration("ms")), times(pa.float64())))
    assert not group.add(first, 1) and not group.add(first[:-1], 2) and not group.add(first[:4], 2)
    assert group.counts == [2]


def test_a_file_cannot_point_into_its_neighbour(written):
    content = written(rows(50, 0))
    group = group_of(content)
    assert group.add(content, 50) and not group.add(content[:100] + content[400:], 50)


def test_a_spoiled_footer_misleads_no_more_than_in_the_file_alone(written):
    rng = np.random.default_rng(0)
    contents = [
        written(rows(20, seed), functools.partial(pq.write_table, store_schema=False)) for seed in range(3)
    ]
    footer_bytes, n_read = int.from_bytes(contents[1][-8:-4], "little"), 0
    sound = read_alone(contents)
    for _ in range(1500):
        spoiled = bytearray(contents[1])
        spoiled[-9 - rng.integers(footer_bytes)] = rng.integers(256)
        files, group = [contents[0], bytes(spoiled), contents[2]], group_of(contents[0])
        try:
            found = group.joined() if all(group.add(file, 100) for file in files) else None
        except ValueError:
            continue
        if found is not None:
            assert pa.table(found).equals(sound) or pa.table(found).equals(read_alone(files))
            n_read += 1
    assert n_read > 100


def test_a_footer_that_is_cut_short_is_refused(written):
    content = written(rows(5, 0))
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer = np.frombuffer(content[start:-8], np.uint8)
    assert moved_row_groups(footer, start, 0)[:2] == (5, 1)
    assert {moved_row_groups(footer[:stop], start, 0)[0] for stop in range(len(footer))} == {REFUSED}
