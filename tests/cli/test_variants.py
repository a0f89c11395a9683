"""Files as people save them give the result of the clean file, or a message with the hint."""

import gzip
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastclf

FIT = "fit --target chd --features age,ldl,town -o fitted.fastclf"
PREDICT = "predict heart.fastclf --proba --keep id"


def below_header(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


def header(change):
    return lambda text: re.sub("^.*", lambda line: change(line[0]), text)


def decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


SAME = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 20),
    "one CRLF": lambda text: text.replace("\n150,", "\r\n150,"),
    "no last line end": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "empty rows at the end": lambda text: below_header(" \t ")(text) + ",,,,\n\n,\n",
    "some trailing separators": lambda text: text.replace("no\n", "no,\n"),
    "spaces around quoted cells": lambda text: re.sub(r"(?<=,)(Oslo|yes)", r'  "\1" ', text),
    "first name PAR1": lambda text: "PAR1," + text.rstrip().replace("\n", "\n7,"),
    "title": lambda text: "Heart study, 1983\n\n" + text,
    "title with quotes": lambda text: '"Heart" study, the 5" disk\n"two\nlines"\n' + text,
    "quote in a name": lambda text: text.replace("\n", ",0\n").replace(",0\n", ',5" disk\n', 1),
    "title that is the target": lambda text: "chd\n" + text,
    "padded title": lambda text: "Heart study,,,,\n,,,,\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "spaces around cells": lambda text: text.replace(",", "  , ").replace("\n", " \n"),
    "no-break spaces": lambda text: text.replace(",", ",\u00a0"),
    "accents as separate marks": lambda text: unicodedata.normalize("NFD", text),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "index column": lambda text: "," + text.rstrip().replace("\n", "\n7,"),
    "header case": header(str.upper),
    "columns reversed": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.split("\n")),
    "exponents": lambda text: re.sub(r"\.\d+", r"\g<0>E+00", text),
    "gzip": lambda text: gzip.compress(text.encode()),
}

CURED = {
    "decimal commas": (decimal_commas, "--decimal ,"),
    "units row": (below_header(",years,mmol/l,,"), "--skip-rows 1"),
    "Windows-1252": (lambda text: text.encode("cp1252"), "--encoding cp1252"),
    "UTF-16": (lambda text: text.replace(",", "\t").encode("utf-16"), "--encoding utf-16"),
    "gzipped Windows-1252": (lambda text: gzip.compress(text.encode("cp1252")), "--encoding cp1252"),
    "colons": (lambda text: text.replace(",", ":"), "--delimiter :"),
}

REFUSED = {
    "note at the end": (lambda text: text + "Source: a survey\n", "Row 201 .* fewer cells"),
    "cut in mid-row": (lambda text: text[: text.index("\n150,") + 7], "Row 151 .* fewer cells"),
    "extra cell": (lambda text: text.replace("\n150,", "\n150,1,"), "Row 151 .* more cells"),
    "extra cells": (lambda text: text.replace("\n150,", "\n150,1,2,3,"), "more cells"),
    "open quote": (lambda text: text.replace("\n150,", '\n150,"'), "quote that is not closed"),
    "header repeated": (lambda text: text + text, "row 201, column 'age', holds 'age'"),
    "column repeated": (header(lambda line: line.replace("id", "age") + ",id"), "2 columns named 'age'"),
    "no header": (lambda text: text.partition("\n")[2], "--no-header"),
    "percentages": (lambda text: re.sub(r"\.\d+", r"\g<0>%", text), "row 1, column 'ldl'.* not a number"),
    "units in cells": (
        lambda text: re.sub(r"\.\d+", r"\g<0> mg", text),
        "row 1, column 'ldl'.* not a number",
    ),
    "cut gzip": (lambda text: gzip.compress(text.encode())[:-200], "cut short"),
    "NUL": (lambda text: text.replace("\n002,", "\n002\0,"), "Line 4 .* NUL"),
    "empty": (lambda text: "", "is empty"),
    "workbook": (lambda text: b"PK\x03\x04...", "workbook"),
}


def write_variant(change):
    content = change(Path("patients.csv").read_text("utf-8"))
    Path("variant.csv").write_bytes(content if isinstance(content, bytes) else content.encode())


def assert_reads_as_the_clean_file(run, options=""):
    assert run(f"{PREDICT} variant.csv {options}") == run(f"{PREDICT} patients.csv")
    assert run(f"{FIT} variant.csv {options}") == (0, "", "")
    fitted, expected = fastclf.load("fitted.fastclf"), fastclf.load("heart.fastclf")
    assert fitted.terms_ == expected.terms_
    np.testing.assert_array_equal(fitted.coef_, expected.coef_)


