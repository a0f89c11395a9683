"""The quick reader of regular lines gives what DuckDB alone gives: the same cells, or the same error."""

import contextlib
import io
import random

import pytest

from fastclf._io.tables import delimited, regular
from fastclf._io.tables.formats import open_source
from fastclf._io.tables.header import Layout

ORDINARY = ["1.5", "-2", "", " ", "NA", '"NA"', '""', '"a b"', "Köln", " 7 ", "#x", "\\"]
ODD = ['"a,b"', '"a\nb"', '"1,2,3\n4,5,6"', '"a""b"', '"', 'a"b', '"a"b', ' "a"', '"a" ', "\ufeffa", "1,2"]


def random_text(rng):
    header = rng.choice(["a,b,c", '"a","b","c"', "\ufeffa,b,c", "a, b, c"])
    lines = [header]
    for _ in range(rng.randrange(30)):
        cells = [rng.choice(ODD if rng.random() < 0.01 else ORDINARY) for _ in range(3)]
        lines.append(rng.choice(["", " ", ",,", "1,2"]) if rng.random() < 0.02 else ",".join(cells))
    end = rng.choice(["\n", "\r\n"])
    return end.join(lines) + rng.choice(["", end, 2 * end])


def cells_or_error(path, layout, positions):
    try:
        with contextlib.closing(open_source(path, layout)) as source:
            batches = list(source.read(positions, 7))
    except ValueError as error:
        return str(error)
    assert all(len(batch) <= 7 for batch in batches)
    return [[cell for batch in batches for cell in batch[j].to_pylist()] for j in range(len(positions))]


def refuse(*_):
    raise regular.IrregularText


@pytest.mark.parametrize("seed", range(4))
def test_both_readers_agree(seed, tmp_path, monkeypatch):
    rng, path = random.Random(seed), tmp_path / "rows.csv"
    for _ in range(60):
        text = random_text(rng)
        path.write_bytes(text.encode())
        layout = Layout(",", header=True, skip_rows=rng.choice([0, 0, 2]), wanted=["a", "b", "c"])
        positions = rng.choice([[0, 1, 2], [2], [1, 0]])
        monkeypatch.setattr(regular, "BLOCK_BYTES", rng.choice([16, 50, 1000]))
        found = cells_or_error(path, layout, positions)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "regular_batches", refuse)
            assert found == cells_or_error(path, layout, positions), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,x\n\n,\n2,\n", [["1", "2"], ["x", ""]]),
        ('"a","b"\r\n"NA",NA\r\n"","x y"', [["NA", ""], [None, "x y"]]),
    ],
)
def test_what_programs_write_needs_no_other_reader(text, expected, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(text.encode())
    header = open_source(path, Layout()).header
    (batch,) = regular.regular_batches(io.BytesIO(text.encode()), header, [0, 1], 10, 1)
    assert [column.to_pylist() for column in batch.columns] == expected


@pytest.mark.parametrize("first", ["x", "x,y"])  # the second is not regular
def test_a_row_of_na_after_an_empty_cell_is_not_blank(first, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(f'"a","b","c"\n"{first}","u",1\n"",NA,NA\n,\n"z","v",2\n')
    assert cells_or_error(path, Layout(), [0, 1, 2]) == [[first, "", "z"], ["u", None, "v"], ["1", None, "2"]]