@pytest.mark.parametrize("name", SAME)
def test_a_variant_needs_no_option(run, patients, name):
    write_variant(SAME[name])
    assert_reads_as_the_clean_file(run)


@pytest.mark.parametrize("name", CURED)
def test_a_variant_names_the_option_that_cures_it(run, patients, name):
    change, hint = CURED[name]
    write_variant(change)
    for command in (FIT, PREDICT):
        status, out, err = run(f"{command} variant.csv")
        assert (status, out) == (1, "")
        assert hint.split()[0] in err
    assert_reads_as_the_clean_file(run, hint)


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_file_is_refused_with_the_cause(run, patients, name):
    change, cause = REFUSED[name]
    write_variant(change)
    for command in (FIT, PREDICT):
        status, _, err = run(f"{command} variant.csv")
        assert status == 1
        assert re.search(cause, err)


@pytest.fixture
def read_number(run):
    """Reads cells through a model that predicts its input."""
    identity = fastclf.LinearRegression().fit([[0], [1], [2]], [0, 1, 3])
    identity.coef_[:], identity.intercept_ = 1, 0
    fastclf.save(identity, "identity.fastclf")

    def read(cells, *options):
        Path("cells.csv").write_text("x\n" + "".join(f'"{cell}"\n' for cell in cells), "utf-8")
        status, out, err = run("predict identity.fastclf cells.csv", *options)
        return err if status else [float(line) for line in out.split()[1:]]

    return read


@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [
        ("+.5", [], 0.5),
        ("\N{MINUS SIGN}2", [], -2),
        ("TRUE", [], 1),
        ("0.1234567890123456789", [], 0.1234567890123456789),
        ("9007199254740994", [], 2**53 + 2),
        ("1,234.5", ["--thousands", ","], 1234.5),
        ("1.234", ["--decimal", ",", "--thousands", "."], 1234),
        ("-1\u202f234,5", ["--decimal", ",", "--thousands", " "], -1234.5),
        ("1'234'567", ["--thousands", "'"], 1234567),
    ],
)
def test_spellings_of_numbers(read_number, cell, options, value):
    assert read_number([cell], *options) == [value]


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("1,234", [], """--decimal ',' or --decimal '.' --thousands ","|--thousands "," or --decimal ','"""),
        ("1.5", ["--decimal", ","], "--decimal '.'"),
        ("1,5", ["--thousands", ","], "--decimal ','"),
        ("9007199254740993", [], "cannot hold this integer"),
        ("1e200", [], "too large"),
        ("-inf", [], "too large"),
        ("NaN", [], "missing"),
        ("1_000", [], "not a number"),
        ("0x10", [], "not a number"),
    ],
)
def test_a_doubtful_number_is_never_guessed(read_number, cell, options, message):
    assert re.search(f"row 2, column 'x'.*({message})", read_number(["1", cell], *options))


def test_a_late_fraction_is_not_rounded(read_number):
    assert read_number(["1"] * 30_000 + ["1.5"])[-1] == 1.5


@pytest.mark.parametrize(("first", "later"), [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\r")])
def test_line_ends_that_change_late_lose_and_repeat_no_row(run, read_number, first, later):
    n = 400_000  # so that some batches have been written by then
    lines = [f"{row}{first if row < n - 9 else later}" for row in range(n)]
    Path("joined.csv").write_bytes(f"x{first}{''.join(lines)}".encode())
    assert run("predict identity.fastclf joined.csv -o out.parquet") == (0, "", "")
    np.testing.assert_array_equal(pd.read_parquet("out.parquet").prediction, np.arange(n))


@pytest.mark.parametrize("name", ["a[1].csv", "it's *.csv", "age=1/a?.csv", "~"])
def test_a_path_is_taken_literally(run, patients, name):
    Path("a1.csv").write_text("id,age,ldl,town\n1,1,1,Oslo\n")
    Path("age=1").mkdir()
    patients.to_csv(Path(name).absolute(), index=False)
    assert run(PREDICT, name) == run(PREDICT, "patients.csv")


def test_names_and_cells_that_look_like_sql_or_comments_are_data(run):
    name = "x'); SELECT \"1"
    Path("odd.csv").write_text('note,"x\'); SELECT ""1",y\n#1,0,a\n--2,1,b\n')
    assert run("fit odd.csv --target y -o m --features", name).status == 0
    assert run("predict m odd.csv --keep note --no-formula-guard").out == "note,prediction\n#1,a\n--2,b\n"
